# verbatim-rank is the program that runs one rank of the built-in workloads, under the emulator or on hardware.
add_executable(verbatim-rank cpu_runner.cpp gpu_library.cpp hardware_rank.cpp main.cpp nic_counters.cpp
               resources.cpp user_commands.cpp)
verbatim_batch(verbatim-rank)
target_link_libraries(verbatim-rank PRIVATE verbatim_workloads gdaki)
target_compile_definitions(verbatim-rank PRIVATE VERBATIM_VERSION="${PROJECT_VERSION}")
set_target_properties(verbatim-rank PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${VERBATIM_LIB_DIR}")
if(GDAKI_WITH_CUDA)
  # The kernels are in a library that the program loads with dlopen, so that a rank on the CPU needs no CUDA runtime.
  add_library(verbatim-rank-gpu MODULE gpu_runner.cu)
  target_link_libraries(verbatim-rank-gpu PRIVATE gdaki)
  set_target_properties(verbatim-rank-gpu PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${VERBATIM_LIB_DIR}")
  verbatim_add_ptx(verbatim-rank-gpu)
  add_dependencies(verbatim-rank verbatim-rank-gpu)
endif()
