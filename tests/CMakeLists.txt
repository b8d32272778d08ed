find_package(GTest REQUIRED)
include(GoogleTest)

add_subdirectory(programs)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cpp support/*.cpp)
add_executable(verbatim_tests ${sources})
target_link_libraries(verbatim_tests PRIVATE verbatim_study gdaki fmt::fmt nlohmann_json::nlohmann_json GTest::gmock GTest::gtest_main)
target_compile_definitions(verbatim_tests PRIVATE VERBATIM_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                                                  VERBATIM_BUILD_DIR="${PROJECT_BINARY_DIR}")
target_compile_options(verbatim_tests PRIVATE -O0)  # the tests' own code takes longer to optimize than to run
add_dependencies(verbatim_tests verbatim)
gtest_discover_tests(verbatim_tests TEST_FILTER "-Long*" NO_PRETTY_VALUES DISCOVERY_TIMEOUT 60)
gtest_discover_tests(verbatim_tests TEST_FILTER "Long*" NO_PRETTY_VALUES DISCOVERY_TIMEOUT 60 PROPERTIES LABELS long TIMEOUT 1800)
