file(GLOB sources CONFIGURE_DEPENDS *_fuzzer.cpp)
add_compile_definitions(VERBATIM_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

if(NOT VERBATIM_FUZZ)
  # Only so that scripts/lint finds them among the compile commands.
  add_library(verbatim_fuzzers OBJECT EXCLUDE_FROM_ALL ${sources})
  target_link_libraries(verbatim_fuzzers PRIVATE verbatim_study)
  return()
endif()

# Parts of two libraries whose other sources take long to compile, and would give the fuzzers sockets and processes.
verbatim_folder(fuzzed_input "${PROJECT_SOURCE_DIR}/study/input" PUBLIC verbatim_machine verbatim_workloads
                PRIVATE fmt::fmt yaml-cpp)
verbatim_folder(fuzzed_uverbs "${PROJECT_SOURCE_DIR}/emu/process/uverbs" PUBLIC verbatim_machine PRIVATE fmt::fmt)

set(scenario_needs fuzzed_input)
set(hpcc_files_needs fuzzed_input)
set(ptx_needs verbatim_gpu)
set(wqe_needs verbatim_machine)
set(commands_needs fuzzed_uverbs)
set(frame_needs verbatim_machine ZLIB::ZLIB)
foreach(source ${sources})
  string(REGEX REPLACE ".*/(.*)_fuzzer\\.cpp" "\\1" name ${source})
  add_executable(${name}_fuzzer ${source})
  target_link_libraries(${name}_fuzzer PRIVATE ${${name}_needs})
  target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
  list(APPEND fuzzers ${name}_fuzzer)
endforeach()

# Most sources are short, and would spend most of their time in the standard headers.
target_precompile_headers(verbatim_sim PRIVATE <algorithm> <array> <chrono> <filesystem> <functional> <list> <map> <memory>
                          <optional> <set> <span> <string> <variant> <vector>)
foreach(target verbatim_memory verbatim_fabric verbatim_nic verbatim_gpu verbatim_machine verbatim_workloads fuzzed_input
               fuzzed_uverbs ${fuzzers})
  target_precompile_headers(${target} REUSE_FROM verbatim_sim)
endforeach()
