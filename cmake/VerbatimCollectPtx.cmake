# Copies a binary's PTX files into the folder BINARY.ptx. verbatim_add_ptx runs this script after each link, and sets
# BINARY, READELF and KEPT, which lists the folders of nvcc's intermediate files with `|` between them.
#
# It also writes BINARY.ptx/build-record, by which emu/gpu/ptx/library.cpp recognizes stale PTX. The first line of that
# file is the binary's build id. Each later line has the hash and the name of one PTX file.
execute_process(COMMAND "${CMAKE_COMMAND}" -E env LC_ALL=C "${READELF}" --notes "${BINARY}"
                OUTPUT_VARIABLE notes COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCH "Build ID: ([0-9a-f]+)" unused "${notes}")
set(record "${CMAKE_MATCH_1}\n")

# The hash is a name-based UUID of the file's text, which both CMake and Boost can compute. This is the namespace for
# URLs from RFC 4122. Any namespace would do, but the reader must use the same one.
set(url_namespace 6ba7b811-9dad-11d1-80b4-00c04fd430c8)
file(REMOVE_RECURSE "${BINARY}.ptx")
file(MAKE_DIRECTORY "${BINARY}.ptx")
string(REPLACE "|" ";" folders "${KEPT}")
foreach(folder IN LISTS folders)
  file(GLOB files "${folder}/*.ptx")
  foreach(file IN LISTS files)
    cmake_path(GET file FILENAME name)
    # Sources in different folders may have the same name.
    while(EXISTS "${BINARY}.ptx/${name}")
      string(PREPEND name "_")
    endwhile()
    file(COPY_FILE "${file}" "${BINARY}.ptx/${name}")
    file(READ "${file}" text)
    string(UUID hash NAMESPACE ${url_namespace} NAME "${text}" TYPE SHA1)
    string(APPEND record "${hash} ${name}\n")
  endforeach()
endforeach()
file(WRITE "${BINARY}.ptx/build-record" "${record}")
