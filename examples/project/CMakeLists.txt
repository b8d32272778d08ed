# A template for your own project, which uses gdaki and runs its tests on Verbatim:
#   cmake -S . -B build && cmake --build build && ctest --test-dir build
# By default CMake looks for an installed Verbatim. For an unpacked tarball, add -DCMAKE_PREFIX_PATH=FOLDER. To fetch
# Verbatim and build it with this project, add -DVERBATIM_GIT=URL.
cmake_minimum_required(VERSION 3.25)
project(exchange LANGUAGES CXX)

if(VERBATIM_GIT)
  include(FetchContent)
  set(VERBATIM_GIT_TAG main CACHE STRING "The branch, tag or commit of Verbatim")
  FetchContent_Declare(verbatim GIT_REPOSITORY "${VERBATIM_GIT}" GIT_TAG "${VERBATIM_GIT_TAG}")
  FetchContent_MakeAvailable(verbatim)
else()
  find_package(verbatim 0.1 REQUIRED)
endif()

add_executable(exchange exchange.cu)
target_link_libraries(exchange PRIVATE gdaki::gdaki)

include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER AND VERBATIM_WITH_CUDA)
  enable_language(CUDA)
  set_target_properties(exchange PROPERTIES CUDA_ARCHITECTURES 90)
  verbatim_add_ptx(exchange)
else()
  message(STATUS "Without CUDA, a host thread takes the kernel's place")
  set_source_files_properties(exchange.cu PROPERTIES LANGUAGE CXX)
endif()

enable_testing()
verbatim_add_test(NAME exchange SCENARIO exchange.yaml)
verbatim_add_test(NAME exchange_under_stress SCENARIO exchange.yaml SET schedule=hostile variant=lossy ARGS --seeds 1..5)
