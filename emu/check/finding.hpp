// A finding reports something wrong in a run, and a rule names the kind of thing. docs/rules.md describes
// each rule to users.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "emu/sim/units.hpp"

namespace verbatim::check {

enum class Severity : std::uint8_t { kOff, kWarning, kError };

struct Rule {
  std::string_view name;
  Severity severity;  // the default, which a scenario can override
};

namespace rule {
inline constexpr Rule kHang{"hang", Severity::kError};
inline constexpr Rule kTimeout{"timeout", Severity::kError};
inline constexpr Rule kRankFailed{"rank-failed", Severity::kError};
inline constexpr Rule kWrongData{"wrong-data", Severity::kError};
inline constexpr Rule kGpuFault{"gpu-fault", Severity::kError};
inline constexpr Rule kCqOverrun{"cq-overrun", Severity::kError};
// A program may cause an error completion on purpose. If a flow of one of Verbatim's built-in workloads gets
// one, the run fails anyway, because that flow does not complete.
inline constexpr Rule kErrorCompletion{"error-completion", Severity::kWarning};
inline constexpr Rule kUnfencedWqe{"unfenced-wqe", Severity::kError};
// NVIDIA's own libraries fence at GPU scope, so users must turn this stricter rule on themselves.
inline constexpr Rule kGpuScopeFence{"gpu-scope-fence", Severity::kOff};
inline constexpr Rule kBadWqe{"bad-wqe", Severity::kError};
inline constexpr Rule kRecordMismatch{"record-mismatch", Severity::kError};
inline constexpr Rule kSlotOverwritten{"slot-overwritten", Severity::kError};
inline constexpr Rule kSourceChanged{"source-changed", Severity::kError};
inline constexpr Rule kEarlyRead{"early-read", Severity::kError};
inline constexpr Rule kCrossQpSignal{"cross-qp-signal", Severity::kError};
inline constexpr Rule kUnorderedWrites{"unordered-writes", Severity::kError};
inline constexpr Rule kLateWrite{"late-write", Severity::kError};
inline constexpr Rule kSwappedKey{"swapped-key", Severity::kError};
inline constexpr Rule kMtuMismatch{"mtu-mismatch", Severity::kError};
inline constexpr Rule kPsnMismatch{"psn-mismatch", Severity::kError};
inline constexpr Rule kUnroutableGid{"unroutable-gid", Severity::kError};
inline constexpr Rule kLossyClass{"lossy-class", Severity::kWarning};
inline constexpr Rule kDeadlock{"deadlock", Severity::kError};
inline constexpr Rule kPauseStorm{"pause-storm", Severity::kWarning};
inline constexpr Rule kFaultNotFired{"fault-not-fired", Severity::kError};
inline constexpr Rule kIdle{"idle", Severity::kError};
inline constexpr Rule kUnusedFabric{"unused-fabric", Severity::kWarning};
inline constexpr Rule kBadSetup{"bad-setup", Severity::kError};
inline constexpr Rule kUnsupported{"unsupported", Severity::kError};
inline constexpr Rule kNotice{"notice", Severity::kWarning};
}  // namespace rule

// The rules that apply whether or not the checker is on.
inline constexpr std::array kGeneralRules{
    rule::kHang,      rule::kTimeout,         rule::kRankFailed,    rule::kWrongData,   rule::kGpuFault,
    rule::kCqOverrun, rule::kErrorCompletion, rule::kFaultNotFired, rule::kDeadlock,    rule::kPauseStorm,
    rule::kIdle,      rule::kUnusedFabric,    rule::kBadSetup,      rule::kUnsupported, rule::kNotice};

// The rules that need the checker.
inline constexpr std::array kCheckerRules{
    rule::kUnfencedWqe,     rule::kGpuScopeFence, rule::kBadWqe,     rule::kRecordMismatch,
    rule::kSlotOverwritten, rule::kSourceChanged, rule::kEarlyRead,  rule::kCrossQpSignal,
    rule::kUnorderedWrites, rule::kLateWrite,     rule::kSwappedKey, rule::kMtuMismatch,
    rule::kPsnMismatch,     rule::kUnroutableGid, rule::kLossyClass};

// How many findings of one rule are stored and shown. Further ones are only counted.
inline constexpr std::size_t kMaxFindingsPerRule = 16;

// Returns the rule as a warning if `condition` holds, and otherwise unchanged.
constexpr Rule warning_if(const Rule& rule, bool condition) {
  return {rule.name, condition ? Severity::kWarning : rule.severity};
}

constexpr Rule always_warning(const Rule& rule) { return {rule.name, Severity::kWarning}; }

struct Finding {
  Rule rule;
  std::string message;
  Time time{};  // in simulated time
  std::optional<std::uint32_t> rank{};
  // If a kernel is at fault, these four give the GPU thread and its line in the user's own file.
  std::optional<std::uint64_t> block{};
  std::optional<std::uint32_t> thread{};
  std::string file{};
  std::uint32_t line = 0;
  std::vector<std::string> related{};  // further lines, with details and the remedy
  std::uint64_t count = 1;             // how often it occurred; the other fields describe the first time
};

}  // namespace verbatim::check
