// The rules of a connection's two ends, and the origin of an error completion.
#pragma once

#include "emu/check/ledger.hpp"

namespace verbatim::check {

// Whenever a queue sends or fails, since its peer may not have been ready at first.
void check_connection(Ledger& ledger, Queue& queue, const Site& site);
void check_keys(Ledger& ledger, const Queue& queue, const Message& message, nic::Syndrome syndrome);
// Adds the failed WQE, who posted it, and what the other end had to do with it.
void trace_error(const Ledger& ledger, const Queue& queue, Finding& finding);

}  // namespace verbatim::check
