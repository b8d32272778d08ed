// Removes weak definitions of CUDA runtime functions from the linker's inputs. A build for the static runtime
// may define such stubs for calls that older runtimes lack, as NCCL's build does. The static runtime
// overrides a weak stub, but a shared one does not. So the linker is given copies of those inputs, in which
// each stub is an undefined reference.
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

// A file that is mapped copy-on-write, so that changes to the bytes do not reach the file. `bytes` is empty
// if the file cannot be read.
class PrivateMapping {
 public:
  explicit PrivateMapping(const std::string& path) {
    const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    struct stat status {};
    if (file < 0) return;
    const auto size = fstat(file, &status) == 0 ? static_cast<std::size_t>(status.st_size) : 0;
    void* const mapped = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0);
    if (mapped != MAP_FAILED) bytes = {static_cast<char*>(mapped), size};
    close(file);
  }
  PrivateMapping(const PrivateMapping&) = delete;
  PrivateMapping& operator=(const PrivateMapping&) = delete;
  ~PrivateMapping() {
    if (!bytes.empty()) munmap(bytes.data(), bytes.size());
  }

  Bytes bytes;
};

// Returns an empty span if the range is out of bounds.
Bytes checked_subspan(Bytes bytes, std::size_t offset, std::size_t size) {
  return offset <= bytes.size() && size <= bytes.size() - offset ? bytes.subspan(offset, size) : Bytes();
}

// Returns a zeroed value if the range is out of bounds. The value is copied, because a member of an archive
// need not be aligned.
template <class T>
T read_at(Bytes bytes, std::size_t offset) {
  T value{};
  if (const Bytes part = checked_subspan(bytes, offset, sizeof value); !part.empty())
    std::memcpy(&value, part.data(), sizeof value);
  return value;
}

// Calls `visit(symbol, name, table_entry)` for each function that is defined in an ELF file's symbol table of
// the given type.
template <class Visit>
void for_each_function(Bytes file, unsigned table_type, Visit visit) {
  const auto header = read_at<Elf64_Ehdr>(file, 0);
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64) return;
  const auto section = [&](std::size_t index) {
    return read_at<Elf64_Shdr>(file, header.e_shoff + index * sizeof(Elf64_Shdr));
  };
  for (std::size_t index = 0; index < header.e_shnum; ++index) {
    if (section(index).sh_type != table_type) continue;
    const Bytes table = checked_subspan(file, section(index).sh_offset, section(index).sh_size);
    const Elf64_Shdr strings = section(section(index).sh_link);
    const Bytes names = checked_subspan(file, strings.sh_offset, strings.sh_size);
    for (std::size_t position = 0; position + sizeof(Elf64_Sym) <= table.size();
         position += sizeof(Elf64_Sym)) {
      const auto symbol = read_at<Elf64_Sym>(table, position);
      if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF ||
          symbol.st_name >= names.size())
        continue;
      const char* const name = &names[symbol.st_name];
      visit(symbol, std::string_view(name, strnlen(name, names.size() - symbol.st_name)), &table[position]);
    }
  }
}

// Turns the weak stubs of one object file into undefined symbols, and returns their number.
int undefine_stubs(Bytes object, const FunctionNames& runtime) {
  int count = 0;
  for_each_function(object, SHT_SYMTAB,
                    [&](const Elf64_Sym& symbol, std::string_view name, char* table_entry) {
                      if (ELF64_ST_BIND(symbol.st_info) != STB_WEAK || !runtime.contains(name)) return;
                      const Elf64_Sym reference{.st_name = symbol.st_name,
                                                .st_info = symbol.st_info,
                                                .st_other = STV_DEFAULT,
                                                .st_shndx = SHN_UNDEF,
                                                .st_value = 0,
                                                .st_size = 0};
                      std::memcpy(table_entry, &reference, sizeof reference);
                      ++count;
                    });
  return count;
}

int undefine_stubs_of_members(Bytes archive, const FunctionNames& runtime) {
  int count = 0;
  for (std::size_t position = SARMAG; position + sizeof(ar_hdr) <= archive.size();) {
    const auto member = read_at<ar_hdr>(archive, position);
    const std::size_t size =
        std::strtoul(std::string(member.ar_size, sizeof member.ar_size).c_str(), nullptr, 10);
    count += undefine_stubs(checked_subspan(archive, position + sizeof member, size), runtime);
    position += sizeof member + size + size % 2;  // Members start at even offsets.
  }
  return count;
}

}  // namespace

FunctionNames exported_cuda_functions(const std::string& library) {
  FunctionNames names;
  const PrivateMapping file(library);
  for_each_function(file.bytes, SHT_DYNSYM,
                    [&](const Elf64_Sym& /*symbol*/, std::string_view name, char* /*table_entry*/) {
                      if (name.starts_with("cuda")) names.emplace(name);
                    });
  return names;
}

std::optional<std::string> copy_without_weak_stubs(const std::string& input, const FunctionNames& runtime) {
  const PrivateMapping file(input);
  const std::string_view content(file.bytes.data(), file.bytes.size());
  const int count = content.starts_with(ARMAG) ? undefine_stubs_of_members(file.bytes, runtime)
                                               : undefine_stubs(file.bytes, runtime);
  return count > 0 ? std::optional(write_memory_file(content)) : std::nullopt;
}

}  // namespace verbatim::preload::toolchain
