// The rules about how a connection is set up: mtu-mismatch, psn-mismatch, unroutable-gid, lossy-class and
// swapped-key. This header also declares the search for the cause of an error completion.
#pragma once

#include "emu/check/ledger.hpp"

namespace verbatim::check {

// Checks the QP's route, and compares its attributes with its peer's. Call this each time the QP sends or
// fails, because the peer may not have been ready the first time.
void check_connection(Ledger& ledger, Queue& queue, const Site& site);

// Reports a WQE that failed with a key that would be valid with its bytes swapped.
void check_key_byte_order(Ledger& ledger, const Queue& queue, const Message& message, nic::Syndrome syndrome);

// Extends an error-completion finding with the failed WQE, its poster, and the cause if one can be found.
void trace_error(const Ledger& ledger, const Queue& queue, Finding& finding);

// Returns text such as "QP 0x4281 of rank 1".
std::string describe_qp(const Queue& queue);

}  // namespace verbatim::check
