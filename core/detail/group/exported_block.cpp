// The transport `peer` connects two GPUs of one host, and needs CUDA IPC. The others use the owner's address.
#include "core/detail/group/exported_block.hpp"

namespace gdaki::detail {

ExportedBlock::ExportedBlock(const MemoryBlock& block, Transport transport)
    : owner_address(block.data()),
      size(block.size()),
      offset_in_allocation(
          static_cast<std::size_t>(block.data() - static_cast<std::byte*>(block.allocation()))) {
  if (transport == Transport::kPeer) ipc_handle = gpu::export_ipc_handle(block.allocation());
}

std::shared_ptr<std::byte> ExportedBlock::map(Transport transport) const {
  // Without CUDA IPC there is no mapping to keep, so the pointer owns nothing.
  if (transport != Transport::kPeer) return {std::shared_ptr<void>(), owner_address};
  const std::shared_ptr<void> allocation = gpu::open_ipc_handle(ipc_handle);
  return {allocation, static_cast<std::byte*>(allocation.get()) + offset_in_allocation};
}

}  // namespace gdaki::detail
