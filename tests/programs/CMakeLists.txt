# Programs that the tests run under the emulator. Those named *_cases hold many test cases, and take the name of one as
# an argument.

# Builds verbs/SOURCE.cpp. Further arguments are flags for both the compiler and the linker.
function(verbs_program target source)
  add_executable(${target} verbs/${source}.cpp)
  target_link_libraries(${target} PRIVATE PkgConfig::rdma Threads::Threads)
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}")
  target_compile_options(${target} PRIVATE -O0 ${ARGN})
  target_link_options(${target} PRIVATE ${ARGN})
endfunction()

foreach(name verbs_cases event_cases service_cases clock_cases conformance interop failover process_cases)
  verbs_program(${name} ${name})
endforeach()
# These copies test that a user's program still works under the emulator if it is built with a sanitizer.
foreach(sanitizer address thread)
  verbs_program(service_cases_${sanitizer} service_cases -fsanitize=${sanitizer})
endforeach()

# LD_PRELOAD has no effect on this program. Tests check that Verbatim notices.
add_executable(static_program verbs/static_program.cpp)
target_link_options(static_program PRIVATE -static)

pkg_check_modules(mpi REQUIRED IMPORTED_TARGET ompi-c)
add_executable(all_reduce verbs/all_reduce.cpp)
target_compile_definitions(all_reduce PRIVATE OMPI_SKIP_MPICXX)
target_link_libraries(all_reduce PRIVATE PkgConfig::mpi)

add_executable(host_cases gdaki/host_cases.cpp)
target_link_libraries(host_cases PRIVATE gdaki::gdaki Threads::Threads)

if(GDAKI_WITH_CUDA)
  file(GLOB sources CONFIGURE_DEPENDS gdaki/*.cu cuda/*_cases.cu)
  foreach(source IN LISTS sources)
    cmake_path(GET source STEM name)
    add_executable(${name} "${source}")
    target_link_libraries(${name} PRIVATE gdaki::gdaki CUDA::cuda_driver)
    verbatim_add_ptx(${name})
  endforeach()

  # The virtual GPU needs only PTX, and generating machine code for these is slow.
  set_target_properties(matrix_cases edge_cases checker_cases PROPERTIES CUDA_ARCHITECTURES 90-virtual)
  target_link_libraries(gpunetio_cases PRIVATE PkgConfig::rdma)
  target_link_libraries(latency PRIVATE PkgConfig::rdma)
  target_compile_options(float_cases PRIVATE --fmad=false)  # so that the kernel rounds where the host's copy does

  # A program whose device code is linked from two sources.
  add_executable(linked cuda/linked_a.cu cuda/linked_b.cu)
  target_include_directories(linked PRIVATE "${PROJECT_SOURCE_DIR}")
  set_target_properties(linked PROPERTIES CUDA_SEPARABLE_COMPILATION ON)
  verbatim_add_ptx(linked)

  # These test `--gpu real`, which emulates only the NICs and the fabric, on a machine without a GPU. mock_cuda is one
  # library that poses as both NVIDIA's runtime and its driver, under their file names.
  add_executable(real_gpu_cases gdaki/real_gpu_cases.cpp)
  target_link_libraries(real_gpu_cases PRIVATE gdaki::gdaki)
  set(runtime libcudart.so.${CUDAToolkit_VERSION_MAJOR})
  file(CONFIGURE OUTPUT mock_cuda.map CONTENT "${runtime} { global: cu*; local: *; };\n")
  add_library(mock_cuda MODULE gdaki/mock_cuda.cpp)
  target_include_directories(mock_cuda SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_link_options(mock_cuda PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/mock_cuda.map")
  set_target_properties(mock_cuda PROPERTIES LIBRARY_OUTPUT_DIRECTORY mock PREFIX "" OUTPUT_NAME ${runtime} SUFFIX "")
  add_custom_command(TARGET mock_cuda POST_BUILD COMMAND "${CMAKE_COMMAND}" -E create_symlink ${runtime} mock/libcuda.so.1)

  # Verbatim cannot replace a CUDA runtime that is linked statically, and must refuse this program.
  add_executable(static_runtime cuda/static_runtime.cu)
  set_target_properties(static_runtime PROPERTIES CUDA_RUNTIME_LIBRARY Static)
endif()
