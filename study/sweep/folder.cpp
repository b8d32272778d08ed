// A "point" is one run of the sweep. A "worker" is one of the sweep's processes, of which mpirun or srun may
// start several. Workers coordinate by locking single bytes of one file in the output folder.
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

// The lock file stays empty, since fcntl can lock bytes past the end of a file. Its offsets form three
// regions. In the first, a worker locks a point's byte while it runs that point. In the second, all workers
// of a sweep hold a shared lock on that sweep's byte. The third is a single byte that guards the manifest. A
// point's or a sweep's byte is chosen by a hash, so the regions are large enough to make collisions unlikely.
constexpr std::uint64_t kLockRegionBytes = std::uint64_t{1} << 40;
constexpr std::uint64_t kFirstSweepByte = kLockRegionBytes;
constexpr std::uint64_t kManifestByte = 2 * kLockRegionBytes;

constexpr std::array kReportNames{"results.csv", "report.html"};
// The manifest records which sweep the folder belongs to, and the hashes of that sweep's inputs.
constexpr const char* kManifestName = "runs/.sweep";
constexpr const char* kLockFileName = "runs/.locks";

std::uint64_t lock_byte_of(const SweepPoint& point) { return fingerprint(point.name) % kLockRegionBytes; }

// Processes may share a folder only if they would write the same files, so this hashes everything that
// determines those files. With several workers the environment is left out, because a launcher gives each
// worker different variables.
std::uint64_t lock_byte_of(const Sweep& sweep, const SweepWorker& worker) {
  std::uint64_t hash =
      fingerprint(sweep.ranking_metric.column, worker.worker_count > 1 ? 0 : sweep.environment_hash);
  for (const SweepPoint& point : sweep.points) hash = fingerprint(point.name, hash + point.inputs_hash);
  return kFirstSweepByte + hash % kLockRegionBytes;
}

// Matches the names that run_name() in grid.cpp makes.
bool is_run_file(const fs::path& file) {
  static const std::regex pattern(R"((.*-)?[0-9a-f]{10}-seed[0-9]+\.(done|json|html|log))");
  return std::regex_match(file.filename().string(), pattern);
}

void check_inputs_are_safe(const Sweep& sweep, const std::vector<fs::path>& inputs) {
  OutputGuard guard;
  for (const fs::path& input : inputs) {
    guard.add_input(input);
    std::error_code ignored;
    const fs::path file = canonical(input, ignored);
    if (is_run_file(file) && equivalent(file.parent_path(), sweep.folder / "runs", ignored)) {
      throw InputError(
          "--out", fmt::format("{} is an input of this sweep, but it is among the run files that the sweep "
                               "may replace. Choose another folder",
                               input.string()));
    }
  }
  for (const char* name : {kReportNames[0], kReportNames[1], kManifestName, kLockFileName})
    guard.add_output(sweep.folder / name, "--out");
}

// A sweep is identified by its scenario's path and the keys of its axes. So it is still the same sweep after
// the scenario is edited, or after values are added to an axis.
std::string identity_of(const Sweep& sweep) {
  std::multiset<std::string> keys;
  for (const Axis& axis : sweep.axes) keys.insert(axis.key);
  std::error_code has_no_path;  // as when the scenario is read from a pipe
  const fs::path scenario =
      fs::canonical(sweep.title, has_no_path).lexically_relative(canonical(sweep.folder));
  return fmt::format("{} over {}", has_no_path ? sweep.title : scenario.string(),
                     keys.empty() ? "seeds" : fmt::format("{}", fmt::join(keys, " and ")));
}

// Removes the reports, and the files of runs that are not points of this sweep.
void remove_stale_files(const Sweep& sweep) {
  std::set<std::string> point_names;
  for (const SweepPoint& point : sweep.points) point_names.insert(point.name);
  for (const char* name : kReportNames) {
    if (is_regular_file(symlink_status(sweep.folder / name))) remove(sweep.folder / name);
  }
  for (const fs::directory_entry& entry : fs::directory_iterator(sweep.folder / "runs")) {
    if (is_run_file(entry.path()) && !point_names.contains(entry.path().stem())) remove(entry.path());
  }
}

