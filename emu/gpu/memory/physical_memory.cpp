#include "emu/gpu/memory/physical_memory.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include "emu/gpu/gpu.hpp"

namespace verbatim::gpu {
namespace {

constexpr std::uint64_t kAllocationUnit = 512;
constexpr std::uint64_t kMaxHostAllocation = std::uint64_t{512} << 30;

std::byte* map_bytes(std::uint64_t size, int flags, int file) {
  void* const mapped = mmap(nullptr, size, PROT_READ | PROT_WRITE, flags | MAP_NORESERVE, file, 0);
  return mapped != MAP_FAILED ? static_cast<std::byte*>(mapped) : nullptr;
}

}  // namespace

std::uint64_t PhysicalMemory::in_pages(std::uint64_t size) const {
  const auto page = gpu_ != nullptr ? kPageSize : static_cast<std::uint64_t>(getpagesize());
  return (size + page - 1) / page * page;
}

std::shared_ptr<PhysicalMemory> PhysicalMemory::on_gpu(Gpu& gpu, std::uint64_t size) {
  if (size == 0 || size > gpu.free_memory()) return nullptr;
  std::shared_ptr<PhysicalMemory> memory(new PhysicalMemory(&gpu, size));
  memory->bytes_ = map_bytes(memory->in_pages(size), MAP_PRIVATE | MAP_ANONYMOUS, -1);
  memory->room_ =
      std::min((size + kAllocationUnit - 1) / kAllocationUnit * kAllocationUnit, gpu.free_memory());
  gpu.free_memory() -= memory->room_;
  return memory->bytes_ != nullptr ? memory : nullptr;
}

std::shared_ptr<PhysicalMemory> PhysicalMemory::on_host(std::uint64_t size) {
  if (size == 0 || size > kMaxHostAllocation) return nullptr;
  std::shared_ptr<PhysicalMemory> memory(new PhysicalMemory(nullptr, size));
  memory->file_ = Descriptor(memfd_create("verbatim-pinned", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  const int file = memory->file_.get();
  // Sealed, since a process that shrank it would crash the simulator.
  if (ftruncate(file, static_cast<off_t>(memory->in_pages(size))) == 0 &&
      fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) == 0)
    memory->bytes_ = map_bytes(memory->in_pages(size), MAP_SHARED, file);
  return memory->bytes_ != nullptr ? memory : nullptr;
}

PhysicalMemory::~PhysicalMemory() {
  give_back_room();
  if (bytes_ != nullptr) munmap(bytes_, in_pages(size_));
}

void PhysicalMemory::give_back_room() {
  if (gpu_ != nullptr) gpu_->free_memory() += std::exchange(room_, 0);
}

memory::Region PhysicalMemory::region_at(memory::Address base, std::uint64_t size) {
  return {.base = base,
          .size = in_pages(size),
          .on_gpu = gpu_ != nullptr,
          .bytes = bytes_,
          .gpu = gpu_ != nullptr ? gpu_->id() : 0,
          .aliases = &aliases_,
          .padding = in_pages(size) - size};
}

}  // namespace verbatim::gpu
