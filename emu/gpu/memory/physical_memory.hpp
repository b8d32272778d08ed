// The storage behind one CUDA allocation, in GPU memory or in pinned host memory. VirtualMemory maps the
// storage at an address, and several processes may map the same storage.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "emu/memory/address_space.hpp"
#include "emu/sim/descriptor.hpp"

namespace verbatim::gpu {

class Gpu;

// The size of a GPU page, which is the unit that GPUDirect RDMA pins.
inline constexpr std::uint64_t kPageSize = 64 << 10;

// The storage uses none of this machine's memory until it is written. It exists for as long as any process
// maps it or holds a handle to it.
class PhysicalMemory {
 public:
  // Both functions return null if there is not enough memory.
  static std::shared_ptr<PhysicalMemory> on_gpu(Gpu& gpu, std::uint64_t size);
  // A process shares host memory with the simulator by mapping file().
  static std::shared_ptr<PhysicalMemory> on_host(std::uint64_t size);

  PhysicalMemory(const PhysicalMemory&) = delete;
  PhysicalMemory& operator=(const PhysicalMemory&) = delete;
  ~PhysicalMemory();

  std::uint64_t size() const { return size_; }
  // Null for host memory.
  Gpu* gpu() const { return gpu_; }
  Descriptor& file() { return file_; }
  // Returns a region that maps the first `size` bytes at `base`, padded to a multiple of the page size.
  memory::Region make_region(memory::Address base, std::uint64_t size);
  // Counts the allocation as free GPU memory from now on, although the storage remains. A memory pool does
  // this at cudaFreeAsync, before the stream has reached the free.
  void give_back_room();

 private:
  PhysicalMemory(Gpu* gpu, std::uint64_t size) : gpu_(gpu), size_(size) {}
  std::uint64_t round_up_to_pages(std::uint64_t size) const;

  Gpu* gpu_;
  std::uint64_t size_;
  std::uint64_t charged_bytes_ = 0;  // The amount that was subtracted from the GPU's free memory.
  std::byte* bytes_ = nullptr;
  Descriptor file_;
  memory::Aliases aliases_;
};

}  // namespace verbatim::gpu
