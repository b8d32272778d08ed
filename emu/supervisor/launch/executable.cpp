#include "emu/supervisor/launch/executable.hpp"

#include <elf.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <cstring>
#include <sstream>

#include "emu/sim/descriptor.hpp"

namespace verbatim::supervisor {
namespace {

// O_NONBLOCK keeps the call from hanging if the path names a pipe.
Descriptor open_program(const std::filesystem::path& program) {
  return Descriptor(open(program.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
}

bool names_a_dynamic_loader(const Descriptor& file, const Elf64_Ehdr& header) {
  for (unsigned i = 0; i < header.e_phnum; ++i) {
    Elf64_Phdr segment{};
    const auto offset = static_cast<off_t>(header.e_phoff + i * sizeof segment);
    if (pread(file.get(), &segment, sizeof segment, offset) == sizeof segment && segment.p_type == PT_INTERP)
      return true;
  }
  return false;
}

}  // namespace

std::string read_interpreter(const std::filesystem::path& program) {
  constexpr std::string_view kShebang = "#!";
  std::array<char, 256> first_bytes{};
  const ssize_t size = pread(open_program(program).get(), first_bytes.data(), first_bytes.size() - 1, 0);
  if (size <= 0 || !std::string_view(first_bytes.data()).starts_with(kShebang)) return {};
  std::string interpreter;
  std::istringstream(first_bytes.data() + kShebang.size()) >> interpreter;
  return interpreter;
}

std::string why_preload_is_ignored(const std::filesystem::path& program) {
  const Descriptor file = open_program(program);
  struct stat status {};
  if (fstat(file.get(), &status) != 0) return {};
  Elf64_Ehdr header{};
  const bool is_elf = pread(file.get(), &header, sizeof header, 0) == sizeof header &&
                      std::memcmp(header.e_ident, ELFMAG, SELFMAG) == 0;
  if (!is_elf) return {};
  if (header.e_ident[EI_CLASS] != ELFCLASS64) return "it is a 32-bit program. Build it for 64 bits";

  const bool changes_user = (status.st_mode & S_ISUID) != 0 && status.st_uid != getuid();
  const bool changes_group = (status.st_mode & S_ISGID) != 0 && status.st_gid != getgid();
  if (changes_user || changes_group)
    return "it is set-user-ID or set-group-ID. Run a copy without those bits";

  const std::string name = program.filename();
  const bool is_the_dynamic_loader = name.starts_with("ld-linux") || name == "ld.so";
  if (is_the_dynamic_loader || names_a_dynamic_loader(file, header)) return {};
  return "it is statically linked. Link it dynamically";
}

}  // namespace verbatim::supervisor
