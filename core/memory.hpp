// The two kinds of memory behind one interface. Not public.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace gdaki::detail {

inline constexpr std::size_t kPageSize = 4096;

class Memory {
 public:
  virtual ~Memory() = default;
  // Zeroed, and aligned to a page.
  virtual std::shared_ptr<std::byte> allocate(std::size_t bytes) = 0;
  // In either direction between this memory and the host's. It has finished when it returns.
  virtual void copy(void* to, const void* from, std::size_t bytes) = 0;
  // The address at which those who use this memory reach a doorbell register.
  virtual std::shared_ptr<std::uint64_t> map_doorbell(void* host_address) = 0;
};

std::unique_ptr<Memory> host_memory();
// Of the calling thread's current CUDA device.
std::unique_ptr<Memory> gpu_memory();

}  // namespace gdaki::detail
