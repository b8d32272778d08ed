// The checks that Linux makes when it pins memory for a NIC. Memory regions and DEVX umems both use them.
// Nothing is really pinned, because the simulator reaches a process's memory by its virtual addresses.
#pragma once

#include <cstdint>

#include "emu/kernel/uverbs/context.hpp"

namespace verbatim::kernel::uverbs {

// Fails with EFAULT unless the range is mapped, and is memory that the host lets a NIC reach.
void require_pinnable(Context& context, memory::Address address, std::uint64_t size, bool needs_write);
// Checks a range of the dma-buf whose file descriptor in the process is `descriptor`. Returns the range's
// virtual address.
memory::Address pin_dma_buf(Context& context, std::uint64_t descriptor, std::uint64_t offset,
                            std::uint64_t size);

}  // namespace verbatim::kernel::uverbs
