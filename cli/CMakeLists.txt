add_executable(verbatim main.cpp arguments.cpp seeds.cpp)
target_link_libraries(verbatim PRIVATE verbatim_study CLI11::CLI11)
set_target_properties(verbatim PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${VERBATIM_BIN_DIR}")
add_dependencies(verbatim verbatim-rank verbatim-info verbatim_preloads)
