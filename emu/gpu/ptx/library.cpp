#include "emu/gpu/ptx/library.hpp"

#include <cxxabi.h>
#include <fmt/core.h>

#include <algorithm>
#include <boost/uuid/name_generator_sha1.hpp>
#include <boost/uuid/uuid_io.hpp>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <tuple>

namespace verbatim::gpu::ptx {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kRemedy =
    "Call verbatim_add_ptx(target) in CMake; or build with NVCC_APPEND_FLAGS=\"--keep --keep-dir DIR -cudart "
    "shared -lineinfo\" and pass --ptx DIR.";

// A name-based SHA-1 UUID: the one hash that both CMake and Boost offer.
std::string fingerprint(const std::string& text) {
  return to_string(boost::uuids::name_generator_sha1(boost::uuids::ns::url())(text));
}

// The record is the binary's build id, then a line of fingerprint and name for each file.
void check_record(std::istream& record, Cache& cache, const Binary& binary, const fs::path& folder) {
  const auto stale = [&](const std::string& reason) {
    return Error(fmt::format("the PTX in {} is stale: {}. Link {} again.", folder.string(), reason,
                             binary.path.filename().string()));
  };
  std::string build_id;
  std::getline(record, build_id);
  if (build_id != binary.build_id) throw stale("it was kept for another build of the program");
  for (std::string hash, name; record >> hash && std::getline(record >> std::ws, name);) {
    if (fingerprint(cache.get(folder / name).text) != hash)
      throw stale(name + " has changed since the build");
  }
}

bool defines(const Module& module, std::string_view name) {
  const auto variable = module.variables.find(name);
  return module.functions.contains(name) ||
         (variable != module.variables.end() && !variable->second.external);
}

}  // namespace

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

const Module& Cache::get(const fs::path& file) {
  std::unique_ptr<Module>& module = modules_[file];
  if (!module) {
    const std::ifstream stream(file, std::ios::binary);
    if (!stream) throw Error(fmt::format("{} cannot be read. {}", file.string(), kRemedy));
    std::ostringstream text;
    text << stream.rdbuf();
    module = parse(file, std::move(text).str());
  }
  return *module;
}

Library::Library(Cache& cache, const Binary& binary, const std::vector<fs::path>& folders) : binary_(binary) {
  const auto add = [&](const fs::path& folder) {
    for (const fs::path& file : ptx_files(folder)) modules_.push_back(&cache.get(file));
  };
  // The folders that the user names win, so that edited PTX can be tried against an unchanged binary.
  for (const fs::path& folder : folders) add(folder);
  named_ = modules_.size();
  const fs::path beside = binary.path.string() + ".ptx";
  add(beside);
  if (std::ifstream record(beside / "build-record"); record) {
    check_record(record, cache, binary, beside);
    recorded_ = true;
  }
}

const Module& Library::find(std::string_view name, const std::vector<std::string>& companions) const {
  // Most companions; then a folder that the user named; fewest strangers; the nearest target to ours.
  const auto fit = [&](std::size_t index) {
    const Module& module = *modules_[index];
    const auto known =
        std::ranges::count_if(companions, [&](const auto& other) { return defines(module, other); });
    const auto kernels =
        std::ranges::count_if(module.functions, [](const auto& entry) { return entry.second.kernel; });
    return std::tuple(known, index < named_, -kernels, -std::abs(2 * static_cast<long>(module.target) - 181));
  };
  std::vector<std::size_t> found;
  for (std::size_t index = 0; index < modules_.size(); ++index) {
    if (defines(*modules_[index], name)) found.push_back(index);
  }
  if (found.empty()) {
    throw Error(fmt::format("no PTX defines {} of {} ({} PTX files were searched). {}", demangle(name),
                            binary_.path.string(), modules_.size(), kRemedy));
  }
  std::ranges::stable_sort(found, std::greater{}, fit);
  const Module& best = *modules_[found[0]];
  for (const std::size_t index : found) {
    if (fit(index) == fit(found[0]) && modules_[index]->text != best.text) {
      throw Error(
          fmt::format("{} is defined in both {} and {}. Rename one, or keep each program's PTX apart.",
                      demangle(name), best.path, modules_[index]->path));
    }
  }
  return best;
}

const Module* Library::exporter(std::string_view name) const {
  for (const Module* module : modules_) {
    const auto function = module->functions.find(name);
    const auto variable = module->variables.find(name);
    if ((function != module->functions.end() && function->second.visible) ||
        (variable != module->variables.end() && variable->second.visible)) {
      return module;
    }
  }
  return nullptr;
}

std::string Library::staleness(const Module& module) const {
  const auto index = static_cast<std::size_t>(std::ranges::find(modules_, &module) - modules_.begin());
  std::error_code error;
  const auto written = fs::last_write_time(module.path, error);
  if (error || (recorded_ && index >= named_)) return {};
  for (const auto& [number, source] : module.files) {
    if (fs::last_write_time(source, error) > written && !error) {
      return fmt::format("{} is newer than {}, which may be stale. Build the PTX again.", source,
                         module.path);
    }
  }
  return {};
}

std::string demangle(std::string_view name) {
  std::string text(name);
  const std::unique_ptr<char, decltype(&std::free)> plain(
      name.starts_with("_Z") ? abi::__cxa_demangle(text.c_str(), nullptr, nullptr, nullptr) : nullptr,
      &std::free);
  if (!plain) return text;
  text = plain.get();
  if (!text.ends_with(')')) return text;
  int depth = 0;
  for (std::size_t at = text.size(); at-- > 0;) {
    depth += static_cast<int>(text[at] == ')') - static_cast<int>(text[at] == '(');
    if (depth == 0) return text.substr(0, at);
  }
  return text;
}

}  // namespace verbatim::gpu::ptx
