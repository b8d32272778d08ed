# The simulator, as one static library for each folder. docs/architecture.md says what each folder holds.
# verbatim_folder and verbatim_registry are defined in cmake/Toolchain.cmake.
add_library(verbatim_protocol INTERFACE)
target_include_directories(verbatim_protocol INTERFACE "${PROJECT_SOURCE_DIR}")
verbatim_folder(verbatim_sim sim PRIVATE Threads::Threads)
verbatim_folder(verbatim_memory memory PUBLIC verbatim_sim)
verbatim_folder(verbatim_fabric fabric PUBLIC verbatim_sim)
verbatim_folder(verbatim_nic nic PUBLIC verbatim_fabric verbatim_memory PRIVATE ZLIB::ZLIB)
verbatim_registry(verbatim_fabric emu/fabric/kinds)
verbatim_registry(verbatim_fabric emu/fabric/routing/policies)
verbatim_registry(verbatim_nic emu/nic/congestion/controls)
verbatim_registry(verbatim_nic emu/nic/transport/kinds)
# The code that runs for every packet is spread over these three libraries. Link-time optimization inlines across them.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  set_target_properties(verbatim_sim verbatim_fabric verbatim_nic PROPERTIES INTERPROCEDURAL_OPTIMIZATION_RELEASE ON)
endif()
verbatim_folder(verbatim_gpu gpu PUBLIC verbatim_memory verbatim_protocol PRIVATE fmt::fmt Boost::headers)
verbatim_folder(verbatim_machine machine PUBLIC verbatim_nic verbatim_gpu)
verbatim_folder(verbatim_check check PUBLIC verbatim_nic verbatim_gpu PRIVATE fmt::fmt)
verbatim_folder(verbatim_model model PUBLIC verbatim_machine verbatim_workloads)

verbatim_folder(verbatim_cuda cuda PUBLIC verbatim_machine PRIVATE fmt::fmt)
verbatim_folder(verbatim_kernel kernel PUBLIC verbatim_machine PRIVATE fmt::fmt)
verbatim_folder(verbatim_supervisor supervisor PUBLIC verbatim_kernel verbatim_cuda PRIVATE fmt::fmt)

target_precompile_headers(verbatim_sim PRIVATE ${VERBATIM_STANDARD_HEADERS})
foreach(folder memory fabric nic gpu machine check model cuda kernel supervisor)
  target_precompile_headers(verbatim_${folder} REUSE_FROM verbatim_sim)
endforeach()

add_executable(verbatim-reaper reaper/main.cpp)
# The reaper ends a run's processes if the simulator is killed. Its file name has no `verbatim` in it, so that `pkill
# verbatim` does not kill it along with the simulator.
set_target_properties(verbatim-reaper PROPERTIES OUTPUT_NAME reaper RUNTIME_OUTPUT_DIRECTORY "${VERBATIM_LIB_DIR}")

# Under the emulator, mpirun runs this script in place of ssh.
configure_file(supervisor/launch/remote-shell "${VERBATIM_LIB_DIR}/remote-shell" COPYONLY)

add_subdirectory(preload)
