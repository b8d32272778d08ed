# verbatim_add_ptx(target) makes an executable or shared library with CUDA sources runnable on the virtual GPU.
# It links the shared CUDA runtime, and keeps the target's PTX in the folder BINARY.ptx beside it, with a record
# by which stale PTX is recognized. The binary is otherwise unchanged. Call it after adding the target's sources.
function(verbatim_add_ptx target)
  get_target_property(sources ${target} SOURCES)
  get_target_property(source_dir ${target} SOURCE_DIR)
  get_target_property(binary_dir ${target} BINARY_DIR)
  list(FILTER sources INCLUDE REGEX "\\.cu$")
  if(NOT sources)
    message(FATAL_ERROR "verbatim_add_ptx: ${target} has no .cu source. Call this after adding them.")
  endif()

  # Each source gets a folder of its own, because nvcc names what it keeps after the base name alone.
  set(kept "")
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY "${source_dir}" NORMALIZE)
    string(MD5 id "${source}")
    set(folder "${binary_dir}/${target}.keep/${id}")
    file(MAKE_DIRECTORY "${folder}")
    list(APPEND kept "${folder}")
    set_property(SOURCE "${source}" TARGET_DIRECTORY ${target} APPEND PROPERTY COMPILE_OPTIONS
                 "$<$<STREQUAL:$<TARGET_PROPERTY:NAME>,${target}>:--keep-dir=${folder}>")
  endforeach()

  set_target_properties(${target} PROPERTIES CUDA_RUNTIME_LIBRARY Shared CUDA_COMPILER_LAUNCHER "")
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:--keep;-lineinfo>")
  target_link_options(${target} PRIVATE "$<HOST_LINK:LINKER:--build-id>")
  list(JOIN kept "|" kept)
  add_custom_command(
    TARGET ${target} POST_BUILD VERBATIM
    COMMAND "${CMAKE_COMMAND}" "-DBINARY=$<TARGET_FILE:${target}>" "-DKEPT=${kept}" "-DREADELF=${CMAKE_READELF}" -P
            "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/VerbatimCollectPtx.cmake")
endfunction()
