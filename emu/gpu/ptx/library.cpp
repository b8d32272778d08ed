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

namespace verbatim::gpu::ptx {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kMissingPtxRemedy =
    "Build it from clean with `verbatim build -- COMMAND`; or, in CMake, call verbatim_add_ptx(target); "
    "or name its PTX files with --ptx DIR.";

// A fingerprint is a hash of a PTX file's text. It is a name-based SHA-1 UUID, because that is the only hash
// that both CMake and Boost offer.
std::string fingerprint(const std::string& text) {
  return to_string(boost::uuids::name_generator_sha1(boost::uuids::ns::url())(text));
}

// Throws Error unless the PTX in `folder` is what was built together with the binary. The build record is a
// file in that folder, which cmake/VerbatimCollectPtx.cmake writes. The first line is the binary's build id.
// Each later line has the fingerprint and the name of one PTX file in `folder`.
void verify_build_record(std::istream& record, Cache& cache, const Binary& binary, const fs::path& folder) {
  const auto stale_error = [&](const std::string& reason) {
    return Error(fmt::format("the PTX in {} is stale: {}. Link {} again.", folder.string(), reason,
                             binary.path.filename().string()));
  };
  std::string build_id;
  std::getline(record, build_id);
  if (build_id != binary.build_id) throw stale_error("it comes from another build of the program");
  std::string recorded_fingerprint;
  std::string file_name;
  while (record >> recorded_fingerprint && std::getline(record >> std::ws, file_name)) {
    if (fingerprint(cache.load_file(folder / file_name)->read_all_text()) != recorded_fingerprint)
      throw stale_error(file_name + " has changed since the build");
  }
}

// Looks in this one module only. An .extern declaration is not a definition.
std::optional<Definition> find_in_module(const Module& module, std::string_view name) {
  if (const auto function = module.functions.find(name); function != module.functions.end())
    return Definition{.module = &module, .function = &function->second};
  const auto variable = module.variables.find(name);
  if (variable == module.variables.end() || variable->second.linkage == Linkage::kExternal)
    return std::nullopt;
  return Definition{.module = &module, .variable = &variable->second};
}

Linkage linkage_of(const Definition& definition) {
  return definition.function != nullptr ? definition.function->linkage : definition.variable->linkage;
}

// A greater result is preferred. A GPU runs the newest PTX that is not newer than the GPU itself.
long target_preference(const Module& module) {
  constexpr std::uint32_t kVirtualGpuTarget = 90;  // sm_90, as in Profile::compute_capability.
  return module.target_sm <= kVirtualGpuTarget ? long{module.target_sm} : -long{module.target_sm};
}

// Returns the names that the module's instructions and initializers use other than to call them.
std::set<std::string_view> address_taken_names(const Module& module) {
  std::set<std::string_view> names;
  for (const auto& [name, function] : module.functions)
    names.insert(function.referenced_names.begin(), function.referenced_names.end());
  for (const auto& [name, variable] : module.variables) {
    for (const Operand& element : variable.initializer)
      names.insert(element.items.empty() ? element.name : element.items[0].name);
  }
  return names;
}

}  // namespace

Library::Library(Cache& cache, const Binary& binary, const std::vector<fs::path>& user_folders)
    : binary_(binary) {
  const auto add_folder = [&](const fs::path& folder, Origin origin) {
    for (const fs::path& file : list_ptx_files(folder))
      members_.push_back({.module = cache.load_file(file), .origin = origin});
  };
  for (const fs::path& folder : user_folders) add_folder(folder, Origin::kUserFolder);
  for (const EmbeddedModule& embedded : cache.load_embedded(binary.path)) {
    members_.push_back({.module = embedded.module,
                        .origin = Origin::kEmbedded,
                        .registration_address = embedded.registration_address});
  }
  const fs::path folder_beside_binary = binary.path.string() + ".ptx";
  add_folder(folder_beside_binary, Origin::kBesideBinary);
  if (std::ifstream record(folder_beside_binary / "build-record"); record) {
    verify_build_record(record, cache, binary, folder_beside_binary);
    has_build_record_ = true;
  }
  index_names();
}

Library::Library(std::shared_ptr<const Module> module)
    : members_{{.module = std::move(module), .origin = Origin::kEmbedded}} {
  index_names();
}

void Library::index_names() {
  std::ranges::stable_sort(members_, std::greater{}, [](const Member& member) {
    return std::pair(member.origin, target_preference(*member.module));
  });
  for (std::size_t index = 0; index < members_.size(); ++index) {
    const Module& module = *members_[index].module;
    for (const auto& [name, function] : module.functions) defining_members_[name].push_back(index);
    for (const auto& [name, variable] : module.variables) {
      if (variable.linkage != Linkage::kExternal) defining_members_[name].push_back(index);
    }
  }
}

const Library::Member& Library::member_of(const Module& module) const {
  return *std::ranges::find(members_, &module, [](const Member& member) { return member.module.get(); });
}

