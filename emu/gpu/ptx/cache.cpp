#include "emu/gpu/ptx/cache.hpp"

#include <elf.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <climits>
#include <cstring>

#include "emu/protocol/embedded_ptx.hpp"
#include "emu/sim/descriptor.hpp"

namespace verbatim::gpu::ptx {
namespace {

namespace fs = std::filesystem;

// It stays open, since bodies are read as they are needed.
class OpenFile {
 public:
  explicit OpenFile(const fs::path& path)
      : path_(path), descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (descriptor_.get() < 0)
      throw Error(fmt::format("{} cannot be read: {}.", path_, std::strerror(errno)));
    version_ = current_version();
  }

  const std::string& path() const { return path_; }
  const std::string& version() const { return version_; }
  std::uint64_t size() const { return static_cast<std::uint64_t>(status().st_size); }

  std::string read(std::uint64_t offset, std::uint64_t count) const {
    const bool inside = offset <= size() && count <= size() - offset;
    std::string text(inside ? count : 0, '\0');
    const ssize_t got = pread(descriptor_.get(), text.data(), text.size(), static_cast<off_t>(offset));
    if (current_version() != version_)
      throw Error(fmt::format("{} has changed while its program was running. Run it again.", path_));
    if (!inside || got != std::ssize(text))
      throw Error(fmt::format("{} is cut short. Build it again.", path_));
    return text;
  }
  template <class T>
  T read(std::uint64_t offset) const {
    T value{};
    std::memcpy(&value, read(offset, sizeof value).data(), sizeof value);
    return value;
  }

 private:
  struct stat status() const {
    struct stat status {};
    fstat(descriptor_.get(), &status);
    return status;
  }
  std::string current_version() const {
    const struct stat now = status();
    return fmt::format("{} {} {} {}.{}", path_, now.st_ino, now.st_size, now.st_mtim.tv_sec,
                       now.st_mtim.tv_nsec);
  }

  std::string path_;
  Descriptor descriptor_;
  std::string version_;
};

std::shared_ptr<const Module> parse_part(const std::string& name, const std::shared_ptr<OpenFile>& file,
                                         std::uint64_t start, std::uint64_t size) {
  return parse(
      name,
      [file, start](std::uint64_t offset, std::uint64_t count) { return file->read(start + offset, count); },
      size);
}

// Of size 0 if there is none.
Elf64_Shdr find_section(const OpenFile& file, std::string_view name) {
  const auto header = file.read<Elf64_Ehdr>(0);
  const auto section = [&](std::uint64_t index) {
    return file.read<Elf64_Shdr>(header.e_shoff + index * sizeof(Elf64_Shdr));
  };
  if (header.e_shnum == 0) return {};
  const std::string names =
      file.read(section(header.e_shstrndx).sh_offset, section(header.e_shstrndx).sh_size);
  for (unsigned index = 0; index < header.e_shnum; ++index) {
    const Elf64_Shdr each = section(index);
    if (each.sh_name < names.size() && name == names.c_str() + each.sh_name) return each;
  }
  return {};
}

std::vector<Embedded> read_records(const std::shared_ptr<OpenFile>& file) {
  const Elf64_Shdr section = find_section(*file, protocol::kPtxSection);
  std::vector<Embedded> modules;
  for (std::uint64_t at = section.sh_offset; at - section.sh_offset < section.sh_size;) {
    const auto record = file->read<protocol::PtxRecord>(at);
    at += sizeof record;
    const std::string start = file->read(at, std::min<std::uint64_t>(record.size, PATH_MAX));
    const std::size_t zero = start.find('\0');
    if (!std::ranges::equal(record.magic, protocol::kPtxMagic) || zero == std::string::npos) {
      throw Error(fmt::format("the PTX in {} is damaged, or was kept by a later Verbatim. Build it again.",
                              file->path()));
    }
    const std::string name = fmt::format("{}({}.ptx)", file->path(), fs::path(start.c_str()).stem().string());
    modules.push_back({parse_part(name, file, at + zero + 1, record.size - zero - 1), record.registration});
    at += record.size;
  }
  return modules;
}

}  // namespace

std::shared_ptr<const Module> Cache::file(const fs::path& path) {
  const auto file = std::make_shared<OpenFile>(path);
  std::shared_ptr<const Module>& module = files_[file->version()];
  if (!module) module = parse_part(path, file, 0, file->size());
  return module;
}

const std::vector<Embedded>& Cache::embedded_in(const fs::path& binary) {
  // A program need not be readable in order to run.
  static const std::vector<Embedded> none;
  if (access(binary.c_str(), R_OK) != 0) return none;
  const auto file = std::make_shared<OpenFile>(binary);
  const auto known = binaries_.find(file->version());
  return known != binaries_.end() ? known->second : binaries_[file->version()] = read_records(file);
}

std::shared_ptr<const Module> Cache::text(const std::string& name, std::string text) {
  std::erase_if(texts_, [](const auto& entry) { return entry.second.expired(); });
  const std::size_t hash = std::hash<std::string>{}(text);
  for (auto [entry, end] = texts_.equal_range(hash); entry != end; ++entry) {
    std::shared_ptr<const Module> module = entry->second.lock();
    if (module->path == name && module->read(0, module->size) == text) return module;
  }
  std::shared_ptr<const Module> module = parse(name, std::move(text));
  // The driver compiles all of it at once, and so reports any mistake now.
  for (const auto& [unused, function] : module->functions) parse_body(*module, function);
  texts_.emplace(hash, module);
  return module;
}

std::vector<fs::path> ptx_files(const fs::path& place) {
  std::error_code error;
  if (fs::is_regular_file(place, error)) return {place};
  std::vector<fs::path> files;
  for (fs::recursive_directory_iterator entry(place, error), end; !error && entry != end;
       entry.increment(error)) {
    if (entry->path().extension() == ".ptx" && entry->is_regular_file(error)) files.push_back(entry->path());
  }
  std::ranges::sort(files);
  return files;
}

}  // namespace verbatim::gpu::ptx
