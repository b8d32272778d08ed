#pragma once

#include "core/group.hpp"
#include "core/queue.hpp"
#include "device/types.hpp"

namespace gdaki {

// For messages.
const char* name(Status status);
const char* name(Doorbell doorbell);
const char* name(Transport transport);

}  // namespace gdaki
