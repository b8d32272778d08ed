// The CUDA operations that the control path needs, behind an interface that does not include CUDA's headers.
// They apply to the calling thread's current device. In a build without CUDA, every function except
// is_gpu_memory() throws.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <string>
#include <vector>

namespace gdaki::detail::gpu {

using Uuid = std::array<char, 16>;
using IpcHandle = std::array<char, 64>;

struct DeviceInfo {
  int ordinal;
  std::string name;
  std::string pci_address;  // In lower case, as in sysfs.
  Uuid uuid;
  // Whether a kernel that sees one write of the NIC also sees the NIC's earlier writes.
  bool orders_rdma_writes;
};

DeviceInfo current_device();
// Makes a GPU the calling thread's current device.
void set_device(int ordinal);
// Returns all GPUs that this process can see.
std::vector<DeviceInfo> list_devices();
// Whether kernels on the GPU `ordinal` can access the memory of the GPU `peer_ordinal`.
bool can_access_peer(int ordinal, int peer_ordinal);

// Allocates zeroed GPU memory.
std::shared_ptr<void> allocate(std::size_t bytes);
// Allocates zeroed host memory that kernels can access through the same pointer.
std::shared_ptr<void> allocate_pinned(std::size_t bytes);
// Copies between any two kinds of memory, and returns when the copy has finished.
void copy(void* to, const void* from, std::size_t bytes);
// Maps part of a NIC's doorbell page into the GPU, and returns the address for kernels to use.
std::shared_ptr<void> map_doorbell(void* host_address, std::size_t bytes);

// Whether `pointer` points into the memory of any GPU.
bool is_gpu_memory(const void* pointer);

// A dma-buf that covers all pages of a range of GPU memory.
struct DmaBuf {
  int fd;
  std::size_t offset;            // Where the requested range starts in the dma-buf.
  std::shared_ptr<void> closer;  // Closes `fd` when the last copy is destroyed.
};
DmaBuf export_dma_buf(const void* data, std::size_t bytes);

// Shares an allocation with other processes through CUDA IPC. `allocation` is a result of allocate().
IpcHandle export_ipc_handle(void* allocation);
std::shared_ptr<void> open_ipc_handle(const IpcHandle& handle);

}  // namespace gdaki::detail::gpu
