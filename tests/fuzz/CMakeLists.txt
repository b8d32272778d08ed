# One libFuzzer program for each *_fuzzer.cpp file. Only the sanitized build has them, and scripts/fuzz runs them.
file(GLOB sources CONFIGURE_DEPENDS *_fuzzer.cpp)
add_compile_definitions(VERBATIM_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

foreach(source ${sources})
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE verbatim_study ZLIB::ZLIB)
  target_compile_options(${name} PRIVATE -O0)  # must match the precompiled header, which is reused below
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  target_precompile_headers(${name} REUSE_FROM verbatim_study)
endforeach()
