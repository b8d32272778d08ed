find_package(benchmark REQUIRED)

add_executable(verbatim_bench fabric_bench.cpp)
target_link_libraries(verbatim_bench PRIVATE verbatim_study benchmark::benchmark benchmark::benchmark_main)
target_compile_definitions(verbatim_bench PRIVATE VERBATIM_BENCH_DIR="${CMAKE_CURRENT_SOURCE_DIR}")
