# These libraries enter other people's processes. They need no shared library but libc and each other, and export
# only what they stand in for.
function(verbatim_preload_library target exports)
  add_library(${target} SHARED ${ARGN})
  target_link_libraries(${target} PRIVATE verbatim_protocol ${CMAKE_DL_LIBS})
  target_compile_options(${target} PRIVATE -fno-sanitize=all)
  set(script "${CMAKE_CURRENT_BINARY_DIR}/${target}.map")
  file(CONFIGURE OUTPUT "${script}" CONTENT "${exports}\n")
  target_link_options(${target} PRIVATE -fno-sanitize=all -static-libstdc++ -static-libgcc "LINKER:--version-script=${script}"
                      LINKER:--exclude-libs=ALL LINKER:--gc-sections LINKER:-Bsymbolic-functions LINKER:--no-undefined)
  set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${VERBATIM_LIB_DIR}" LINK_DEPENDS "${script}"
                                             SKIP_BUILD_RPATH ON)
endfunction()

verbatim_preload_library(verbatim-preload "{ local: _Z*; };" channel.cpp children.cpp devices.cpp interfaces.cpp journal.cpp
                         netlink.cpp paths.cpp waits.cpp walks.cpp)
verbatim_preload_library(verbatim-audit "{ local: _Z*; };" audit.cpp)
verbatim_preload_library(verbatim-clock "{ local: _Z*; };" clock/clock.cpp clock/timestamp_counter.cpp)
target_link_libraries(verbatim-clock PRIVATE verbatim-preload)
# Threads are cancelled inside these, and the unwinder of a static C++ runtime cannot take part in that.
target_compile_options(verbatim-preload PRIVATE -fno-exceptions)
target_compile_options(verbatim-clock PRIVATE -fno-exceptions)
add_custom_target(verbatim_preloads DEPENDS verbatim-preload verbatim-clock verbatim-audit)
if(NOT GDAKI_WITH_CUDA)
  file(REMOVE "${VERBATIM_LIB_DIR}/libverbatim-cudart.so")  # by which `verbatim` knows that it has CUDA
  return()
endif()

# A stand-in takes the real library's soname, so the loader is content with it. Every function that the toolkit's
# header declares gets a weak definition that refuses by name; the implemented ones override theirs.
function(verbatim_cuda_stand_in target soname version prefix header)
  find_file(path_of_${target} ${header} PATHS ${CUDAToolkit_INCLUDE_DIRS} NO_DEFAULT_PATH NO_CACHE REQUIRED)
  file(READ "${path_of_${target}}" text)
  string(REGEX MATCHALL "API +${prefix}[A-Z][A-Za-z0-9_]*\\(" declared "${text}")
  string(REGEX MATCHALL "[ (]${prefix}[A-Z][A-Za-z0-9]*_v[2-9]" renamed "${text}")
  set(names ${declared} ${renamed})
  list(TRANSFORM names REPLACE "^API +|[ (]" "")
  list(TRANSFORM names REPLACE "_pt(sz|ds)$" "")
  list(REMOVE_DUPLICATES names)
  set(source "extern \"C\" int verbatim_refuse(const char* name);\n")
  foreach(name IN LISTS names)
    foreach(suffix "" _ptsz _ptds)
      string(APPEND source "extern \"C\" __attribute__((weak)) int ${name}${suffix}() { return verbatim_refuse(__func__); }\n")
    endforeach()
  endforeach()
  set(refusals "${CMAKE_CURRENT_BINARY_DIR}/${target}-refusals.cpp")
  file(CONFIGURE OUTPUT "${refusals}" CONTENT "${source}")

  verbatim_preload_library(${target} "${version} { global: ${prefix}*; __${prefix}*; local: *; };" cuda/common.cpp
                           cuda/green_contexts.cpp "${refusals}" ${ARGN})
  target_include_directories(${target} SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_link_libraries(${target} PRIVATE verbatim-preload)
  target_link_options(${target} PRIVATE "LINKER:-soname=${soname}")
  set_target_properties(${target} PROPERTIES NO_SONAME ON)
  add_dependencies(verbatim_preloads ${target})
endfunction()

set(runtime libcudart.so.${CUDAToolkit_VERSION_MAJOR})
verbatim_cuda_stand_in(verbatim-cudart ${runtime} ${runtime} cuda cuda_runtime_api.h cuda/runtime_device.cpp
                       cuda/runtime_green_contexts.cpp cuda/runtime_kernels.cpp cuda/runtime_memory.cpp)
verbatim_cuda_stand_in(verbatim-cuda libcuda.so.1 "" cu cuda.h cuda/driver.cpp cuda/driver_green_contexts.cpp)

verbatim_preload_library(verbatim-real-gpu "{ global: cu*; local: *; };" cuda/real_gpu.cpp)
target_include_directories(verbatim-real-gpu SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
add_dependencies(verbatim_preloads verbatim-real-gpu)