Library::MatchScore Library::match_score(const Member& member, const Registration& registration) {
  const Module& module = *member.module;
  const auto is_defined = [&](const std::string& name) { return find_in_module(module, name).has_value(); };
  std::ptrdiff_t kernel_count = 0;
  for (const auto& [name, function] : module.functions) {
    if (function.is_kernel) ++kernel_count;
  }
  return {.registered_names_defined = std::ranges::count_if(registration.names, is_defined),
          .origin = member.origin,
          .negated_kernel_count = -kernel_count,
          .target_preference = target_preference(module)};
}

Definition Library::find(std::string_view name, const Registration& registration) const {
  std::vector<const Member*> candidates;
  if (const auto entry = defining_members_.find(name); entry != defining_members_.end()) {
    for (const std::size_t index : entry->second) {
      const Member& member = members_[index];
      if (member.is_linkable() || member.registration_address == registration.address)
        candidates.push_back(&member);
    }
  }
  if (candidates.empty()) {
    throw Error(fmt::format("no PTX defines {} of {} ({} PTX files were searched). {}", demangle(name),
                            binary_.path.string(), members_.size(), kMissingPtxRemedy));
  }
  const auto score = [&](const Member* member) { return match_score(*member, registration); };
  std::ranges::stable_sort(candidates, std::greater{}, score);
  const Module& best = *candidates[0]->module;
  const Definition definition = resolve(best, name).value_or(Definition{});
  for (const Member* other : std::span(candidates).subspan(1)) {
    // Equally good candidates are harmless if the definition is weak, or if they are copies of one module.
    const bool is_ambiguous = linkage_of(definition) != Linkage::kWeak &&
                              score(other) == score(candidates[0]) &&
                              other->module->read_all_text() != best.read_all_text();
    if (is_ambiguous) {
      throw Error(
          fmt::format("{} is defined in both {} and {}. Rename one, or keep each program's PTX apart.",
                      demangle(name), best.path, other->module->path));
    }
  }
  return definition;
}

std::optional<Definition> Library::resolve(const Module& user, std::string_view name) const {
  const std::optional<Definition> own = find_in_module(user, name);
  if (own && (linkage_of(*own) != Linkage::kWeak || !member_of(user).is_linkable())) return own;
  const auto entry = defining_members_.find(name);
  if (entry == defining_members_.end()) return std::nullopt;
  // As in a linker, a visible definition overrides the weak ones. Failing that, every module gets the same
  // weak definition.
  for (const Linkage linkage : {Linkage::kVisible, Linkage::kWeak}) {
    for (const std::size_t index : entry->second) {
      const std::optional<Definition> exported = find_in_module(*members_[index].module, name);
      if (exported && members_[index].is_linkable() && linkage_of(*exported) == linkage) return exported;
    }
  }
  return std::nullopt;
}

const std::vector<Definition>& Library::address_taken_functions(const Module& caller) const {
  const bool is_caller_linkable = member_of(caller).is_linkable();
  auto [entry, is_new] = address_taken_cache_.try_emplace(is_caller_linkable ? nullptr : &caller);
  std::vector<Definition>& functions = entry->second;
  if (!is_new) return functions;
  for (const Member& member : members_) {
    const Module& module = *member.module;
    const bool is_reachable = &module == &caller || (is_caller_linkable && member.is_linkable());
    if (!is_reachable) continue;
    for (const std::string_view name : address_taken_names(module)) {
      const std::optional<Definition> callee = resolve(module, name);
      if (callee && callee->function != nullptr && !callee->function->is_kernel) functions.push_back(*callee);
    }
  }
  return functions;
}

std::string Library::staleness_warning(const Module& module) const {
  const Origin origin = member_of(module).origin;
  const bool is_known_fresh =
      origin == Origin::kEmbedded || (has_build_record_ && origin == Origin::kBesideBinary);
  std::error_code error;
  const auto ptx_write_time = fs::last_write_time(module.path, error);
  if (error || is_known_fresh) return {};
  for (const auto& [number, source_file] : module.source_files) {
    if (fs::last_write_time(source_file, error) > ptx_write_time && !error) {
      return fmt::format("{} is newer than {}, which may be stale. Build the PTX again.", source_file,
                         module.path);
    }
  }
  return {};
}

std::string demangle(std::string_view name) {
  std::string text(name);
  if (!name.starts_with("_Z")) return text;
  const std::unique_ptr<char, decltype(&std::free)> demangled(
      abi::__cxa_demangle(text.c_str(), nullptr, nullptr, nullptr), &std::free);
  if (!demangled) return text;
  text = demangled.get();
  if (!text.ends_with(')')) return text;
  // The parameter list begins at the parenthesis that matches the last one.
  int depth = 0;
  for (std::size_t index = text.size(); index-- > 0;) {
    if (text[index] == ')') ++depth;
    if (text[index] == '(') --depth;
    if (depth == 0) return text.substr(0, index);
  }
  return text;
}

}  // namespace verbatim::gpu::ptx
