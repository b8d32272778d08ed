#include "emu/gpu/memory/physical_memory.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include "emu/gpu/gpu.hpp"

namespace verbatim::gpu {
namespace {

// An allocation uses up the GPU's free memory in multiples of this size. The value is arbitrary.
constexpr std::uint64_t kAllocationGranularity = 512;
// A larger request fails for lack of memory. The limit is arbitrary.
constexpr std::uint64_t kMaxHostAllocationBytes = std::uint64_t{512} << 30;

constexpr std::uint64_t round_up_size(std::uint64_t size, std::uint64_t unit) {
  return (size + unit - 1) / unit * unit;
}

// Maps memory that takes up no RAM or swap space until it is written. Returns null on failure.
std::byte* map_without_reserving(std::uint64_t size, int flags, int file) {
  void* const mapped = mmap(nullptr, size, PROT_READ | PROT_WRITE, flags | MAP_NORESERVE, file, /*offset=*/0);
  return mapped != MAP_FAILED ? static_cast<std::byte*>(mapped) : nullptr;
}

}  // namespace

std::uint64_t PhysicalMemory::round_up_to_pages(std::uint64_t size) const {
  return round_up_size(size, gpu_ != nullptr ? kPageSize : static_cast<std::uint64_t>(getpagesize()));
}

std::shared_ptr<PhysicalMemory> PhysicalMemory::allocate_on_gpu(Gpu& gpu, std::uint64_t size) {
  if (size == 0 || size > gpu.free_memory_bytes()) return nullptr;
  std::shared_ptr<PhysicalMemory> memory(new PhysicalMemory(&gpu, size));
  memory->bytes_ =
      map_without_reserving(memory->round_up_to_pages(size), MAP_PRIVATE | MAP_ANONYMOUS, /*file=*/-1);
  memory->charged_bytes_ = std::min(round_up_size(size, kAllocationGranularity), gpu.free_memory_bytes());
  gpu.free_memory_bytes() -= memory->charged_bytes_;
  return memory->bytes_ != nullptr ? memory : nullptr;
}

std::shared_ptr<PhysicalMemory> PhysicalMemory::allocate_on_host(std::uint64_t size) {
  if (size == 0 || size > kMaxHostAllocationBytes) return nullptr;
  std::shared_ptr<PhysicalMemory> memory(new PhysicalMemory(/*gpu=*/nullptr, size));
  memory->file_ = FileDescriptor(memfd_create("verbatim-pinned", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  const int file = memory->file_.get();
  const std::uint64_t file_size = memory->round_up_to_pages(size);
  if (ftruncate(file, static_cast<off_t>(file_size)) != 0) return nullptr;
  // Without the seal, a process could shrink the file and crash the simulator.
  if (fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) != 0) return nullptr;
  memory->bytes_ = map_without_reserving(file_size, MAP_SHARED, file);
  return memory->bytes_ != nullptr ? memory : nullptr;
}

PhysicalMemory::~PhysicalMemory() {
  count_as_free();
  if (bytes_ != nullptr) munmap(bytes_, round_up_to_pages(size_));
}

void PhysicalMemory::count_as_free() {
  if (gpu_ != nullptr) gpu_->free_memory_bytes() += std::exchange(charged_bytes_, 0);
}

memory::Region PhysicalMemory::make_region(memory::Address base, std::uint64_t size) {
  const std::uint64_t padded_size = round_up_to_pages(size);
  return {.base = base,
          .size = padded_size,
          .on_gpu = gpu_ != nullptr,
          .bytes = bytes_,
          .gpu = gpu_ != nullptr ? gpu_->id() : 0,
          .aliases = &aliases_,
          .padding = padded_size - size};
}

}  // namespace verbatim::gpu
