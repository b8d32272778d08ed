// The names of gdaki's enumerators, for messages and logs.
#pragma once

#include "core/group.hpp"
#include "core/queue.hpp"
#include "device/types.hpp"

namespace gdaki {

// Returns a phrase such as "remote access error".
const char* name(Status status);
// Returns "auto", "direct", "blueflame" or "proxy".
const char* name(Doorbell doorbell);
// Returns "self", "peer", "rc" or "verbs", which are also the names that GDAKI_TLS takes.
const char* name(Transport transport);

}  // namespace gdaki
