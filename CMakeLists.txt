cmake_minimum_required(VERSION 3.25)
project(verbatim VERSION 0.1.0 LANGUAGES CXX)

option(VERBATIM_CUDA "Build the parts that need nvcc, if it is found" ON)
option(VERBATIM_TESTS "Build the tests and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(VERBATIM_WERROR "Treat compiler warnings as errors" OFF)

include(cmake/Toolchain.cmake)
include(cmake/VerbatimAddPtx.cmake)

find_package(Boost 1.81 CONFIG REQUIRED)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(yaml-cpp REQUIRED)
find_package(ZLIB REQUIRED)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(rdma REQUIRED IMPORTED_TARGET libibverbs libmlx5)

foreach(folder device core workloads rank info emu study cli examples)
  add_subdirectory(${folder})
endforeach()

if(VERBATIM_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
