// The pages that a process maps from its uverbs device: the NIC's two clock pages, and one page for each user
// access region (UAR), which holds doorbell registers. Here they are pages of a memory file that the process
// and the simulator both map. A CPU store raises no event, so the simulator must read the registers.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>

#include "emu/nic/nic.hpp"
#include "emu/sim/file_descriptor.hpp"

namespace verbatim::kernel::uverbs {

class DevicePages {
 public:
  struct Uar {
    std::uint32_t number;
    std::uint64_t file_offset;
  };
  // What the process has written to its UARs since the previous call of `poll_doorbells`.
  struct Doorbells {
    bool send_rang = false;
    bool cq_armed = false;
  };

  explicit DevicePages(nic::Nic& nic);

  const FileDescriptor& file() const { return file_; }
  ino_t inode() const { return inode_; }

  Uar allocate_uar();
  void free_uar(std::uint64_t file_offset) { uar_pages_.erase(file_offset); }
  // Returns the number of the UAR whose page starts at `file_offset`, if there is one.
  std::optional<std::uint32_t> uar_at(std::uint64_t file_offset) const;

  // Clears the doorbell registers, and rings the NIC for each UAR whose send doorbell had been written. If
  // `cpu_busy_until` is not null, it advances by the simulated CPU time of posting the new WQEs (see
  // Nic::doorbell_page).
  Doorbells poll_doorbells(Time* cpu_busy_until);
  // Writes the NIC's current time to the clock pages. Under `--clock simulated`, `simulated_epoch` is the
  // time of day at which the run began. Without it, the pages show this machine's time of day.
  void update_clock(std::optional<std::chrono::nanoseconds> simulated_epoch);

 private:
  // A page as an array of 64-bit words. The last owner unmaps it.
  using MappedPage = std::shared_ptr<std::uint64_t>;
  struct UarPage {
    std::uint32_t number;
    MappedPage words;
  };

  MappedPage map_page(std::uint64_t file_offset) const;

  nic::Nic& nic_;
  FileDescriptor file_;
  ino_t inode_ = 0;
  MappedPage core_clock_;
  MappedPage clock_info_;
  std::map<std::uint64_t, UarPage> uar_pages_;  // by offset in the file
};

}  // namespace verbatim::kernel::uverbs
