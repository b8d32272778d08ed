#include "study/sweep/folder.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <regex>
#include <set>

#include "study/output/output_file.hpp"

namespace verbatim::study {
namespace {

namespace fs = std::filesystem;

// The lock file has three parts: a byte for each point, one for each sweep at work, and one for the manifest.
constexpr std::uint64_t kPartBytes = std::uint64_t{1} << 40;
constexpr std::uint64_t kSweepBytes = kPartBytes;
constexpr std::uint64_t kManifestByte = 2 * kPartBytes;
constexpr std::array kSummaries{"results.csv", "report.html"};
constexpr const char* kManifestName = "runs/.sweep";
constexpr const char* kLocksName = "runs/.locks";

std::uint64_t byte_of(const Point& point) { return fingerprint(point.name) % kPartBytes; }

// Processes may work side by side only if they would write the same files. Those of a crew differ in their
// variables.
std::uint64_t byte_of(const Sweep& sweep, const Crew& crew) {
  std::uint64_t mark = fingerprint(sweep.criterion.column, crew.size > 1 ? 0 : sweep.environment);
  for (const Point& point : sweep.points) mark = fingerprint(point.name, mark + point.inputs);
  return kSweepBytes + mark % kPartBytes;
}

bool is_run_file(const fs::path& file) {
  static const std::regex name(R"((.*-)?[0-9a-f]{10}-seed[0-9]+\.(done|json|html|log))");
  return std::regex_match(file.filename().string(), name);
}

void check_outputs(const Sweep& sweep, const std::vector<fs::path>& inputs) {
  OutputGuard guard;
  for (const fs::path& input : inputs) {
    guard.add_input(input);
    std::error_code unknown;
    if (const fs::path file = canonical(input, unknown);
        is_run_file(file) && equivalent(file.parent_path(), sweep.folder / "runs", unknown))
      throw InputError(
          "--out", fmt::format("{} is an input of this sweep, and lies among its runs. Choose another folder",
                               input.string()));
  }
  for (const char* name : {kSummaries[0], kSummaries[1], kManifestName, kLocksName})
    guard.add_output(sweep.folder / name, "--out");
}

// A sweep stays the same one while its scenario is edited, or values are added to its axes.
std::string identity_of(const Sweep& sweep) {
  std::multiset<std::string> keys;
  for (const Axis& axis : sweep.axes) keys.insert(axis.key);
  std::error_code unnamed;  // as a pipe is
  const fs::path scenario = fs::canonical(sweep.title, unnamed).lexically_relative(canonical(sweep.folder));
  return fmt::format("{} over {}", unnamed ? sweep.title : scenario.string(),
                     keys.empty() ? "seeds" : fmt::format("{}", fmt::join(keys, " and ")));
}

void remove_other_runs(const Sweep& sweep) {
  std::set<std::string> names;
  for (const Point& point : sweep.points) names.insert(point.name);
  for (const char* name : kSummaries) {
    if (is_regular_file(symlink_status(sweep.folder / name))) remove(sweep.folder / name);
  }
  for (const fs::directory_entry& entry : fs::directory_iterator(sweep.folder / "runs")) {
    if (is_run_file(entry.path()) && !names.contains(entry.path().stem())) remove(entry.path());
  }
}

void take_over(const Sweep& sweep) {
  const fs::path file = sweep.folder / kManifestName;
  const auto dump = [](const nlohmann::json& json) {
    return json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  };
  nlohmann::json own = nlohmann::json::parse(
      dump({{"sweep", identity_of(sweep)}, {"basis", sweep.basis}, {"tables", sweep.tables}}));
  nlohmann::json found = nlohmann::json::parse(exists(file) ? read_bytes(file, "--out") : "", nullptr, false);
  // Earlier runs may have had more tables, or fewer.
  if (found.contains("tables") && found["tables"].is_object() && found["basis"] == own["basis"]) {
    for (const auto& [name, mark] : found["tables"].items()) own["tables"].emplace(name, mark);
    for (const auto& [name, mark] : own["tables"].items()) found["tables"].emplace(name, mark);
  }
  if (found.contains("sweep") && found["sweep"] != own["sweep"]) {
    const fs::directory_iterator runs(sweep.folder / "runs");
    if (std::any_of(begin(runs), end(runs),
                    [](const auto& entry) { return entry.path().extension() == ".done"; }))
      throw InputError("--out",
                       fmt::format("{} holds another sweep, of {}. Choose another folder, or delete this one",
                                   sweep.folder.string(), found["sweep"].dump()));
  }
  if (found.contains("sweep") && found != own) remove_other_runs(sweep);
  write_file(file, dump(own) + "\n");
}

}  // namespace

SweepFolder::SweepFolder(const Sweep& sweep, const Crew& crew, const std::vector<fs::path>& inputs) {
  check_outputs(sweep, inputs);
  locks_ = Descriptor(checked(open((sweep.folder / kLocksName).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666),
                              "open the sweep's lock file"));
  lock(kManifestByte, F_WRLCK, F_SETLKW);
  const std::uint64_t own = byte_of(sweep, crew);
  if (is_locked(kSweepBytes, own - kSweepBytes) || is_locked(own + 1, kManifestByte - own - 1))
    throw InputError("--out",
                     fmt::format("another sweep is at work in {}. Choose another folder, or let it end",
                                 sweep.folder.string()));
  lock(own, F_RDLCK, F_SETLK);
  take_over(sweep);
  lock(kManifestByte, F_UNLCK, F_SETLK);
}

// A file system without locks leaves each rank to run what it finds undone.
bool SweepFolder::lock(std::uint64_t byte, short type, int command) const {
  struct flock range {};
  range.l_type = type;
  range.l_start = static_cast<off_t>(byte);
  range.l_len = 1;
  return fcntl(locks_.get(), command, &range) == 0 || (errno != EAGAIN && errno != EACCES);
}

bool SweepFolder::is_locked(std::uint64_t first, std::uint64_t count) const {
  struct flock range {};
  range.l_type = F_WRLCK;
  range.l_start = static_cast<off_t>(first);
  range.l_len = static_cast<off_t>(count);
  return count > 0 && fcntl(locks_.get(), F_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

bool SweepFolder::claim(const Point& point) const { return lock(byte_of(point), F_WRLCK, F_SETLK); }
void SweepFolder::release(const Point& point) const { lock(byte_of(point), F_UNLCK, F_SETLK); }

}  // namespace verbatim::study
