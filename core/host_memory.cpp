#include <sys/mman.h>

#include "core/check.hpp"
#include "core/memory.hpp"

namespace gdaki::detail {
namespace {

class HostMemory final : public Memory {
 public:
  std::shared_ptr<std::byte> allocate(std::size_t bytes) override {
    void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return own(
        pages == MAP_FAILED ? nullptr : static_cast<std::byte*>(pages),
        [bytes](std::byte* memory) { munmap(memory, bytes); }, "allocate host memory");
  }
  void copy(void* to, const void* from, std::size_t bytes) override { std::memcpy(to, from, bytes); }
  std::shared_ptr<std::uint64_t> map_doorbell(void* host_address) override {
    return {static_cast<std::uint64_t*>(host_address), [](std::uint64_t* /*stays mapped*/) {}};
  }
};

}  // namespace

std::unique_ptr<Memory> host_memory() { return std::make_unique<HostMemory>(); }

}  // namespace gdaki::detail
