// A build for the static CUDA runtime may define weak stubs for calls that older runtimes lack, as NCCL's
// does. The static runtime overrides them, but a shared one would lose to them. So the linker gets copies of
// such files, in which the stubs are mere references.
#include <ar.h>
#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <span>
#include <string_view>

#include "emu/preload/toolchain/steps.hpp"

namespace verbatim::preload::toolchain {
namespace {

using Bytes = std::span<char>;

// Changes to it stay in this process. It is empty if the file cannot be read.
class PrivateCopy {
 public:
  explicit PrivateCopy(const std::string& path) {
    const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    struct stat status {};
    if (file < 0) return;
    const auto size = fstat(file, &status) == 0 ? static_cast<std::size_t>(status.st_size) : 0;
    void* const mapped = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0);
    if (mapped != MAP_FAILED) bytes = {static_cast<char*>(mapped), size};
    close(file);
  }
  PrivateCopy(const PrivateCopy&) = delete;
  PrivateCopy& operator=(const PrivateCopy&) = delete;
  ~PrivateCopy() {
    if (!bytes.empty()) munmap(bytes.data(), bytes.size());
  }

  Bytes bytes;
};

Bytes part_of(Bytes bytes, std::size_t offset, std::size_t size) {
  return offset <= bytes.size() && size <= bytes.size() - offset ? bytes.subspan(offset, size) : Bytes();
}

// Zeros if it lies outside. A member of an archive need not be aligned.
template <class T>
T read_at(Bytes bytes, std::size_t offset) {
  T value{};
  if (const Bytes part = part_of(bytes, offset, sizeof value); !part.empty())
    std::memcpy(&value, part.data(), sizeof value);
  return value;
}

// Calls `visit(symbol, name, place)` for each function that an ELF file's table of that type defines.
template <class Visit>
void for_each_function(Bytes file, unsigned table_type, Visit visit) {
  const auto header = read_at<Elf64_Ehdr>(file, 0);
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64) return;
  const auto section = [&](std::size_t index) {
    return read_at<Elf64_Shdr>(file, header.e_shoff + index * sizeof(Elf64_Shdr));
  };
  for (std::size_t index = 0; index < header.e_shnum; ++index) {
    if (section(index).sh_type != table_type) continue;
    const Bytes table = part_of(file, section(index).sh_offset, section(index).sh_size);
    const Elf64_Shdr strings = section(section(index).sh_link);
    const Bytes names = part_of(file, strings.sh_offset, strings.sh_size);
    for (std::size_t at = 0; at + sizeof(Elf64_Sym) <= table.size(); at += sizeof(Elf64_Sym)) {
      const auto symbol = read_at<Elf64_Sym>(table, at);
      if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF ||
          symbol.st_name >= names.size())
        continue;
      const char* const name = &names[symbol.st_name];
      visit(symbol, std::string_view(name, strnlen(name, names.size() - symbol.st_name)), &table[at]);
    }
  }
}

// Returns how many it has found.
int undefine_stubs(Bytes object, const Functions& runtime) {
  int count = 0;
  for_each_function(object, SHT_SYMTAB, [&](const Elf64_Sym& symbol, std::string_view name, char* place) {
    if (ELF64_ST_BIND(symbol.st_info) != STB_WEAK || !runtime.contains(name)) return;
    const Elf64_Sym reference{symbol.st_name, symbol.st_info, STV_DEFAULT, SHN_UNDEF, 0, 0};
    std::memcpy(place, &reference, sizeof reference);
    ++count;
  });
  return count;
}

int undefine_stubs_of_members(Bytes archive, const Functions& runtime) {
  int count = 0;
  for (std::size_t at = SARMAG; at + sizeof(ar_hdr) <= archive.size();) {
    const auto member = read_at<ar_hdr>(archive, at);
    const std::size_t size =
        std::strtoul(std::string(member.ar_size, sizeof member.ar_size).c_str(), nullptr, 10);
    count += undefine_stubs(part_of(archive, at + sizeof member, size), runtime);
    at += sizeof member + size + size % 2;
  }
  return count;
}

}  // namespace

Functions exported_by(const std::string& library) {
  Functions names;
  const PrivateCopy file(library);
  for_each_function(file.bytes, SHT_DYNSYM,
                    [&](const Elf64_Sym& /*symbol*/, std::string_view name, char* /*place*/) {
                      if (name.starts_with("cuda")) names.emplace(name);
                    });
  return names;
}

std::optional<std::string> without_weak_stubs(const std::string& input, const Functions& runtime) {
  const PrivateCopy file(input);
  const std::string_view content(file.bytes.data(), file.bytes.size());
  const int count = content.starts_with(ARMAG) ? undefine_stubs_of_members(file.bytes, runtime)
                                               : undefine_stubs(file.bytes, runtime);
  return count > 0 ? std::optional(as_file(content)) : std::nullopt;
}

}  // namespace verbatim::preload::toolchain
