#include "emu/gpu/ptx/library.hpp"

#include <cxxabi.h>
#include <fmt/core.h>

#include <algorithm>
#include <boost/uuid/name_generator_sha1.hpp>
#include <boost/uuid/uuid_io.hpp>
#include <cstdlib>
#include <fstream>
#include <set>
#include <span>
#include <tuple>

namespace verbatim::gpu::ptx {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kRemedy =
    "Build it from clean with `verbatim build -- COMMAND`; or, in CMake, call verbatim_add_ptx(target); or "
    "name "
    "its PTX files with --ptx DIR.";

std::string text_of(const Module& module) { return module.read(0, module.size); }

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
    if (fingerprint(text_of(*cache.file(folder / name))) != hash)
      throw stale(name + " has changed since the build");
  }
}

std::optional<Definition> own_definition(const Module& module, std::string_view name) {
  if (const auto function = module.functions.find(name); function != module.functions.end())
    return Definition{&module, nullptr, &function->second};
  const auto variable = module.variables.find(name);
  if (variable == module.variables.end() || variable->second.linkage == Linkage::kExternal)
    return std::nullopt;
  return Definition{&module, &variable->second, nullptr};
}

Linkage linkage_of(const Definition& definition) {
  return definition.function != nullptr ? definition.function->linkage : definition.variable->linkage;
}

// A GPU runs the newest PTX that is not newer than itself.
long nearness(const Module& module) {
  return module.target <= 90 ? long{module.target} : -long{module.target};
}

}  // namespace

Library::Library(Cache& cache, const Binary& binary, const std::vector<fs::path>& folders) : binary_(binary) {
  const auto add = [&](const fs::path& folder, Origin origin) {
    for (const fs::path& file : ptx_files(folder)) members_.push_back({cache.file(file), origin});
  };
  for (const fs::path& folder : folders) add(folder, Origin::kNamed);
  for (const Embedded& each : cache.embedded_in(binary.path))
    members_.push_back({each.module, Origin::kEmbedded, each.registration});
  const fs::path beside = binary.path.string() + ".ptx";
  add(beside, Origin::kBeside);
  if (std::ifstream record(beside / "build-record"); record) {
    check_record(record, cache, binary, beside);
    recorded_ = true;
  }
  index();
}

Library::Library(std::shared_ptr<const Module> module) : members_{{std::move(module), Origin::kEmbedded}} {
  index();
}

void Library::index() {
  std::ranges::stable_sort(members_, std::greater{},
                           [](const Member& each) { return std::pair(each.origin, nearness(*each.module)); });
  for (std::size_t at = 0; at < members_.size(); ++at) {
    for (const auto& [name, function] : members_[at].module->functions) definers_[name].push_back(at);
    for (const auto& [name, variable] : members_[at].module->variables) {
      if (variable.linkage != Linkage::kExternal) definers_[name].push_back(at);
    }
  }
}

const Library::Member& Library::member_of(const Module& module) const {
  return *std::ranges::find(members_, &module, [](const Member& each) { return each.module.get(); });
}

Definition Library::find(std::string_view name, const Registration& registration) const {
  std::vector<std::size_t> found;
  if (const auto entry = definers_.find(name); entry != definers_.end()) found = entry->second;
  std::erase_if(found, [&](std::size_t at) {
    return members_[at].registration != 0 && members_[at].registration != registration.address;
  });
  if (found.empty()) {
    throw Error(fmt::format("no PTX defines {} of {} ({} PTX files were searched). {}", demangle(name),
                            binary_.path.string(), members_.size(), kRemedy));
  }
  // Most of the names that were registered with it; then its origin; fewest other kernels; its target.
  const auto fit = [&](std::size_t at) {
    const Member& member = members_[at];
    const auto known = std::ranges::count_if(registration.names, [&](const std::string& other) {
      return own_definition(*member.module, other).has_value();
    });
    const auto kernels = std::ranges::count_if(member.module->functions,
                                               [](const auto& entry) { return entry.second.kernel; });
    return std::tuple(known, member.origin, -kernels, nearness(*member.module));
  };
  std::ranges::stable_sort(found, std::greater{}, fit);
  const Module& best = *members_[found[0]].module;
  const Definition definition = resolve(best, name).value_or(Definition{});
  for (const std::size_t at : std::span(found).subspan(1)) {
    const Module& other = *members_[at].module;
    if (linkage_of(definition) != Linkage::kWeak && fit(at) == fit(found[0]) &&
        text_of(other) != text_of(best)) {
      throw Error(
          fmt::format("{} is defined in both {} and {}. Rename one, or keep each program's PTX apart.",
                      demangle(name), best.path, other.path));
    }
  }
  return definition;
}

std::optional<Definition> Library::resolve(const Module& from, std::string_view name) const {
  const std::optional<Definition> own = own_definition(from, name);
  if (own && (linkage_of(*own) != Linkage::kWeak || member_of(from).registration != 0)) return own;
  const auto entry = definers_.find(name);
  if (entry == definers_.end()) return std::nullopt;
  // All modules use one of the weak definitions, and only if there is no other.
  for (const Linkage wanted : {Linkage::kVisible, Linkage::kWeak}) {
    for (const std::size_t at : entry->second) {
      const std::optional<Definition> other = own_definition(*members_[at].module, name);
      if (other && members_[at].registration == 0 && linkage_of(*other) == wanted) return other;
    }
  }
  return std::nullopt;
}

const std::vector<Definition>& Library::address_taken_functions(const Module& from) const {
  const bool links = member_of(from).registration == 0;
  auto [entry, is_new] = address_taken_.try_emplace(links ? nullptr : &from);
  std::vector<Definition>& functions = entry->second;
  if (!is_new) return functions;
  for (const Member& member : members_) {
    const Module& module = *member.module;
    if (&module != &from && (!links || member.registration != 0)) continue;
    std::set<std::string_view> names;
    for (const auto& [name, function] : module.functions)
      names.insert(function.operands.begin(), function.operands.end());
    for (const auto& [name, variable] : module.variables) {
      for (const Operand& value : variable.initializer)
        names.insert(value.items.empty() ? value.name : value.items[0].name);
    }
    for (const std::string_view name : names) {
      const std::optional<Definition> target = resolve(module, name);
      if (target && target->function != nullptr && !target->function->kernel) functions.push_back(*target);
    }
  }
  return functions;
}

std::string Library::staleness(const Module& module) const {
  const Origin origin = member_of(module).origin;
  std::error_code error;
  const auto written = fs::last_write_time(module.path, error);
  if (error || origin == Origin::kEmbedded || (recorded_ && origin == Origin::kBeside)) return {};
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
