# These libraries enter other people's processes. They need no shared library but libc and each other, and export
# only what they stand in for.
function(verbatim_preload_library target exports)
  add_library(${target} SHARED ${ARGN})
  target_link_libraries(${target} PRIVATE verbatim_protocol ${CMAKE_DL_LIBS})
  target_compile_options(${target} PRIVATE -fno-sanitize=all -ffunction-sections)
  set(script "${CMAKE_CURRENT_BINARY_DIR}/${target}.map")
  file(CONFIGURE OUTPUT "${script}" CONTENT "${exports}\n")
  target_link_options(${target} PRIVATE -fno-sanitize=all -static-libstdc++ -static-libgcc "LINKER:--version-script=${script}"
                      LINKER:--exclude-libs=ALL LINKER:--gc-sections LINKER:-Bsymbolic-functions LINKER:--no-undefined)
  set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${VERBATIM_LIB_DIR}" LINK_DEPENDS "${script}"
                                             SKIP_BUILD_RPATH ON)
endfunction()

verbatim_preload_library(verbatim-preload "{ local: _Z*; };" channel.cpp children.cpp deep_bind.cpp devices.cpp host_names.cpp
                         interfaces.cpp journal.cpp netlink.cpp netlink_rdma.cpp netlink_routes.cpp paths.cpp redirection.cpp
                         waits.cpp walks.cpp)
verbatim_preload_library(verbatim-audit "{ local: _Z*; };" audit.cpp)
verbatim_preload_library(verbatim-toolchain "{ local: *; };" toolchain/keep_ptx.cpp toolchain/shared_runtime.cpp toolchain/steps.cpp
                         toolchain/weak_stubs.cpp)
verbatim_preload_library(verbatim-clock "{ local: _Z*; };" clock/clock.cpp clock/timestamp_counter.cpp)
target_link_libraries(verbatim-clock PRIVATE verbatim-preload)
# Threads are cancelled inside these, and the unwinder of a static C++ runtime cannot take part in that.
target_compile_options(verbatim-preload PRIVATE -fno-exceptions)
target_compile_options(verbatim-clock PRIVATE -fno-exceptions)
add_custom_target(verbatim_preloads DEPENDS verbatim-preload verbatim-clock verbatim-audit verbatim-toolchain)
if(NOT GDAKI_WITH_CUDA)
  file(REMOVE "${VERBATIM_LIB_DIR}/libverbatim-cudart.so")  # by which `verbatim` knows that it has CUDA
  return()
endif()

# A stand-in takes the real library's soname, so the loader is content with it.
function(verbatim_stand_in target soname needed exports)
  verbatim_preload_library(${target} "${exports}" ${ARGN})
  target_link_libraries(${target} PRIVATE ${needed})
  target_link_options(${target} PRIVATE "LINKER:-soname=${soname}" LINKER:--no-as-needed)
  set_target_properties(${target} PROPERTIES NO_SONAME ON)
  add_dependencies(verbatim_preloads ${target})
endfunction()

include(cuda/Symbols.cmake)
verbatim_driver_symbols("${CMAKE_CURRENT_BINARY_DIR}/driver_symbols.cpp")
verbatim_runtime_symbols("${CMAKE_CURRENT_BINARY_DIR}/runtime_symbols.cpp")
file(GLOB driver CONFIGURE_DEPENDS cuda/driver/*.cpp)
file(GLOB runtime CONFIGURE_DEPENDS cuda/runtime/*.cpp)
set(cudart libcudart.so.${CUDAToolkit_VERSION_MAJOR})
verbatim_stand_in(verbatim-cuda libcuda.so.1 verbatim-preload "{ global: cu*; verbatim_*; local: *; };" ${driver})
verbatim_stand_in(verbatim-cudart ${cudart} "verbatim-preload;$<TARGET_FILE:verbatim-cuda>"
                  "${cudart} { global: cuda*; __cuda*; local: *; };" ${runtime})
verbatim_stand_in(verbatim-nvml libnvidia-ml.so.1 verbatim-preload "{ global: nvml*; local: *; };" cuda/nvml.cpp)
foreach(target verbatim-cuda verbatim-cudart)
  verbatim_batch(${target})
  target_include_directories(${target} SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_compile_definitions(${target} PRIVATE __CUDA_API_VERSION_INTERNAL)
endforeach()
target_sources(verbatim-cuda PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/driver_symbols.cpp")
target_sources(verbatim-cudart PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/runtime_symbols.cpp")
math(EXPR version "${CUDAToolkit_VERSION_MAJOR} * 1000 + ${CUDAToolkit_VERSION_MINOR} * 10")
target_compile_definitions(verbatim-nvml PRIVATE VERBATIM_CUDA_VERSION=${version})
# A request's results are left out of its initializer.
foreach(target verbatim-cuda verbatim-cudart verbatim-nvml)
  target_compile_options(${target} PRIVATE -Wno-missing-field-initializers)
endforeach()

# Programs also load them by the names that the linker uses.
verbatim_stand_in(verbatim-cuda-link libcuda.so "$<TARGET_FILE:verbatim-cuda>" "{ local: *; };" cuda/empty.cpp)
verbatim_stand_in(verbatim-cudart-link libcudart.so "$<TARGET_FILE:verbatim-cudart>" "{ local: *; };" cuda/empty.cpp)
verbatim_stand_in(verbatim-nvml-link libnvidia-ml.so "$<TARGET_FILE:verbatim-nvml>" "{ local: *; };" cuda/empty.cpp)

verbatim_preload_library(verbatim-real-gpu "{ global: cu*; local: *; };" cuda/real_gpu.cpp)
target_include_directories(verbatim-real-gpu SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
add_dependencies(verbatim_preloads verbatim-real-gpu)
