# Sets up a unity build: the sources of each folder are grouped into batches, and each batch is compiled and linted as
# one file. That takes less than half the time, because the sources instantiate the same templates.
#
# A source's private names are its macros, types, constants, static functions and whatever is in its unnamed namespace.
# In a batch, the other sources would see them. So two sources never share a batch if one has a private name that the
# other also uses, and every source means what it would mean alone.
#
# `cmake -P cmake/Batches.cmake -- SIZE SOURCE...` prints a line `-- BATCH SOURCE` for each source. SIZE is the largest
# number of sources in a batch.
cmake_policy(VERSION 3.25)

# Sets `result` to a regular expression that matches any use of the private names in `text`, and `imports` to the text's
# using-declarations and using-directives. It relies on clang-format, which starts each declaration at namespace scope
# in the first column. The caller has replaced each semicolon in `text` with `=`.
function(verbatim_private_names text result imports)
  string(REGEX MATCHALL "\n[^ \n/][^\n]*" lines "${text}")
  set(names "")
  set(using_lines "")
  set(in_unnamed_namespace FALSE)
  foreach(line IN LISTS lines)
    if(line STREQUAL "\nnamespace {")
      set(in_unnamed_namespace TRUE)
    elseif(line STREQUAL "\n}  // namespace")
      set(in_unnamed_namespace FALSE)
    elseif(line MATCHES "^\nusing [A-Za-z0-9_: ]+=$")
      list(APPEND using_lines "${line}")
    elseif(line MATCHES "^\nenum( [A-Z:{]|$)")
      # The enumerators of a plain enum are not collected. This pattern matches any source, so this one stays alone.
      list(APPEND names "[^ ]")
    elseif(line MATCHES "^\n(struct|class|union|enum class|using|concept|#define) ([A-Za-z0-9_]+)([^:A-Za-z0-9_]|$)")
      list(APPEND names "${CMAKE_MATCH_2}[^A-Za-z0-9_]")
    elseif(line MATCHES "^\n(constexpr|const|static|thread_local) " OR (in_unnamed_namespace AND line MATCHES "^\n[^#}]"))
      # Drop the template arguments from the declaration's type.
      string(REGEX REPLACE "<[^=]*> " " " line "${line}")
      if(line MATCHES "^\nstatic_assert| operator[^a-z_]")
        continue()
      elseif(line MATCHES "^\n([^(={]*[ *&])?([a-z][A-Za-z0-9_]*)\\(")
        list(APPEND names "${CMAKE_MATCH_2}[(<]")  # a function
      elseif(line MATCHES "^\n[^(={]*[ *&]([A-Za-z0-9_]+) ?[={]")
        list(APPEND names "${CMAKE_MATCH_1}[^A-Za-z0-9_]")  # a variable
      endif()
    endif()
  endforeach()
  list(JOIN names "|" names)
  set(${result} "${names}" PARENT_SCOPE)
  set(${imports} "${using_lines}" PARENT_SCOPE)
endfunction()

# Sets `result` to whether the private names or the imports of source number `first` could change the meaning of source
# number `second`. It reads names_N, imports_N and text_N, which verbatim_assign_batches sets for source number N.
function(verbatim_sources_clash first second result)
  set(names "${names_${first}}")
  foreach(line IN LISTS imports_${first})
    if(line IN_LIST imports_${second})
      continue()
    elseif(line MATCHES "using namespace")
      string(APPEND names "|[^ ]")  # it could bring in any name, so it clashes with every source that lacks it
    elseif(line MATCHES "([A-Za-z0-9_]+)=$")
      string(APPEND names "|${CMAKE_MATCH_1}[^A-Za-z0-9_]")
    endif()
  endforeach()
  string(REGEX REPLACE "^\\|" "" names "${names}")
  set(${result} FALSE PARENT_SCOPE)
  # A name after `.`, `->` or `::` belongs to a class or a namespace, and so does not count.
  if(NOT names STREQUAL "" AND text_${second} MATCHES "[^A-Za-z0-9_.>:](${names})")
    set(${result} TRUE PARENT_SCOPE)
  endif()
endfunction()

# Sets `result` to a list that has the name of each source's batch. A source joins the first batch of its folder that
# has fewer than `size` members, none of which clashes with it.
function(verbatim_assign_batches size sources result)
  set(assigned "")
  set(index 0)
  foreach(source IN LISTS sources)
    file(READ "${source}" text)
    # An attribute at the start of a line would hide the declaration that follows it.
    string(REGEX REPLACE "\n(\\[\\[[^]]*\\]\\] )+" "\n" text "${text}")
    # Semicolons and brackets have a meaning in CMake's lists, so they are replaced.
    string(REPLACE ";" "=" text "${text}")
    string(REGEX REPLACE "[][]" " " text "${text}")
    verbatim_private_names("${text}" names_${index} imports_${index})
    # A name in a comment is not a use.
    string(REGEX REPLACE "\n *//[^\n]*" "" text_${index} "${text}")

    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET CMAKE_CURRENT_FUNCTION_LIST_DIR PARENT_PATH root)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY "${root}")
    string(MAKE_C_IDENTIFIER "${folder}" folder)
    foreach(number RANGE ${index})
      set(batch ${folder}_${number})
      list(LENGTH members_${batch} count)
      set(clash FALSE)
      foreach(member IN LISTS members_${batch})
        if(NOT clash)
          verbatim_sources_clash(${member} ${index} clash)
        endif()
        if(NOT clash)
          verbatim_sources_clash(${index} ${member} clash)
        endif()
      endforeach()
      if(count LESS size AND NOT clash)
        break()
      endif()
    endforeach()
    list(APPEND members_${batch} ${index})
    list(APPEND assigned ${batch})
    math(EXPR index "${index} + 1")
  endforeach()
  set(${result} "${assigned}" PARENT_SCOPE)
endfunction()

# Makes a target compile its sources in batches of at most 8. That number is a compromise: larger batches share more
# work, but leave fewer files to compile in parallel.
function(verbatim_batch target)
  if(NOT VERBATIM_BATCH)
    return()
  endif()
  get_target_property(sources ${target} SOURCES)
  list(TRANSFORM sources PREPEND "${CMAKE_CURRENT_SOURCE_DIR}/" REGEX "^[^/]")
  verbatim_assign_batches(8 "${sources}" batches)
  foreach(source batch IN ZIP_LISTS sources batches)
    set_source_files_properties("${source}" PROPERTIES UNITY_GROUP ${batch})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  # An edit may add a private name, so the batches are assigned again after every edit.
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${sources})
endfunction()

if(CMAKE_SCRIPT_MODE_FILE)
  set(sources "")
  math(EXPR last "${CMAKE_ARGC} - 1")
  # Arguments 0 to 3 are `cmake -P FILE --`, argument 4 is SIZE, and the sources follow.
  foreach(index RANGE 5 ${last})
    cmake_path(ABSOLUTE_PATH CMAKE_ARGV${index} OUTPUT_VARIABLE source)
    list(APPEND sources "${source}")
  endforeach()
  verbatim_assign_batches(${CMAKE_ARGV4} "${sources}" batches)
  foreach(source batch IN ZIP_LISTS sources batches)
    message(STATUS "${batch} ${source}")
  endforeach()
endif()
