# Programs that measure the speed of the simulator and of gdaki. docs/performance.md has the results.
find_package(benchmark REQUIRED)

add_executable(verbatim_bench fabric_bench.cpp)
target_link_libraries(verbatim_bench PRIVATE verbatim_study benchmark::benchmark benchmark::benchmark_main)
target_compile_definitions(verbatim_bench PRIVATE VERBATIM_BENCH_DIR="${CMAKE_CURRENT_SOURCE_DIR}")

add_executable(verbs_bench verbs_bench.cpp)
target_link_libraries(verbs_bench PRIVATE PkgConfig::rdma)
target_include_directories(verbs_bench PRIVATE "${PROJECT_SOURCE_DIR}")

if(GDAKI_WITH_CUDA)
  foreach(name put_bench gpu_bench)
    add_executable(${name} ${name}.cu)
    target_link_libraries(${name} PRIVATE gdaki::gdaki)
    verbatim_add_ptx(${name})
  endforeach()
endif()
