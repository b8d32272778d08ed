// For each source and architecture, nvcc has cicc write the PTX and a stub of host code. It compiles one of
// the stubs into the object. Each stub gets lines here that embed the PTX which suits the virtual GPU best.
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

// Names a header that lasts as long as nvcc, in which each run of cicc offers its PTX.
constexpr const char* kOffersVariable = "VERBATIM_PTX_OFFERS";
constexpr int kVirtualArchitecture = 90;

bool has(const CommandLine& command, std::string_view flag) { return std::ranges::count(command, flag) > 0; }

std::string value_of(const CommandLine& command, std::string_view flag) {
  const auto found = std::ranges::find(command, flag);
  return command.end() - found > 1 ? found[1] : "";
}

// An assembler string, inside a C++ string.
std::string quoted(std::string_view text) {
  std::string result = R"(\")";
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    result += R"(\\)" + std::to_string(byte >> 6) + std::to_string(byte >> 3 & 7) + std::to_string(byte & 7);
  }
  return result + R"(\")";
}

void append(const std::string& path, const std::string& text) {
  const int file = open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
  if (file < 0 || write(file, text.data(), text.size()) != std::ssize(text) || close(file) != 0)
    fail("write " + path);
}

// A GPU runs the newest PTX that is not newer than itself.
int preference(const std::string& architecture) {
  const auto number =
      static_cast<int>(std::strtol(architecture.c_str() + architecture.find('_') + 1, nullptr, 10));
  return number <= kVirtualArchitecture ? 1000 + number : 1000 - number;
}

std::string offer(const CommandLine& command, const std::string& macro) {
  const std::string rank = std::to_string(preference(value_of(command, "-arch")));
  return "#if !defined(" + macro + ") || " + macro + "_RANK < " + rank + "\n#undef " + macro + "\n#undef " +
         macro + "_RANK\n#define " + macro + "_RANK " + rank + "\n#define " + macro + " \"" +
         quoted(value_of(command, "-o")) + "\"\n#endif\n";
}

std::string record(const CommandLine& command, const std::string& offers, const std::string& macro) {
  const std::string registration = has(command, "--device-c") ? "0" : "_ZL15__fatDeviceText";
  return "\n#include \"" + offers + "\"\n__asm__(\".pushsection " + std::string(protocol::kPtxSection) +
         R"(,\"\",%progbits\n.ascii )" + quoted(protocol::kPtxMagic) + R"(\n.quad )" + registration +
         R"(, 2f - 1f\n1: .asciz )" + quoted(value_of(command, "--orig_src_path_name")) + R"(\n.incbin " )" +
         macro + R"( "\n2: .popsection");)" + "\n";
}

}  // namespace

void enter_nvcc() {
  const int offers = memfd_create("ptx-offers", MFD_CLOEXEC);
  if (offers < 0) fail("make a temporary file");
  setenv(kOffersVariable, ("/proc/" + std::to_string(getpid()) + "/fd/" + std::to_string(offers)).c_str(), 1);
}

void enter_cicc(CommandLine command) {
  const char* offers = std::getenv(kOffersVariable);
  const std::string stub = value_of(command, "--stub_file_name");
  if (offers == nullptr || stub.empty()) return;
  // As -lineinfo does, so that findings can name source lines. It changes no instruction.
  if (!has(command, "-generate-line-info") && !has(command, "-g")) {
    command.insert(command.begin() + 1, "-generate-line-info");
    restart(command);
  }
  const pid_t child = fork();
  if (child == 0) return;
  int status = 0;
  if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0) fail("run cicc");
  if (status != 0) _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
  // All architectures of one source share the file of its module id.
  const std::string macro =
      "VERBATIM_PTX_" + std::to_string(std::hash<std::string>{}(value_of(command, "--module_id_file_name")));
  append(offers, offer(command, macro));
  if (access(stub.c_str(), F_OK) == 0) append(stub, record(command, offers, macro));
  _exit(0);
}

}  // namespace verbatim::preload::toolchain
