# The `verbatim` command.
add_executable(verbatim main.cpp arguments.cpp build.cpp options.cpp outputs.cpp repeat_command.cpp run.cpp
               seeds.cpp sweep.cpp)
verbatim_batch(verbatim)
add_executable(verbatim::verbatim ALIAS verbatim)
target_link_libraries(verbatim PRIVATE verbatim_study CLI11::CLI11)
set_target_properties(verbatim PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${VERBATIM_BIN_DIR}")
# The command starts these programs and preloads these libraries at run time, so building it builds them too.
add_dependencies(verbatim verbatim-rank verbatim-info verbatim-reaper verbatim_preloads)
# The sanitized build leaves this code unoptimized, which makes it quicker to compile.
if(VERBATIM_SANITIZED)
  target_compile_options(verbatim PRIVATE -O0)
endif()
