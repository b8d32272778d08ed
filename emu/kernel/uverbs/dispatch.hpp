// The entry point for the ioctls that libibverbs and libmlx5 make on a uverbs device.
#pragma once

#include "emu/kernel/uverbs/context.hpp"

namespace verbatim::kernel::uverbs {

// Runs the handler for the ioctl's object and method. Throws nic::CommandError if the call fails.
void dispatch(Context& context, Ioctl& ioctl);

}  // namespace verbatim::kernel::uverbs