bool has_finished_runs(const fs::path& folder) {
  const fs::directory_iterator runs(folder / "runs");
  return std::any_of(begin(runs), end(runs),
                     [](const auto& entry) { return entry.path().extension() == ".done"; });
}

// Invalid UTF-8, which a path may hold, is replaced.
std::string manifest_text(const nlohmann::json& manifest) {
  return manifest.dump(/*indent=*/-1, ' ', /*ensure_ascii=*/false, nlohmann::json::error_handler_t::replace);
}

// Throws InputError if the folder holds the runs of another sweep. Otherwise writes the manifest, after
// removing stale files if the inputs have changed. In the manifest, `basis` is the hash of the scenario's
// text and the flags, and `tables` has the hash of each data file.
void update_manifest(const Sweep& sweep) {
  using nlohmann::json;
  const fs::path file = sweep.folder / kManifestName;
  // Going through the text makes the new manifest comparable with one that was read from the file.
  json current = json::parse(manifest_text({{"sweep", identity_of(sweep)},
                                            {"basis", sweep.shared_inputs_hash},
                                            {"tables", sweep.data_file_hashes}}));
  json stored =
      json::parse(exists(file) ? read_bytes(file, "--out") : "", /*cb=*/nullptr, /*allow_exceptions=*/false);
  // Other values of an axis can refer to other data files. A file that only one manifest lists is not a
  // change, so each manifest gets the entries that it lacks.
  if (stored.contains("tables") && stored["tables"].is_object() && stored["basis"] == current["basis"]) {
    for (const auto& [name, hash] : stored["tables"].items()) current["tables"].emplace(name, hash);
    for (const auto& [name, hash] : current["tables"].items()) stored["tables"].emplace(name, hash);
  }
  if (stored.contains("sweep")) {
    if (stored["sweep"] != current["sweep"] && has_finished_runs(sweep.folder)) {
      throw InputError("--out",
                       fmt::format("{} holds another sweep, of {}. Choose another folder, or delete this one",
                                   sweep.folder.string(), stored["sweep"].dump()));
    }
    if (stored != current) remove_stale_files(sweep);
  }
  write_file(file, manifest_text(current) + "\n");
}

}  // namespace

SweepFolder::SweepFolder(const Sweep& sweep, const SweepWorker& worker, const std::vector<fs::path>& inputs) {
  check_inputs_are_safe(sweep, inputs);
  lock_file_ = FileDescriptor(
      throw_if_failed(open((sweep.folder / kLockFileName).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666),
                      "open the sweep's lock file"));
  set_lock(kManifestByte, F_WRLCK, F_SETLKW);
  const std::uint64_t own_byte = lock_byte_of(sweep, worker);
  // A lock on any other byte of the second region belongs to a different sweep.
  if (is_locked(kFirstSweepByte, own_byte) || is_locked(own_byte + 1, kManifestByte)) {
    throw InputError(
        "--out", fmt::format("another sweep is running in {}. Choose another folder, or wait until it ends",
                             sweep.folder.string()));
  }
  set_lock(own_byte, F_RDLCK, F_SETLK);
  update_manifest(sweep);
  set_lock(kManifestByte, F_UNLCK, F_SETLK);
}

// On a file system without locks this always returns true, so each worker runs whatever is not done yet.
bool SweepFolder::set_lock(std::uint64_t byte, short type, int command) const {
  struct flock range {};
  range.l_type = type;
  range.l_start = static_cast<off_t>(byte);
  range.l_len = 1;
  return fcntl(lock_file_.get(), command, &range) == 0 || (errno != EAGAIN && errno != EACCES);
}

bool SweepFolder::is_locked(std::uint64_t begin, std::uint64_t end) const {
  if (begin == end) return false;  // to fcntl, a length of 0 would mean the rest of the file
  struct flock range {};
  range.l_type = F_WRLCK;
  range.l_start = static_cast<off_t>(begin);
  range.l_len = static_cast<off_t>(end - begin);
  return fcntl(lock_file_.get(), F_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

bool SweepFolder::try_claim(const SweepPoint& point) const {
  return set_lock(lock_byte_of(point), F_WRLCK, F_SETLK);
}

void SweepFolder::release(const SweepPoint& point) const { set_lock(lock_byte_of(point), F_UNLCK, F_SETLK); }

}  // namespace verbatim::study
