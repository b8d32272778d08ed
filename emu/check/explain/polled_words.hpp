// Tells the report of a hang what a polled word of memory is: a CQE, a doorbell record, a signal, or plain
// data.
#pragma once

#include <set>

#include "emu/check/ledger.hpp"

namespace verbatim::check {

struct PolledWord {
  std::string description{};               // what the word is and who last wrote it; empty if that is unknown
  std::set<std::uint32_t> writer_ranks{};  // the ranks that could end the wait
  bool is_cqe = false;
};

PolledWord identify_polled_word(Ledger& ledger, const memory::AddressSpace& space, memory::Address address);

}  // namespace verbatim::check
