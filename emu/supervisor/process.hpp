// The simulator's record of one Linux process, from its first request until it exits or calls exec. It owns
// the process's address space, and routes each request to the emulated kernel (emu/kernel) or the emulated
// CUDA driver (emu/cuda). The Server creates one for each process that connects.
#pragma once

#include <sys/types.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <set>
#include <string>

#include "emu/cuda/driver.hpp"
#include "emu/kernel/device_files.hpp"
#include "emu/kernel/kernel.hpp"
#include "emu/machine/cluster.hpp"
#include "emu/supervisor/cuda_client.hpp"
#include "emu/supervisor/device_users.hpp"
#include "emu/supervisor/journal.hpp"
#include "emu/supervisor/observer.hpp"
#include "emu/supervisor/pending_reply.hpp"
#include "emu/supervisor/process_identity.hpp"
#include "emu/supervisor/run_flags.hpp"

namespace verbatim::supervisor {

class Process final : memory::WriteListener {
 public:
  Process(ProcessIdentity identity, machine::Cluster& cluster, kernel::Kernel& kernel,
          cuda::Driver& cuda_driver, Journal& journal, DeviceUsers& device_users, Observer& observer,
          RunFlags& flags);

  const ProcessIdentity& identity() const { return identity_; }
  // Returns whether the process has neither exited nor called exec. The Server asks this once a process has
  // closed its connection. It is always false for a built-in rank (Verbatim's own rank program), which closes
  // its connection only by exiting.
  bool is_alive() const;

  PendingReply serve(const protocol::Request& request, pid_t thread);
  // Returns whether the process's GPU kernels have printed text that it has not fetched yet.
  bool has_printf_output() const;
  // Finds what the process's CPU stores have changed: doorbells, and memory that GPU threads are polling.
  // Returns whether a doorbell had rung.
  bool scan_cpu_stores();
  // Makes queued events readable by the process. Returns whether any became readable.
  bool deliver_events() { return device_files_.deliver_events(); }

  // A busy-waiting thread may be waiting for either of these counts to change. The first counts the
  // hardware's writes to the process's memory, and its events. The second counts the calls of
  // `scan_cpu_stores` that found a doorbell.
  std::uint64_t write_count() const { return write_count_; }
  std::uint64_t doorbell_count() const { return doorbell_count_; }
  // Counts the stimuli, which are the things from outside that can make a thread of the process act: the
  // hardware's writes and events, and the simulator's replies.
  std::uint64_t stimulus_count() const { return write_count_ + reply_count_; }
  void count_reply() { ++reply_count_; }

  // Under `--clock simulated`, each post of a WQE and each poll of a CQ costs simulated time. This is the
  // time up to which the process has been charged or, if that is later, the latest time that it has read from
  // its clock.
  Time busy_until() const { return busy_until_; }
  void extend_busy_until(Time time) { busy_until_ = std::max(busy_until_, time); }

 private:
  enum class SysfsPart : std::uint8_t { kStatic, kStaticAndPorts };

  bool has_valid_host() const { return identity_.host < cluster_.host_count(); }
  std::uint32_t host() const { return static_cast<std::uint32_t>(identity_.host); }
  // Called when the hardware writes to the process's memory, or queues an event for the process.
  void on_write() override;
  void report(Problem kind, const std::string& message);
  kernel::ProcessCallbacks make_kernel_callbacks();

  bool admit_to_hardware();
  bool check_setup();
  bool must_delay_teardown(pid_t thread);
  PendingReply serve_cuda(const cuda::Message& message);
  PendingReply serve_device_call(const protocol::Request& request);
  PendingReply update_sysfs(SysfsPart part);
  PendingReply describe_interface(std::uint64_t nic_index, memory::Address result);

  ProcessIdentity identity_;
  machine::Cluster& cluster_;
  kernel::Kernel& kernel_;
  cuda::Driver& cuda_driver_;
  Journal& journal_;
  DeviceUsers& device_users_;
  Observer& observer_;
  RunFlags& flags_;

  FileDescriptor memory_file_;  // /proc/PID/mem
  std::uint64_t write_count_ = 0;
  std::uint64_t doorbell_count_ = 0;
  std::uint64_t reply_count_ = 0;
  Time busy_until_{};
  std::optional<bool> is_setup_valid_;  // empty until the process first uses the hardware
  std::set<pid_t> delayed_threads_;     // threads whose current call has already been delayed

  // The queues are destroyed first, then the GPU memory that they may use, and then the address space.
  memory::AddressSpace space_;
  std::optional<CudaClient> cuda_client_;  // created by the first CUDA request
  kernel::DeviceFiles device_files_;
};

}  // namespace verbatim::supervisor
