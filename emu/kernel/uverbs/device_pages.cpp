#include "emu/kernel/uverbs/device_pages.hpp"

#include <endian.h>
#include <fcntl.h>
#include <rdma/mlx5-abi.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <atomic>

#include "emu/kernel/device_info.hpp"
#include "emu/machine/doorbell_window.hpp"

namespace verbatim::kernel::uverbs {
namespace {

using machine::DoorbellWindow;

static_assert(DoorbellWindow::kPageSize == kPageBytes);
// The file is sparse, so its size costs nothing. It only limits the number of user access regions (UARs).
constexpr std::uint64_t kFileBytes = (1 << 16) * kPageBytes;
// The clock pages have fixed offsets that libmlx5 knows. The UAR pages start above them.
constexpr std::uint64_t kFirstUarOffset = (1 << 12) * kPageBytes;

// All CQs are armed through this one register of a UAR.
constexpr std::uint64_t kCqDoorbellOffset = 0x20;
// A plain doorbell writes eight bytes. Only a BlueFlame copy reaches the WQE's second segment, which is never
// zero because it starts with an address or a length.
constexpr std::uint64_t kSecondSegmentOffset = kWqeSegmentBytes;

// libmlx5 puts an mmap command above the low eight bits of the page index.
constexpr std::uint64_t offset_of_mmap_command(std::uint64_t command) { return (command << 8) * kPageBytes; }

// Returns whether the word at `offset` had been written, and clears it.
bool test_and_clear(std::uint64_t* page, std::uint64_t offset) {
  const std::atomic_ref word(page[offset / sizeof *page]);
  return word.load() != 0 && word.exchange(0) != 0;
}

}  // namespace

DevicePages::DevicePages(nic::Nic& nic)
    : nic_(nic), file_(memfd_create("verbatim-uverbs", MFD_CLOEXEC | MFD_ALLOW_SEALING)) {
  // The seals stop the process from shrinking the file, which would make the simulator's mappings fault.
  struct stat status {};
  const bool is_ready = ftruncate(file_.get(), kFileBytes) == 0 &&
                        fcntl(file_.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) == 0 &&
                        fstat(file_.get(), &status) == 0;
  nic::require(is_ready, ENOMEM, "the file for the device's pages cannot be created");
  inode_ = status.st_ino;
  core_clock_ = map_page(offset_of_mmap_command(MLX5_IB_MMAP_CORE_CLOCK));
  clock_info_ = map_page(offset_of_mmap_command(MLX5_IB_MMAP_CLOCK_INFO));
}

DevicePages::MappedPage DevicePages::map_page(std::uint64_t file_offset) const {
  void* const page = mmap(nullptr, kPageBytes, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(),
                          static_cast<off_t>(file_offset));
  nic::require(page != MAP_FAILED, ENOMEM, "a page of the device cannot be mapped");
  return {static_cast<std::uint64_t*>(page), [](void* mapped) { munmap(mapped, kPageBytes); }};
}

DevicePages::Uar DevicePages::allocate_uar() {
  std::uint64_t offset = kFirstUarOffset;
  while (uar_pages_.contains(offset)) offset += kPageBytes;
  nic::require(offset < kFileBytes, ENOMEM, "all UAR pages are in use");
  const std::uint32_t number = nic_.allocate_uar();
  uar_pages_.emplace(offset, UarPage{.number = number, .words = map_page(offset)});
  return {.number = number, .file_offset = offset};
}

std::optional<std::uint32_t> DevicePages::uar_at(std::uint64_t file_offset) const {
  const auto page = uar_pages_.find(file_offset);
  if (page == uar_pages_.end()) return std::nullopt;
  return page->second.number;
}

DevicePages::Doorbells DevicePages::poll_doorbells(Time* cpu_busy_until) {
  Doorbells doorbells;
  for (const auto& [file_offset, page] : uar_pages_) {
    bool rang = false;
    bool used_blueflame = false;
    for (std::uint64_t i = 0; i < DoorbellWindow::kRegisterCount; ++i) {
      const std::uint64_t offset = DoorbellWindow::kFirstRegisterOffset + i * DoorbellWindow::kRegisterStride;
      if (!test_and_clear(page.words.get(), offset)) continue;
      rang = true;
      used_blueflame |= test_and_clear(page.words.get(), offset + kSecondSegmentOffset);
    }
    if (rang) nic_.doorbell_page(page.number, used_blueflame, cpu_busy_until);
    doorbells.send_rang |= rang;
    doorbells.cq_armed |= test_and_clear(page.words.get(), kCqDoorbellOffset);
  }
  return doorbells;
}

void DevicePages::update_clock(std::optional<std::chrono::nanoseconds> simulated_epoch) {
  const auto now = std::chrono::floor<std::chrono::nanoseconds>(nic_.now());
  const auto cycles = static_cast<std::uint64_t>(now.count());
  std::atomic_ref(*core_clock_).store(htobe64(cycles), std::memory_order_relaxed);

  // The clock info page pairs a cycle count with the time of day. It is a sequence lock: a reader tries again
  // while `sign` is odd.
  const std::chrono::nanoseconds time_of_day =
      simulated_epoch ? *simulated_epoch + now : std::chrono::system_clock::now().time_since_epoch();
  auto& info = *reinterpret_cast<mlx5_ib_clock_info*>(clock_info_.get());
  const std::atomic_ref sequence(info.sign);
  ++sequence;
  info.nsec = static_cast<std::uint64_t>(time_of_day.count());
  info.cycles = cycles;
  info.mult = 1;
  info.mask = INT64_MAX;
  ++sequence;
}

}  // namespace verbatim::kernel::uverbs
