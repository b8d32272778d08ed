// Searches the QPs for states that could have caused a hang, such as an error completion or a missing
// doorbell.
#pragma once

#include "emu/check/ledger.hpp"

namespace verbatim::check {

// A possible cause of a hang.
struct HangCause {
  std::uint32_t rank;
  std::string description;
  bool is_conclusive = false;                    // a correct program never leaves a QP in this state
  std::optional<std::uint32_t> receiver_rank{};  // the cause is also conclusive if this rank is waiting
};

// Returns the likeliest causes first: errors in order of time, then WQEs that were never posted, and then
// CQEs that nobody requested or polled. Unless the run `has_hung`, the error of a QP that has since been
// destroyed is not conclusive, because the program may have handled it.
std::vector<HangCause> find_hang_causes(Ledger& ledger, bool has_hung);

// Finds the QPs whose doorbell record covers WQEs for which no doorbell rang. This works without the checker.
std::vector<HangCause> find_missing_doorbells(const std::vector<const nic::Nic*>& nics);

}  // namespace verbatim::check
