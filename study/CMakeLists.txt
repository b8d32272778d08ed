# The library behind the `verbatim` command: it reads scenarios, runs them, and writes the reports.
verbatim_folder(verbatim_study . PUBLIC verbatim_supervisor verbatim_model verbatim_check fmt::fmt
                PRIVATE yaml-cpp nlohmann_json::nlohmann_json ICU::uc ${CSV_LIBRARY})
target_compile_definitions(verbatim_study PUBLIC VERBATIM_VERSION="${PROJECT_VERSION}")
target_precompile_headers(verbatim_study PRIVATE ${VERBATIM_STANDARD_HEADERS} <fmt/format.h>)
# The sanitized build leaves this code unoptimized, which makes it quicker to compile.
if(VERBATIM_SANITIZED)
  target_compile_options(verbatim_study PRIVATE -O0)
endif()
