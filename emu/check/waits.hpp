// What the checker knows of the things that threads wait for.
#pragma once

#include <set>

#include "emu/check/ledger.hpp"

namespace verbatim::check {

struct Word {
  std::string text;                 // what it is, and what was last written to it
  std::set<std::uint32_t> writers;  // the ranks that could end the wait
  bool is_cqe = false;
};
Word identify(Ledger& ledger, const memory::AddressSpace& space, memory::Address address);

// What has stopped a rank's queue.
struct Stoppage {
  std::uint32_t rank;
  std::string text;
  bool certain;                             // correct programs never leave a queue so
  std::optional<std::uint32_t> receiver{};  // if this rank waits, it is certain too
};
// The likeliest first: errors in order of time, then WQEs that never left, then CQEs that nobody asked for or
// took. Unless the run has `hung`, the error of a QP that has since been destroyed may have been handled.
std::vector<Stoppage> find_stoppages(Ledger& ledger, bool hung);

}  // namespace verbatim::check
