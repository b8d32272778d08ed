#include "emu/supervisor/process.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/uio.h>

#include "emu/kernel/sysfs/network_interface.hpp"

namespace verbatim::supervisor {
namespace {

using protocol::Call;

// Host code takes no simulated time, but a real driver and firmware take time to tear a queue down. Programs
// that post a last message and then close at once, such as GPUNetIO's write_lat, rely on that. The value is
// an estimate.
constexpr Time kTeardownTime = 100us;
// The process supplies a sleep's length, so it is bounded to keep the simulated clock from overflowing.
constexpr std::uint64_t kMaxSleepNs = 24h / 1ns;

// The first value of a reply carries the call's result.
PendingReply make_immediate_reply(std::int32_t status, std::uint64_t value = 0) {
  return {.reply = {.status = status, .values = {value}}};
}

// A read from address 0 fails with EFAULT if the simulator has access, and with another error if it has none.
bool is_memory_accessible(pid_t pid) {
  std::byte byte{};
  const iovec local{.iov_base = &byte, .iov_len = 1};
  const iovec remote{.iov_base = nullptr, .iov_len = 1};
  if (process_vm_readv(pid, &local, 1, &remote, 1, /*flags=*/0) >= 0) return true;
  return errno != EPERM && errno != ENOSYS;
}

}  // namespace

Process::Process(ProcessIdentity identity, machine::Cluster& cluster, kernel::Kernel& kernel,
                 cuda::Driver& cuda_driver, Journal& journal, DeviceUsers& device_users, Observer& observer,
                 RunFlags& flags)
    : identity_(std::move(identity)),
      cluster_(cluster),
      kernel_(kernel),
      cuda_driver_(cuda_driver),
      journal_(journal),
      device_users_(device_users),
      observer_(observer),
      flags_(flags),
      space_(identity_.job, identity_.pid, identity_.rank),
      device_files_(kernel, host(), space_, make_kernel_callbacks()) {
  space_.set_listener(this);
  if (!identity_.is_built_in)
    memory_file_ =
        FileDescriptor(open(fmt::format("/proc/{}/mem", identity_.pid).c_str(), O_RDONLY | O_CLOEXEC));
}

kernel::ProcessCallbacks Process::make_kernel_callbacks() {
  const auto warn = [this](const std::string& feature) {
    report(Problem::kWarning,
           fmt::format("the emulated NIC does not implement {}, so the call failed.", feature));
  };
  return {.on_event = [this] { on_write(); }, .on_unsupported = warn};
}

// An open /proc/PID/mem stays tied to one address space, so it reads as empty after an exit or an exec.
bool Process::is_alive() const {
  char byte = 0;
  return memory_file_.get() >= 0 && pread(memory_file_.get(), &byte, 1, 0) != 0;
}

void Process::on_write() {
  ++write_count_;
  flags_.replies_may_be_due = true;
}

void Process::report(Problem kind, const std::string& message) {
  observer_.on_problem(kind, identity_.job, identity_.rank, identity_.pid, message);
}

bool Process::has_printf_output() const {
  return cuda_client_ && cuda::has_printf_output(cuda_client_->session());
}

bool Process::scan_cpu_stores() {
  const bool doorbell_rang =
      device_files_.poll_doorbells(flags_.has_simulated_clocks ? &busy_until_ : nullptr);
  // A free-running clock does not wait for running threads (see supervisor.hpp). The process's stores then
  // race with the NIC's reads anyway, so what the NIC has read ahead may be kept.
  space_.sync_with_process(/*keep_read_ahead=*/flags_.is_free_running);
  // Threads that share a QP ring in turn, so another thread may have been waiting for this doorbell.
  if (doorbell_rang) {
    ++doorbell_count_;
    flags_.replies_may_be_due = true;
  }
  return doorbell_rang;
}

// Returns whether the process may use the emulated hardware. The first call decides that, and adds a user's
// program to the device users. A built-in rank, which is Verbatim's own rank program, is not added.
bool Process::admit_to_hardware() {
  if (is_setup_valid_) return *is_setup_valid_;
  if (!identity_.is_built_in) {
    device_users_.update();  // An earlier process with the same ID must get its own exit status first.
    device_users_.add(identity_.pid, identity_.job, identity_.rank);
  }
  is_setup_valid_ = check_setup();
  return *is_setup_valid_;
}

// Reports the problem and returns false if the process cannot be served.
bool Process::check_setup() {
  if (!has_valid_host()) {
    const std::string claimed =
        identity_.host == protocol::kUnreadableNumber ? "not a number" : std::to_string(identity_.host);
    report(Problem::kBadInput,
           fmt::format("a process's host (from {}, or from its MPI or Slurm rank) is {}, but the hosts are 0 "
                       "to {}. Correct that value, or ask for more hosts.",
                       protocol::kHostVariable, claimed, cluster_.host_count() - 1));
    return false;
  }
  if (!is_memory_accessible(identity_.pid)) {
    report(Problem::kUnsupported,
           "this machine does not let the simulator read a process's memory. Set kernel.yama.ptrace_scope to "
           "0 or 1, and do not run set-user-ID programs. In a container, allow process_vm_readv and "
           "process_vm_writev, and also CAP_SYS_PTRACE if a program changes its user.");
    return false;
  }
  return true;
}

// A call that may destroy a queue or its memory is delayed once, if the process has work in flight. This
// remembers that the thread was delayed, and returns false when the same call is served again.
bool Process::must_delay_teardown(pid_t thread) {
  const bool was_delayed = delayed_threads_.erase(thread) > 0;
  // Nothing is in flight if no event is scheduled. That test spares a long set-up the search over all QPs.
  if (was_delayed || cluster_.scheduler().empty() || !device_files_.has_work_in_flight()) return false;
  delayed_threads_.insert(thread);
  return true;
}

// protocol::Call documents the arguments and the results of each call.
PendingReply Process::serve(const protocol::Request& request, pid_t thread) {
  const auto& arguments = request.arguments;
  const Time now = cluster_.scheduler().now();
  // Any program may make these calls, so they do not count as use of the hardware.
  switch (request.call) {
    case Call::kReadClock: return make_immediate_reply(/*status=*/0, static_cast<std::uint64_t>(now / 1ns));
    case Call::kSleep:
      return {.due_at = now + static_cast<std::int64_t>(std::min(arguments[0], kMaxSleepNs)) * 1ns};
    case Call::kGetInterface: return describe_interface(arguments[0], arguments[1]);
    case Call::kPrepareHostTree: return update_sysfs(SysfsPart::kStatic);
    default: break;
  }

  const bool is_cuda = request.call == Call::kCuda;
  if (!admit_to_hardware())
    return make_immediate_reply(is_cuda ? protocol::cuda::kNoDevice : ENODEV, identity_.host);
  const cuda::Message cuda_message{.request_id = arguments[0],
                                   .request_address = arguments[1],
                                   .thread = thread,
                                   .context = arguments[2],
                                   .capture_mode = arguments[3]};
  const bool may_tear_down = request.call == Call::kIoctl || request.call == Call::kCloseDevice ||
                             request.call == Call::kExit || (is_cuda && cuda::may_free_memory(cuda_message));
  if (may_tear_down && must_delay_teardown(thread))
    return {.due_at = now + kTeardownTime, .request_to_retry = request};

  if (request.call == Call::kExit) return {};
  if (is_cuda) return serve_cuda(cuda_message);
  try {
    return serve_device_call(request);
  } catch (const nic::CommandError& error) {
    return make_immediate_reply(error.code());
  }
}

PendingReply Process::serve_cuda(const cuda::Message& message) {
  if (!cuda_client_)
    cuda_client_.emplace(cuda_driver_, identity_, space_, device_files_, journal_, observer_);
  cuda::Outcome outcome = cuda::serve(cuda_client_->session(), message);
  // The GPU's work may outlive this process, so the callback must not use `this`.
  gpu::when_reached(outcome.awaited, [&flags = flags_] { flags.replies_may_be_due = true; });
  return {.descriptor = std::move(outcome.descriptor),
          .awaited_gpu_work = outcome.awaited,
          .due_at = outcome.not_before,
          .is_poll = outcome.is_polling,
          .is_idle_driver_thread = outcome.is_idle,
          .make_reply = [finish = std::move(outcome.finish)] { return protocol::Reply{.status = finish()}; }};
}

PendingReply Process::serve_device_call(const protocol::Request& request) {
  const auto& arguments = request.arguments;
  switch (request.call) {
    case Call::kRefreshHostTree: return update_sysfs(SysfsPart::kStaticAndPorts);
    case Call::kOpenDevice:
      if (arguments[0] == protocol::kRdmaCmDevice) return {.descriptor = device_files_.open_rdma_cm()};
      return {.descriptor = device_files_.open_uverbs(/*nic_index=*/arguments[0])};
    case Call::kCloseDevice: device_files_.close(/*inode=*/arguments[0]); return {};
    case Call::kWrite:
      device_files_.write(/*inode=*/arguments[0], /*command=*/arguments[1], /*size=*/arguments[2]);
      return {};
    case Call::kIoctl: {
      kernel::DeviceFiles::IoctlResult result =
          device_files_.ioctl(/*inode=*/arguments[0], /*header=*/arguments[1]);
      return {.reply = {.values = {result.descriptor_address}},
              .descriptor = std::move(result.new_descriptor)};
    }
    default: return make_immediate_reply(ENOTTY);
  }
}

PendingReply Process::update_sysfs(SysfsPart part) {
  if (!has_valid_host()) return make_immediate_reply(ENODEV, identity_.host);
  kernel::Sysfs& sysfs = kernel_.sysfs(host());
  // A built-in rank reads only the files that the constructor of Sysfs has already written.
  if (!identity_.is_built_in) {
    sysfs.write_static_details();
    if (part == SysfsPart::kStaticAndPorts) sysfs.refresh_ports();
  }
  return make_immediate_reply(/*status=*/0, identity_.host);
}

PendingReply Process::describe_interface(std::uint64_t nic_index, memory::Address result) {
  if (!has_valid_host() || nic_index >= cluster_.host_spec().nics) return make_immediate_reply(ENODEV);
  const protocol::Interface netdev =
      kernel::describe_interface(cluster_, host(), static_cast<std::uint32_t>(nic_index));
  return make_immediate_reply(space_.store(result, netdev) ? 0 : ENODEV);
}

}  // namespace verbatim::supervisor
