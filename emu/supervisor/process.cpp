#include "emu/supervisor/process.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/uio.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <fstream>

#include "emu/kernel/cm/channel.hpp"
#include "emu/kernel/uverbs/context.hpp"
#include "emu/machine/doorbell_window.hpp"

namespace verbatim::supervisor {

using protocol::Call;

// Host code takes no time, but the driver and firmware do. Programs that post a last message and then close,
// such as GPUNetIO's write_lat, count on that. An estimate.
constexpr Time kTeardownTime = 100us;

void Environment::catch_up() {
  for (const auto& [pid, status] : journal.read()) users.note_end(pid, status);
  users.ask_kernel();
}

Process::Process(Environment& environment, Identity identity)
    : environment_(environment),
      identity_(std::move(identity)),
      space_(identity_.job, identity_.pid, identity_.rank) {
  space_.set_listener(this);
  if (!identity_.built_in)
    memory_file_ = Descriptor(open(fmt::format("/proc/{}/mem", identity_.pid).c_str(), O_RDONLY | O_CLOEXEC));
}

Process::~Process() = default;

// That file stays with the address space that it was opened on, and is empty once that is gone.
bool Process::is_alive() const {
  char byte = 0;
  return memory_file_.get() >= 0 && pread(memory_file_.get(), &byte, 1, 0) != 0;
}

void Process::written() {
  ++news_;
  ++stimuli_;
  call_attention();
}

void Process::report(Problem kind, const std::string& message) {
  environment_.observer.problem(kind, identity_.job, identity_.rank, identity_.pid, message);
}

bool Process::has_output() const { return cuda_ && cuda::has_output(*cuda_); }

bool Process::take_stores() {
  bool rung = false;
  for (const auto& device : devices_) {
    device->show_time();
    rung = device->take_doorbells(environment_.driver.epoch ? &busy_until_ : nullptr) || rung;
  }
  space_.reread_watches(environment_.loose);
  // The thread that rang has also let the others of its QP go on.
  if (rung) {
    ++rings_;
    call_attention();
  }
  return rung;
}

bool Process::deliver_events() {
  bool any = false;
  for (const auto& device : devices_) any = device->events().deliver() || any;
  for (const auto& channel : channels_) any = channel->deliver() || any;
  return any;
}

// The process mapped the page without the simulator's help, so only the kernel knows what it is.
std::unique_ptr<memory::Device> Process::doorbell_at(memory::Address address) const {
  std::ifstream maps(fmt::format("/proc/{}/maps", identity_.pid));
  for (std::string line; std::getline(maps, line);) {
    std::uint64_t start = 0;
    std::uint64_t end = 0;
    std::uint64_t offset = 0;
    std::uint64_t inode = 0;
    // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the kernel wrote these
    if (std::sscanf(line.c_str(), "%" SCNx64 "-%" SCNx64 " %*s %" SCNx64 " %*s %" SCNu64, &start, &end,
                    &offset, &inode) != 4 ||
        address < start || address >= end) {
      continue;
    }
    for (const auto& device : devices_) {
      if (device->inode() != inode) continue;
      const auto uar = device->uar_at((offset + address - start) & ~(machine::DoorbellWindow::kPageSize - 1));
      if (uar)
        return std::make_unique<machine::DoorbellWindow>(device->nic(), *uar,
                                                         address % machine::DoorbellWindow::kPageSize);
    }
  }
  return nullptr;
}

bool Process::usable() {
  if (usable_) return *usable_;
  if (!identity_.built_in) {
    environment_.catch_up();  // an earlier process may have had its id
    environment_.users.add(identity_.pid, identity_.job, identity_.rank);
  }
  std::byte probe{};
  const iovec local{&probe, 1};
  const iovec remote{nullptr, 1};
  usable_ = false;
  if (identity_.host >= environment_.cluster.hosts()) {
    const std::string claimed =
        identity_.host == protocol::kUnreadableNumber ? "not a number" : std::to_string(identity_.host);
    report(Problem::kBadInput,
           fmt::format("a process's host ({}, or its MPI or Slurm rank) is {}, but the hosts are 0 to {}. "
                       "Correct it, or ask for more hosts.",
                       protocol::kHostVariable, claimed, environment_.cluster.hosts() - 1));
  } else if (process_vm_readv(identity_.pid, &local, 1, &remote, 1, 0) < 0 &&
             (errno == EPERM || errno == ENOSYS)) {
    report(Problem::kUnsupported,
           "this machine does not let the simulator read a process's memory. Set kernel.yama.ptrace_scope to "
           "0 or 1; in a "
           "container, allow process_vm_readv and process_vm_writev, and CAP_SYS_PTRACE if a program changes "
           "its user; and do not run set-user-ID programs.");
  } else {
    usable_ = true;
  }
  return *usable_;
}

bool Process::has_work_in_flight() {
  // With no event left nothing is in flight, which spares a long set-up the search.
  return !environment_.cluster.scheduler().empty() && std::ranges::any_of(devices_, [&](const auto& device) {
    return std::ranges::any_of(device->nic().qps(), [&](const nic::QueuePair* qp) {
      return qp->spec().space == &space_ && qp->has_work_in_flight();
    });
  });
}

std::vector<std::filesystem::path> Process::ptx_folders_for(const std::filesystem::path& binary) {
  for (const std::filesystem::path& folder : identity_.ptx_folders) environment_.journal.note_ptx(folder);
  environment_.journal.note_ptx(binary.string() + ".ptx");
  return identity_.ptx_folders;
}

Answer Process::serve(const protocol::Request& request, pid_t thread) {
  const auto& in = request.arguments;
  const Time now = environment_.cluster.scheduler().now();
  if (request.call == Call::kClock) return {{.values = {static_cast<std::uint64_t>(now / 1ns)}}};
  if (request.call == Call::kSleep) {
    constexpr std::uint64_t kLongestSleepNs = 86'400'000'000'000;
    return {.not_before = now + static_cast<std::int64_t>(std::min(in[0], kLongestSleepNs)) * 1ns};
  }
  if (request.call == Call::kInterface) return describe_interface(in[0], in[1]);
  if (request.call == Call::kDescribeMachine) return describe_host(false);
  const bool for_cuda = request.call == Call::kCuda;
  const cuda::Message message{in[0], in[1], thread, in[2], in[3]};
  if (!usable())
    return {{.status = for_cuda ? protocol::cuda::kNoDevice : ENODEV, .values = {identity_.host}}};
  const bool may_tear_down = request.call == Call::kIoctl || request.call == Call::kCloseDevice ||
                             request.call == Call::kExit || (for_cuda && cuda::tears_down(message));
  if (may_tear_down && delayed_.erase(thread) == 0 && has_work_in_flight()) {
    delayed_.insert(thread);
    return {.not_before = now + kTeardownTime, .again = request};
  }
  if (request.call == Call::kExit) return {};
  return for_cuda ? serve_cuda(message) : serve_device(request);
}

Answer Process::serve_cuda(const cuda::Message& message) {
  if (!cuda_) cuda_ = environment_.cuda.open_session(*this);
  cuda::Outcome outcome = cuda::serve(*cuda_, message);
  gpu::when_reached(outcome.awaited, [&environment = environment_] { environment.attention = true; });
  return {.descriptor = std::move(outcome.descriptor),
          .awaited = outcome.awaited,
          .not_before = outcome.not_before,
          .polls = outcome.polls,
          .idles = outcome.idles,
          .finish = [finish = std::move(outcome.finish)] { return protocol::Reply{finish()}; }};
}

Answer Process::describe_host(bool with_ports) {
  if (identity_.host >= cluster().hosts()) return {{ENODEV, false, {identity_.host}}};
  const std::filesystem::path root = environment_.directory / fmt::format("host{}", identity_.host);
  kernel::Sysfs& sysfs = environment_.sysfs.try_emplace(host(), root, cluster(), host()).first->second;
  if (!identity_.built_in) sysfs.complete();
  if (!identity_.built_in && with_ports) sysfs.refresh_ports();
  return {{.values = {identity_.host}}};
}

// Any program may list its interfaces, so this is no use of the hardware.
Answer Process::describe_interface(std::uint64_t index, memory::Address place) {
  const bool exists = identity_.host < cluster().hosts() && index < cluster().host().nics;
  return {{exists && space_.store(place,
                                  kernel::interface_of(cluster(), host(), static_cast<std::uint32_t>(index)))
               ? 0
               : ENODEV}};
}

Answer Process::open_device(std::uint64_t number) {
  const auto copy_of = [](const Descriptor& file) {
    return Answer{.descriptor = Descriptor(fcntl(file.get(), F_DUPFD_CLOEXEC, 0))};
  };
  if (number == protocol::kConnectionManager) {
    std::optional<kernel::cm::Manager>& manager = environment_.connection_manager;
    channels_.push_back(std::make_unique<kernel::cm::Channel>(
        manager ? *manager : manager.emplace(cluster(), environment_.loose), host(), space_,
        [this] { written(); }));
    return copy_of(channels_.back()->file());
  }
  const auto refused = [this](const std::string& feature) {
    report(Problem::kWarning,
           fmt::format("the emulated NIC does not implement {}, so the call failed.", feature));
  };
  const std::uint32_t nics = cluster().host().nics;
  if (number >= nics) return {{ENOENT}};
  const auto id = static_cast<fabric::HostId>(host() * nics + number);
  devices_.push_back(std::make_unique<kernel::uverbs::Context>(environment_.driver, id, space_, refused,
                                                               [this] { written(); }));
  return copy_of(devices_.back()->file());
}

Answer Process::serve_device(const protocol::Request& request) try {
  if (request.call == Call::kDescribe) return describe_host(true);
  if (request.call == Call::kOpenDevice) return open_device(request.arguments[0]);
  if (const auto channel = std::ranges::find(channels_, request.arguments[0], &kernel::cm::Channel::inode);
      channel != channels_.end()) {
    if (request.call == Call::kWrite) (*channel)->execute(request.arguments[1], request.arguments[2]);
    if (request.call == Call::kCloseDevice) channels_.erase(channel);
    return {{request.call == Call::kIoctl ? ENOTTY : 0}};
  }
  if (request.call == Call::kWrite) return {{EACCES}};  // as the kernel refuses a forked child
  const auto device = std::ranges::find(devices_, request.arguments[0], &kernel::uverbs::Context::inode);
  if (device == devices_.end()) return {{ENOTTY}};
  if (request.call == Call::kCloseDevice) {
    devices_.erase(device);
    return {};
  }
  kernel::uverbs::Ioctl ioctl(space_, request.arguments[1]);
  (*device)->execute(ioctl);
  return {.reply = {.values = {ioctl.descriptor_place()}}, .descriptor = ioctl.take_descriptor()};
} catch (const nic::CommandError& error) {
  return {{error.code()}};
}

}  // namespace verbatim::supervisor
