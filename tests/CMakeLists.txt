find_package(GTest REQUIRED)
include(GoogleTest)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cpp support/*.cpp)
if(VERBATIM_SANITIZED)
  # The unit and scenario tests. The programs that they run are those of the usual build.
  list(FILTER sources EXCLUDE REGEX "/tests/(device|install|stock|validation)/")
  add_subdirectory(fuzz)
  add_compile_options(-fno-sanitize=fuzzer-no-link)
else()
  add_subdirectory(programs)
endif()

add_executable(verbatim_tests ${sources})
target_link_libraries(verbatim_tests PRIVATE verbatim_study gdaki fmt::fmt nlohmann_json::nlohmann_json GTest::gmock GTest::gtest_main)
target_compile_definitions(verbatim_tests PRIVATE VERBATIM_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                                                  VERBATIM_BUILD_DIR="${PROJECT_BINARY_DIR}" VERBATIM_NVCC="${CMAKE_CUDA_COMPILER}")
target_compile_options(verbatim_tests PRIVATE -O0)  # the tests' own code takes longer to optimize than to run
target_precompile_headers(verbatim_tests PRIVATE ${VERBATIM_STANDARD_HEADERS} <regex> <fmt/format.h> support/command.hpp)
verbatim_batch(verbatim_tests)
add_dependencies(verbatim_tests verbatim)
gtest_discover_tests(verbatim_tests TEST_FILTER "-Long*" NO_PRETTY_VALUES DISCOVERY_TIMEOUT 60)
gtest_discover_tests(verbatim_tests TEST_FILTER "Long*" NO_PRETTY_VALUES DISCOVERY_TIMEOUT 60 PROPERTIES LABELS long TIMEOUT 3600)
