#include "emu/gpu/ptx/cache.hpp"

#include <elf.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <climits>
#include <cstring>

#include "emu/protocol/embedded_ptx.hpp"
#include "emu/sim/file_descriptor.hpp"

namespace verbatim::gpu::ptx {
namespace {

namespace fs = std::filesystem;

// A file that stays open for as long as its modules exist, because function bodies are read on demand.
class OpenFile {
 public:
  // O_NONBLOCK keeps the call from waiting for a writer if the path names a FIFO.
  explicit OpenFile(const fs::path& path)
      : path_(path), file_descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (file_descriptor_.get() < 0)
      throw Error(fmt::format("{} cannot be read: {}.", path_, std::strerror(errno)));
    version_ = current_version();
  }

  const std::string& path() const { return path_; }
  // Identifies the file and its contents at the time when it was opened.
  const std::string& version() const { return version_; }
  std::uint64_t size() const { return static_cast<std::uint64_t>(status().st_size); }

  std::string read(std::uint64_t offset, std::uint64_t count) const {
    const bool is_in_range = offset <= size() && count <= size() - offset;
    std::string text(is_in_range ? count : 0, '\0');
    const ssize_t bytes_read =
        pread(file_descriptor_.get(), text.data(), text.size(), static_cast<off_t>(offset));
    if (current_version() != version_)
      throw Error(fmt::format("{} has changed while its program was running. Run it again.", path_));
    if (!is_in_range || bytes_read != std::ssize(text))
      throw Error(fmt::format("{} is truncated. Build it again.", path_));
    return text;
  }

  template <class T>
  T read_struct(std::uint64_t offset) const {
    T value{};
    std::memcpy(&value, read(offset, sizeof value).data(), sizeof value);
    return value;
  }

 private:
  struct stat status() const {
    struct stat status {};
    fstat(file_descriptor_.get(), &status);
    return status;
  }

  std::string current_version() const {
    const struct stat current = status();
    return fmt::format("{} {} {} {}.{}", path_, current.st_ino, current.st_size, current.st_mtim.tv_sec,
                       current.st_mtim.tv_nsec);
  }

  std::string path_;
  FileDescriptor file_descriptor_;
  std::string version_;
};

// Parses the `size` bytes of PTX that begin at offset `start` of the file.
std::shared_ptr<const Module> parse_file_range(const std::string& name, const std::shared_ptr<OpenFile>& file,
                                               std::uint64_t start, std::uint64_t size) {
  const auto read_text = [file, start](std::uint64_t offset, std::uint64_t count) {
    return file->read(start + offset, count);
  };
  return parse_module(name, read_text, size);
}

// Returns a header of size 0 if the file has no section of that name.
Elf64_Shdr find_elf_section(const OpenFile& file, std::string_view name) {
  const auto elf_header = file.read_struct<Elf64_Ehdr>(0);
  if (elf_header.e_shnum == 0) return {};
  const auto read_section_header = [&](std::uint64_t index) {
    return file.read_struct<Elf64_Shdr>(elf_header.e_shoff + index * sizeof(Elf64_Shdr));
  };
  const Elf64_Shdr name_table = read_section_header(elf_header.e_shstrndx);
  const std::string names = file.read(name_table.sh_offset, name_table.sh_size);
  for (unsigned index = 0; index < elf_header.e_shnum; ++index) {
    const Elf64_Shdr section = read_section_header(index);
    if (section.sh_name < names.size() && name == names.c_str() + section.sh_name) return section;
  }
  return {};
}

// The section is a series of records. Each has a PtxRecord, a NUL-terminated source path, and the PTX text.
std::vector<EmbeddedModule> read_embedded_modules(const std::shared_ptr<OpenFile>& file) {
  const Elf64_Shdr section = find_elf_section(*file, protocol::kPtxSection);
  std::vector<EmbeddedModule> modules;
  std::uint64_t offset = section.sh_offset;
  while (offset - section.sh_offset < section.sh_size) {
    const auto record = file->read_struct<protocol::PtxRecord>(offset);
    offset += sizeof record;
    const std::string prefix = file->read(offset, std::min<std::uint64_t>(record.size, PATH_MAX));
    const std::size_t path_length = prefix.find('\0');
    if (!std::ranges::equal(record.magic, protocol::kPtxMagic) || path_length == std::string::npos) {
      throw Error(fmt::format(
          "the PTX in {} is damaged, or was written by a newer version of Verbatim. Build it again.",
          file->path()));
    }
    const fs::path source_path = prefix.substr(0, path_length);
    const std::string name = fmt::format("{}({}.ptx)", file->path(), source_path.stem().string());
    const std::uint64_t path_bytes = path_length + 1;
    modules.push_back({.module = parse_file_range(name, file, offset + path_bytes, record.size - path_bytes),
                       .registration_address = record.registration});
    offset += record.size;
  }
  return modules;
}

}  // namespace

std::shared_ptr<const Module> Cache::load_file(const fs::path& path) {
  const auto open_file = std::make_shared<OpenFile>(path);
  std::shared_ptr<const Module>& module = modules_by_file_[open_file->version()];
  if (!module) module = parse_file_range(path, open_file, /*start=*/0, open_file->size());
  return module;
}

const std::vector<EmbeddedModule>& Cache::load_embedded(const fs::path& binary) {
  // A program can be executable without being readable.
  static const std::vector<EmbeddedModule> no_modules;
  if (access(binary.c_str(), R_OK) != 0) return no_modules;
  const auto open_file = std::make_shared<OpenFile>(binary);
  const auto cached = modules_by_binary_.find(open_file->version());
  if (cached != modules_by_binary_.end()) return cached->second;
  return modules_by_binary_.emplace(open_file->version(), read_embedded_modules(open_file)).first->second;
}

std::shared_ptr<const Module> Cache::load_text(const std::string& name, std::string ptx_text) {
  std::erase_if(modules_by_text_hash_, [](const auto& entry) { return entry.second.expired(); });
  const std::size_t hash = std::hash<std::string>{}(ptx_text);
  for (auto [entry, end] = modules_by_text_hash_.equal_range(hash); entry != end; ++entry) {
    std::shared_ptr<const Module> cached = entry->second.lock();
    if (cached->path == name && cached->read_all_text() == ptx_text) return cached;
  }
  std::shared_ptr<const Module> module = parse_module(name, std::move(ptx_text));
  // NVIDIA's driver compiles the entire module when it is loaded, so a syntax error must be reported now.
  for (const auto& [function_name, function] : module->functions) parse_body(*module, function);
  modules_by_text_hash_.emplace(hash, module);
  return module;
}

std::vector<fs::path> list_ptx_files(const fs::path& path) {
  std::error_code error;
  if (fs::is_regular_file(path, error)) return {path};
  std::vector<fs::path> files;
  for (fs::recursive_directory_iterator entry(path, error), end; !error && entry != end;
       entry.increment(error)) {
    if (entry->path().extension() == ".ptx" && entry->is_regular_file(error)) files.push_back(entry->path());
  }
  std::ranges::sort(files);
  return files;
}

}  // namespace verbatim::gpu::ptx
