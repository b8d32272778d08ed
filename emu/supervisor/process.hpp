// A real process, from its first request until it exits or execs: its address space, open devices and GPU
// context.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "emu/cuda/driver.hpp"
#include "emu/kernel/cm/manager.hpp"
#include "emu/kernel/sysfs/sysfs.hpp"
#include "emu/kernel/uverbs/driver.hpp"
#include "emu/machine/cluster.hpp"
#include "emu/supervisor/answer.hpp"
#include "emu/supervisor/device_users.hpp"
#include "emu/supervisor/journal.hpp"
#include "emu/supervisor/observer.hpp"

namespace verbatim::kernel::uverbs {
class Context;
}

namespace verbatim::supervisor {

// What all processes of a run share.
struct Environment {
  machine::Cluster& cluster;
  Observer& observer;
  std::filesystem::path directory;
  Journal journal;
  DeviceUsers users{};
  cuda::Driver cuda{cluster};
  kernel::uverbs::Driver driver{cluster};
  std::optional<kernel::cm::Manager> connection_manager{};
  std::map<std::uint32_t, kernel::Sysfs> sysfs{};  // by host
  bool loose = false;                              // the clock no longer waits for the processes
  bool attention = false;                          // a waiting thread may be able to go on

  // Brings the journal and the users up to date.
  void catch_up();
};

struct Identity {
  pid_t pid;
  std::uint64_t host;  // as the process claims it
  std::uint32_t rank;
  std::uint32_t job;
  bool built_in;
  std::vector<std::filesystem::path> ptx_folders;
};

class Process final : memory::Listener, cuda::Client {
 public:
  Process(Environment& environment, Identity identity);
  ~Process() override;

  const Identity& identity() const { return identity_; }
  // Whether it has neither exited nor called exec.
  bool is_alive() const;
  Answer serve(const protocol::Request& request, pid_t thread);
  bool has_output() const;
  // Catches up with the process's native stores. Returns whether it had rung a doorbell.
  bool take_stores();
  // Writes its events to their files. Returns whether there were any.
  bool deliver_events();
  // What a polling thread of this process may be waiting for: writes to its memory, and its own doorbells.
  std::uint64_t news() const { return news_; }
  std::uint64_t rings() const { return rings_; }

  // The same, less its own doorbells and with the replies that it has had: all that can make a thread act.
  std::uint64_t stimuli() const { return stimuli_; }
  void note_reply() { ++stimuli_; }
  // With simulated clocks: until when it is busy with what it has posted, or has seen its clock.
  Time busy_until() const { return busy_until_; }
  void note_shown(Time time) { busy_until_ = std::max(busy_until_, time); }

 private:
  memory::AddressSpace& space() override { return space_; }
  std::uint32_t host() const override { return static_cast<std::uint32_t>(identity_.host); }
  std::unique_ptr<memory::Device> doorbell_at(memory::Address address) const override;
  std::vector<std::filesystem::path> ptx_folders_for(const std::filesystem::path& binary) override;
  void report(Problem kind, const std::string& message) override;

  machine::Cluster& cluster() { return environment_.cluster; }
  void call_attention() { environment_.attention = true; }
  void written() override;
  bool usable();
  bool has_work_in_flight();
  Answer serve_device(const protocol::Request& request);
  Answer serve_cuda(const cuda::Message& message);
  Answer open_device(std::uint64_t number);
  Answer describe_host(bool with_ports);
  Answer describe_interface(std::uint64_t index, memory::Address place);

  Environment& environment_;
  Identity identity_;
  Descriptor memory_file_;
  std::uint64_t news_ = 0;
  std::uint64_t rings_ = 0;
  std::uint64_t stimuli_ = 0;
  Time busy_until_{};
  std::optional<bool> usable_;
  std::set<pid_t> delayed_;  // threads whose call has had its delay
  memory::AddressSpace space_;
  std::shared_ptr<cuda::Session> cuda_;
  std::vector<std::unique_ptr<kernel::uverbs::Context>> devices_;
  std::vector<std::unique_ptr<kernel::cm::Channel>> channels_;
};

}  // namespace verbatim::supervisor
