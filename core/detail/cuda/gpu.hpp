// All that the control path asks of CUDA, about the calling thread's current device. Without
// CUDA, each function but `owns` throws. Not public.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <string>
#include <vector>

namespace gdaki::detail::gpu {

using Uuid = std::array<char, 16>;
using IpcHandle = std::array<char, 64>;

struct Identity {
  int ordinal;
  std::string name;
  std::string pci_address;  // as sysfs writes it
  Uuid uuid;
  bool orders_rdma_writes;  // a kernel that sees one write of the NIC's also sees the earlier ones
};
Identity current();
void select(int ordinal);
std::vector<Identity> all();
// Whether kernels of one GPU can use the memory of the other.
bool can_access(int ordinal, int other);

// Both are zeroed.
std::shared_ptr<void> allocate(std::size_t bytes);
std::shared_ptr<void> allocate_pinned(std::size_t bytes);
void copy(void* to, const void* from, std::size_t bytes);
// The address at which kernels reach some of a NIC's doorbell page.
std::shared_ptr<void> map_io(void* host_address, std::size_t bytes);

// Whether it points into any GPU's memory.
bool owns(const void* pointer);
// The whole pages around some GPU memory.
struct DmaBuf {
  int file;
  std::size_t offset;  // of the memory that was asked for
  std::shared_ptr<void> closer;
};
DmaBuf export_dma_buf(const void* data, std::size_t bytes);

IpcHandle share(void* allocation);
std::shared_ptr<void> open(const IpcHandle& handle);

}  // namespace gdaki::detail::gpu
