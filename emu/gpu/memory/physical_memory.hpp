#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "emu/memory/address_space.hpp"
#include "emu/sim/descriptor.hpp"

namespace verbatim::gpu {

class Gpu;

// The size of a GPU page as GPUDirect RDMA pins it.
inline constexpr std::uint64_t kPageSize = 64 << 10;

// The bytes of one allocation, which cost the simulator nothing until they are written. They last while any
// process has them mapped or holds a handle.
class PhysicalMemory {
 public:
  // Both are null if there is no room.
  static std::shared_ptr<PhysicalMemory> on_gpu(Gpu& gpu, std::uint64_t size);
  // The simulator shares it with the processes that map `file`.
  static std::shared_ptr<PhysicalMemory> on_host(std::uint64_t size);

  PhysicalMemory(const PhysicalMemory&) = delete;
  PhysicalMemory& operator=(const PhysicalMemory&) = delete;
  ~PhysicalMemory();

  std::uint64_t size() const { return size_; }
  // Null on the host.
  Gpu* gpu() const { return gpu_; }
  Descriptor& file() { return file_; }
  // Of its first `size` bytes, and the rest of their last page.
  memory::Region region_at(memory::Address base, std::uint64_t size);
  // Lets the GPU give out its room again, as a pool does before the stream has reached the free.
  void give_back_room();

 private:
  PhysicalMemory(Gpu* gpu, std::uint64_t size) : gpu_(gpu), size_(size) {}
  std::uint64_t in_pages(std::uint64_t size) const;

  Gpu* gpu_;
  std::uint64_t size_;
  std::uint64_t room_ = 0;
  std::byte* bytes_ = nullptr;
  Descriptor file_;
  memory::Aliases aliases_;
};

}  // namespace verbatim::gpu
