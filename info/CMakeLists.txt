add_executable(verbatim-info main.cpp)
target_link_libraries(verbatim-info PRIVATE gdaki)
set_target_properties(verbatim-info PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${VERBATIM_LIB_DIR}")
