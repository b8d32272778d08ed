# verbatim_add_test(NAME name [SCENARIO file] [SET key=value...] [ARGS flag...] [COMMAND program argument...])
#
# Adds a test that runs the scenario with `verbatim run`. With a COMMAND, the test instead runs that command with
# `verbatim exec`, on the scenario's fabric if there is a SCENARIO. The program may be the name of a target. Each item
# of SET becomes a --set flag, and ARGS are further flags for `verbatim`.
#
# The programs that the calling folder has defined so far are on PATH, so a scenario can name them as in `command:
# [my_app]`.
function(verbatim_add_test)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "NAME;SCENARIO" "SET;ARGS;COMMAND")
  if(DEFINED arg_UNPARSED_ARGUMENTS OR NOT DEFINED arg_NAME OR NOT (DEFINED arg_SCENARIO OR DEFINED arg_COMMAND))
    message(FATAL_ERROR "verbatim_add_test takes NAME name, SCENARIO file or COMMAND words, and perhaps SET and ARGS. "
                        "It was given: ${ARGV}")
  endif()
  if(NOT TARGET verbatim::verbatim)
    message(FATAL_ERROR "verbatim_add_test: this Verbatim has only the library. Build it with VERBATIM_EMULATOR=ON.")
  endif()

  set(words run)
  if(DEFINED arg_COMMAND)
    set(words exec)
  endif()
  if(DEFINED arg_SCENARIO)
    cmake_path(ABSOLUTE_PATH arg_SCENARIO NORMALIZE)
    if(DEFINED arg_COMMAND)
      list(APPEND words --scenario)
    endif()
    list(APPEND words "${arg_SCENARIO}")
  endif()
  foreach(setting IN LISTS arg_SET)
    list(APPEND words --set "${setting}")
  endforeach()
  list(APPEND words ${arg_ARGS})
  if(DEFINED arg_COMMAND)
    list(GET arg_COMMAND 0 program)
    if(TARGET "${program}")
      list(TRANSFORM arg_COMMAND REPLACE ".+" "$<TARGET_FILE:${program}>" AT 0)
    endif()
    list(APPEND words -- "${arg_COMMAND}")
  endif()
  add_test(NAME "${arg_NAME}" COMMAND verbatim::verbatim ${words})

  get_directory_property(targets BUILDSYSTEM_TARGETS)
  set(path "PATH=path_list_prepend:${CMAKE_CURRENT_BINARY_DIR}")
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    if(type STREQUAL "EXECUTABLE")
      list(APPEND path "PATH=path_list_prepend:$<TARGET_FILE_DIR:${target}>")
    endif()
  endforeach()
  set_tests_properties("${arg_NAME}" PROPERTIES ENVIRONMENT_MODIFICATION "${path}")
endfunction()
