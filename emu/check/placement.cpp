// The rules of payload that depend on the order in which a write's bytes become visible: flags inside
// payload, as in NCCL's LL and LL128 protocols, and signals through a key with relaxed ordering.
#include <fmt/core.h>

#include <fstream>

#include "emu/check/data_rules.hpp"
#include "emu/gpu/sm/polls.hpp"

namespace verbatim::check {
namespace {

bool has_loaded_nvshmem(const memory::AddressSpace& space) {
  std::ifstream maps(fmt::format("/proc/{}/maps", space.pid()));
  for (std::string line; std::getline(maps, line);) {
    if (line.find("/nvshmem_transport_") != std::string::npos) return true;
  }
  return false;
}

// What a poll relies on, as far as its code shows.
Placement needed_by(const gpu::Instruction& load) {
  // The lanes pass a flag's news among them: LL128 has one flag for 128 bytes.
  if (gpu::ends_in_vote(load)) return Placement::kLine;
  // The flag comes in one load with its data: LL has one for every 4 bytes.
  const bool brings_data = load.count > 1 || !gpu::find_test(load).whole;
  return brings_data ? Placement::kLoad : Placement::kMessage;
}

}  // namespace

void DataRules::note_placement(const nic::QueuePair& qp, const fabric::Packet& request, Process& target,
                               Message& message) {
  Queue& queue = *message.queue;
  const fabric::OpcodeTraits& kind = traits(request.rdma().opcode);
  if (qp.nic().keys().find(request.rdma().remote.rkey)->relaxed) {
    message.placement = std::max(message.placement, Placement::kLine);
    if (!kind.immediate && message.length <= kFlagBytes) {
      // NVSHMEM registers its heap this way by default. Its users cannot mend that in their code, so its
      // signals count as ordered, and one warning names the setting.
      if (!target.uses_nvshmem) target.uses_nvshmem = has_loaded_nvshmem(*target.space);
      message.relaxed = !*target.uses_nvshmem;
      message.may_pass = message.relaxed ? 0 : queue.last_write;
      queue.has_relaxed = queue.has_relaxed || message.relaxed;
    }
  }
  if (kind.operation == fabric::Operation::kWrite) queue.last_write = message.tick;
}

void DataRules::check_passing(const Process& process, const Site& site, const Message& signal) {
  if (signal.may_pass <= process.knows->of(signal.queue->agent)) return;
  // The same pair of lines for all, so that they fold into one finding.
  ledger_.report(as_warning(rule::kEarlyRead), {.rank = site.rank}, {}, [&] {
    return Lines{
        "has let NVSHMEM register memory with relaxed ordering, so a signal may pass the data before it",
        fmt::format("the first was seen by {}, and is {}", ledger_.sites.describe(site),
                    ledger_.describe(signal)),
        "that is NVSHMEM's default. Set NVSHMEM_IB_ENABLE_RELAXED_ORDERING=0 to rule it out"};
  });
}

void DataRules::report_unsafe_poll(const Site& site, const Message& message, const char* what) {
  ledger_.report(as_warning(rule::kEarlyRead), site, message.site, [&] {
    const char* cause = "a NIC writes from the first byte to the last. Poll the last, or a signal behind it";
    if (message.placement == Placement::kLine)
      cause =
          "its key has relaxed ordering, so its bytes may land in any order. Wait for a signal behind it, "
          "through a key without that";
    if (message.placement == Placement::kLoad)
      cause =
          "under spraying or adaptive routing its packets may land in any order. Wait for a signal behind "
          "it. NCCL does so with NCCL_PROTO=^LL128";
    return Lines{what, "the payload is that of " + ledger_.describe(message), cause};
  });
}

void DataRules::poll_payload(Process& process, const gpu::Access& access, const Site& site, Message& message,
                             memory::Address end) {
  if (message.polled_end == 0) {
    if (message.placement != Placement::kMessage && message.placement > needed_by(*access.instruction))
      report_unsafe_poll(site, message, "polls a byte of a payload, which tells nothing of its other bytes");
    add_news(process.knows.change(), message);
    message.queue->poller = &process;
  }
  message.polled_end = std::max(message.polled_end, end);
}

void DataRules::read_polled_payload(const Site& site, const Message& message, memory::Address end) {
  if (message.placement != Placement::kMessage || end > message.polled_end)
    report_unsafe_poll(site, message, "reads bytes of a payload that its poll of other bytes does not cover");
}

}  // namespace verbatim::check
