# verbatim_add_ptx(target) makes an executable or shared library with CUDA sources runnable on the virtual GPU, which
# interprets PTX. It links the shared CUDA runtime, which the emulator replaces, and copies the target's PTX into the
# folder BINARY.ptx beside the binary. The binary is otherwise unchanged. Call it after adding the target's sources.
function(verbatim_add_ptx target)
  get_target_property(sources ${target} SOURCES)
  get_target_property(source_dir ${target} SOURCE_DIR)
  get_target_property(binary_dir ${target} BINARY_DIR)
  list(FILTER sources INCLUDE REGEX "\\.cu$")
  if(NOT sources)
    message(FATAL_ERROR "verbatim_add_ptx: ${target} has no .cu source. Call this after adding them.")
  endif()

  # With --keep, nvcc leaves its intermediate files behind, and the PTX is among them. It names them after the source's
  # base name alone, so each source gets a folder of its own.
  set(kept "")
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY "${source_dir}" NORMALIZE)
    string(MD5 id "${source}")
    set(folder "${binary_dir}/${target}.keep/${id}")
    file(MAKE_DIRECTORY "${folder}")
    list(APPEND kept "${folder}")
    # Several targets may compile the same source, so the option is limited to this target.
    set_property(SOURCE "${source}" TARGET_DIRECTORY ${target} APPEND PROPERTY COMPILE_OPTIONS
                 "$<$<STREQUAL:$<TARGET_PROPERTY:NAME>,${target}>:--keep-dir=${folder}>")
  endforeach()

  # A compiler launcher such as ccache is turned off, because a cached compilation would leave no PTX behind.
  set_target_properties(${target} PROPERTIES CUDA_RUNTIME_LIBRARY Shared CUDA_COMPILER_LAUNCHER "")
  # -lineinfo lets the emulator's reports name lines of the source.
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:--keep;-lineinfo>")
  # The build id lets the emulator recognize PTX that belongs to another build of the binary.
  target_link_options(${target} PRIVATE "$<HOST_LINK:LINKER:--build-id>")
  # A semicolon would split the list into several arguments of the command.
  list(JOIN kept "|" kept)
  add_custom_command(
    TARGET ${target} POST_BUILD VERBATIM
    COMMAND "${CMAKE_COMMAND}" "-DBINARY=$<TARGET_FILE:${target}>" "-DKEPT=${kept}" "-DREADELF=${CMAKE_READELF}" -P
            "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/VerbatimCollectPtx.cmake")
endfunction()
