verbatim_folder(verbatim_study . PUBLIC verbatim_process verbatim_model verbatim_check fmt::fmt
                PRIVATE yaml-cpp nlohmann_json::nlohmann_json)
target_compile_definitions(verbatim_study PUBLIC VERBATIM_VERSION="${PROJECT_VERSION}")
