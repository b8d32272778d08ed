# Builds every *_test.cpp file in and below this folder into one program, verbatim_tests.
find_package(GTest REQUIRED)
include(GoogleTest)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cpp)
if(VERBATIM_SANITIZED)
  # The sanitized build has the fuzzers, and only the unit and scenario tests. It does not build the programs that those
  # tests run: scripts/sanitize links to the ones in the usual build.
  list(FILTER sources EXCLUDE REGEX "/tests/(device|install|stock|validation)/")
  add_subdirectory(fuzz)
  # The fuzzers, added above, need coverage instrumentation. The tests do not.
  add_compile_options(-fno-sanitize=fuzzer-no-link)
else()
  add_subdirectory(programs)
endif()

add_compile_options(-O0)  # the tests' own code takes longer to optimize than to run

verbatim_folder(verbatim_test_support support PUBLIC verbatim_study gdaki fmt::fmt nlohmann_json::nlohmann_json GTest::gmock
                GTest::gtest_main)
target_compile_definitions(verbatim_test_support PUBLIC VERBATIM_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                           VERBATIM_BUILD_DIR="${PROJECT_BINARY_DIR}" VERBATIM_NVCC="${CMAKE_CUDA_COMPILER}")
target_precompile_headers(verbatim_test_support PRIVATE ${VERBATIM_STANDARD_HEADERS} <regex> <fmt/format.h> <gmock/gmock.h>)

function(verbatim_test_program target)
  add_executable(${target} ${ARGN})
  target_link_libraries(${target} PRIVATE verbatim_test_support)
  target_precompile_headers(${target} REUSE_FROM verbatim_test_support)
endfunction()

# Each test file is also a program of its own, built only on request: tests/emu/nic/queues_test.cpp is emu_nic_queues_test.
foreach(source IN LISTS sources)
  file(RELATIVE_PATH name "${CMAKE_CURRENT_SOURCE_DIR}" "${source}")
  string(REGEX REPLACE "\\.cpp$" "" name "${name}")
  string(MAKE_C_IDENTIFIER "${name}" name)
  verbatim_test_program(${name} EXCLUDE_FROM_ALL "${source}")
  set_target_properties(${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endforeach()

verbatim_test_program(verbatim_tests ${sources})
verbatim_batch(verbatim_tests)
add_dependencies(verbatim_tests verbatim)
# A test whose full name starts with Long gets the label `long`, and scripts/test runs it only with --long.
gtest_discover_tests(verbatim_tests TEST_FILTER "-Long*" NO_PRETTY_VALUES DISCOVERY_TIMEOUT 60)
gtest_discover_tests(verbatim_tests TEST_FILTER "Long*" NO_PRETTY_VALUES DISCOVERY_TIMEOUT 60 PROPERTIES LABELS long TIMEOUT 3600)
