# The libraries that Verbatim loads into the user's processes:
#   verbatim-preload    the connection to the simulator, and the hooks of libc (files/, network/ and process/)
#   verbatim-clock      the hooks for `--clock simulated` (clock/)
#   verbatim-audit      records the files that the dynamic loader reads (loader_audit.cpp)
#   verbatim-toolchain  the changes that `verbatim build` makes to nvcc and the linker (toolchain/)
#   verbatim-cuda, -cudart and -nvml  the replacements for NVIDIA's libraries (cuda/)
#   verbatim-real-gpu   the layer over NVIDIA's own libraries for `--gpu real` (cuda/real_gpu.cpp)

# These libraries must not disturb those processes. So they need no shared library except libc and each other, and
# they export only the functions that they replace. `exports` is the text of a linker version script, in which
# `local: _Z*` hides all C++ symbols. The remaining arguments are the sources.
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

file(GLOB hooks CONFIGURE_DEPENDS files/*.cpp network/*.cpp process/*.cpp)
verbatim_preload_library(verbatim-preload "{ local: _Z*; };" channel.cpp environment.cpp journal.cpp ${hooks})
verbatim_preload_library(verbatim-audit "{ local: _Z*; };" loader_audit.cpp)
verbatim_preload_library(verbatim-toolchain "{ local: *; };" toolchain/keep_ptx.cpp toolchain/shared_runtime.cpp toolchain/steps.cpp
                         toolchain/weak_stubs.cpp)
verbatim_preload_library(verbatim-clock "{ local: _Z*; };" clock/clock.cpp clock/timestamp_counter.cpp)
target_link_libraries(verbatim-clock PRIVATE verbatim-preload)
# A thread may be cancelled inside these two libraries, and the unwinder of a statically linked C++ runtime cannot handle
# that. So they are built without exceptions.
target_compile_options(verbatim-preload PRIVATE -fno-exceptions)
target_compile_options(verbatim-clock PRIVATE -fno-exceptions)
add_custom_target(verbatim_preloads DEPENDS verbatim-preload verbatim-clock verbatim-audit verbatim-toolchain)
if(NOT GDAKI_WITH_CUDA)
  # `verbatim` takes this file as the sign that it was built with CUDA, so an earlier build's copy must not remain.
  file(REMOVE "${VERBATIM_LIB_DIR}/libverbatim-cudart.so")
  return()
endif()

# A replacement has the soname of NVIDIA's library, so the dynamic loader does not load the original as well.
# `needed` lists the libraries that it depends on, which are loaded with it even if it calls nothing in them.
function(verbatim_replacement_library target soname needed exports)
  verbatim_preload_library(${target} "${exports}" ${ARGN})
  target_link_libraries(${target} PRIVATE ${needed})
  target_link_options(${target} PRIVATE "LINKER:-soname=${soname}" LINKER:--no-as-needed)
  set_target_properties(${target} PROPERTIES NO_SONAME ON)
  add_dependencies(verbatim_preloads ${target})
endfunction()

# cuda_requests.inc declares the requests that the replacements send to the simulator. Requests.cmake copies them from
# their handlers in emu/cuda/. It runs at configure time, for tools such as clang-tidy that do not build first, and
# again in the build whenever a handler's file changes.
set(requests "${PROJECT_BINARY_DIR}/generated/emu/protocol/cuda_requests.inc")
set(generate_requests "${CMAKE_COMMAND}" "-DSOURCE_DIR=${PROJECT_SOURCE_DIR}" "-DOUTPUT=${requests}"
                      -P "${CMAKE_CURRENT_SOURCE_DIR}/cuda/Requests.cmake")
file(GLOB handlers CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/emu/cuda/*.cpp")
execute_process(COMMAND ${generate_requests} COMMAND_ERROR_IS_FATAL ANY)
add_custom_command(OUTPUT "${requests}" COMMAND ${generate_requests} DEPENDS ${handlers} cuda/Requests.cmake VERBATIM)
add_custom_target(verbatim_cuda_requests DEPENDS "${requests}")

# Generate the versioned symbols, and a stub for each CUDA function that is not implemented.
include(cuda/Symbols.cmake)
verbatim_driver_symbols("${CMAKE_CURRENT_BINARY_DIR}/driver_symbols.cpp")
verbatim_runtime_symbols("${CMAKE_CURRENT_BINARY_DIR}/runtime_symbols.cpp")
file(GLOB driver CONFIGURE_DEPENDS cuda/driver/*.cpp)
file(GLOB runtime CONFIGURE_DEPENDS cuda/runtime/*.cpp)
set(cudart libcudart.so.${CUDAToolkit_VERSION_MAJOR})
verbatim_replacement_library(verbatim-cuda libcuda.so.1 verbatim-preload "{ global: cu*; verbatim_*; local: *; };" ${driver})
verbatim_replacement_library(verbatim-cudart ${cudart} "verbatim-preload;$<TARGET_FILE:verbatim-cuda>"
                  "${cudart} { global: cuda*; __cuda*; local: *; };" ${runtime})
verbatim_replacement_library(verbatim-nvml libnvidia-ml.so.1 verbatim-preload "{ global: nvml*; local: *; };" cuda/nvml.cpp)
foreach(target verbatim-cuda verbatim-cudart)
  verbatim_batch(${target})  # A unity build; see cmake/Batches.cmake.
  target_include_directories(${target} SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  # With this macro, cuda.h declares every version of a function under its own name, such as cuMemAlloc_v2.
  target_compile_definitions(${target} PRIVATE __CUDA_API_VERSION_INTERNAL)
endforeach()
target_sources(verbatim-cuda PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/driver_symbols.cpp")
target_sources(verbatim-cudart PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/runtime_symbols.cpp")
# This is CUDA's encoding of a version, in which 12.2 is 12020.
math(EXPR version "${CUDAToolkit_VERSION_MAJOR} * 1000 + ${CUDAToolkit_VERSION_MINOR} * 10")
target_compile_definitions(verbatim-nvml PRIVATE VERBATIM_CUDA_VERSION=${version})
foreach(target verbatim-cuda verbatim-cudart verbatim-nvml)
  add_dependencies(${target} verbatim_cuda_requests)
  target_include_directories(${target} PRIVATE "${PROJECT_BINARY_DIR}/generated")
  # A request's struct also has fields for the reply, which the code that builds the request leaves out.
  target_compile_options(${target} PRIVATE -Wno-missing-field-initializers)
endforeach()

# Programs also pass the unversioned names, such as libcuda.so, to dlopen.
verbatim_replacement_library(verbatim-cuda-link libcuda.so "$<TARGET_FILE:verbatim-cuda>" "{ local: *; };" cuda/empty.cpp)
verbatim_replacement_library(verbatim-cudart-link libcudart.so "$<TARGET_FILE:verbatim-cudart>" "{ local: *; };" cuda/empty.cpp)
verbatim_replacement_library(verbatim-nvml-link libnvidia-ml.so "$<TARGET_FILE:verbatim-nvml>" "{ local: *; };" cuda/empty.cpp)

verbatim_preload_library(verbatim-real-gpu "{ global: cu*; local: *; };" cuda/real_gpu.cpp)
target_include_directories(verbatim-real-gpu SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
add_dependencies(verbatim_preloads verbatim-real-gpu)
