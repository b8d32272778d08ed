// Embeds PTX text in the object files that nvcc builds (see emu/protocol/embedded_ptx.hpp). For each source
// file and architecture, nvcc runs cicc, which writes the PTX and a stub of host code. nvcc then compiles one
// of those stubs into the object. This file appends lines to every stub that embed the PTX which suits the
// virtual GPU best.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <functional>
#include <string_view>

#include "emu/preload/toolchain/steps.hpp"
#include "emu/protocol/embedded_ptx.hpp"

namespace verbatim::preload::toolchain {
namespace {

// The environment variable that holds the path of a temporary C header that lasts as long as nvcc. Each run
// of cicc appends its PTX file to the header as a candidate, so a stub that includes the header learns the
// best candidate.
constexpr const char* kCandidatesVariable = "VERBATIM_PTX_OFFERS";
constexpr int kVirtualGpuArchitecture = 90;  // compute_90, as on an H100.

bool has_flag(const CommandLine& command, std::string_view flag) {
  return std::ranges::count(command, flag) > 0;
}

std::string flag_value(const CommandLine& command, std::string_view flag) {
  const auto found = std::ranges::find(command, flag);
  return command.end() - found > 1 ? found[1] : "";
}

// Writes text as an assembler string, with every byte in octal, for use inside a C++ string literal.
std::string to_assembler_string(std::string_view text) {
  std::string result = R"(\")";
  for (const char character : text) {
    const auto byte = static_cast<unsigned char>(character);
    result +=
        R"(\\)" + std::to_string(byte >> 6) + std::to_string((byte >> 3) & 7) + std::to_string(byte & 7);
  }
  return result + R"(\")";
}

void append_to_file(const std::string& path, const std::string& text) {
  const int file = open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
  if (file < 0 || write(file, text.data(), text.size()) != std::ssize(text) || close(file) != 0)
    fail("write " + path);
}

// Scores an architecture such as compute_80; higher is better. As on a real GPU, the best is the newest that
// is not newer than the GPU. If all are newer, the best is the oldest.
int score_architecture(const std::string& architecture) {
  constexpr int kBaseScore = 1000;  // Keeps every score positive.
  const auto number =
      static_cast<int>(std::strtol(architecture.c_str() + architecture.find('_') + 1, nullptr, 10));
  return number <= kVirtualGpuArchitecture ? kBaseScore + number : kBaseScore - number;
}

// Returns the lines that define `macro` as the path of this run's PTX file, unless a better file has been
// seen.
std::string candidate_lines(const CommandLine& command, const std::string& macro) {
  const std::string score = std::to_string(score_architecture(flag_value(command, "-arch")));
  const std::string score_macro = macro + "_RANK";
  std::string lines = "#if !defined(" + macro + ") || " + score_macro + " < " + score + "\n";
  lines += "#undef " + macro + "\n";
  lines += "#undef " + score_macro + "\n";
  lines += "#define " + score_macro + " " + score + "\n";
  lines += "#define " + macro + " \"" + to_assembler_string(flag_value(command, "-o")) + "\"\n";
  return lines + "#endif\n";
}

// Returns the lines that make a stub emit a protocol::PtxRecord with the PTX file that `macro` names.
std::string record_lines(const CommandLine& command, const std::string& candidates,
                         const std::string& macro) {
  // nvcc's stub passes the address of __fatDeviceText to __cudaRegisterFatBinary. With --device-c, which is
  // -rdc=true, the objects register together, so this one has no address of its own.
  const std::string registration = has_flag(command, "--device-c") ? "0" : "_ZL15__fatDeviceText";
  const std::string source_name = flag_value(command, "--orig_src_path_name");
  std::string assembly = ".pushsection " + std::string(protocol::kPtxSection) + R"(,\"\",%progbits\n)";
  assembly += ".ascii " + to_assembler_string(protocol::kPtxMagic) + R"(\n)";
  assembly += ".quad " + registration + R"(, 2f - 1f\n)";
  assembly += "1: .asciz " + to_assembler_string(source_name) + R"(\n)";
  assembly += R"(.incbin " )" + macro + R"( "\n)";
  assembly += "2: .popsection";
  return "\n#include \"" + candidates + "\"\n__asm__(\"" + assembly + "\");\n";
}

}  // namespace

void before_nvcc() {
  const int candidates = memfd_create("ptx-offers", MFD_CLOEXEC);
  if (candidates < 0) fail("make a temporary file");
  setenv(kCandidatesVariable,
         ("/proc/" + std::to_string(getpid()) + "/fd/" + std::to_string(candidates)).c_str(), 1);
}

void before_cicc(CommandLine command) {
  const char* candidates = std::getenv(kCandidatesVariable);
  const std::string stub = flag_value(command, "--stub_file_name");
  if (candidates == nullptr || stub.empty()) return;
  // Line information is added, as by nvcc's -lineinfo, so that findings can name source lines. It changes no
  // instruction.
  if (!has_flag(command, "-generate-line-info") && !has_flag(command, "-g")) {
    command.insert(command.begin() + 1, "-generate-line-info");
    restart(command);
  }
  // The child returns and runs the real cicc. This process waits for it, and then edits its output.
  const pid_t child = fork();
  if (child == 0) return;
  int status = 0;
  if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0) fail("run cicc");
  constexpr int kSignalExitBase = 128;  // As a shell reports a signal.
  if (status != 0) _exit(WIFEXITED(status) ? WEXITSTATUS(status) : kSignalExitBase + WTERMSIG(status));
  // The macro must be the same for all architectures of one source file. They share the file that holds its
  // module id.
  const std::string macro =
      "VERBATIM_PTX_" +
      std::to_string(std::hash<std::string>{}(flag_value(command, "--module_id_file_name")));
  append_to_file(candidates, candidate_lines(command, macro));
  if (access(stub.c_str(), F_OK) == 0) append_to_file(stub, record_lines(command, candidates, macro));
  _exit(0);
}

}  // namespace verbatim::preload::toolchain
