#include "emu/kernel/uverbs/context.hpp"

namespace verbatim::kernel::uverbs {

Context::Context(Driver& driver, fabric::HostId nic_id, memory::AddressSpace& space,
                 ProcessCallbacks callbacks)
    : driver_(driver),
      nic_(driver.cluster.nic(nic_id)),
      space_(space),
      callbacks_(std::move(callbacks)),
      pages_(nic_),
      events_(callbacks_.on_event),
      objects_(nic_) {
  update_clock_pages();
  nic_.subscribe(events_);
}

bool Context::poll_doorbells(Time* cpu_busy_until) {
  const DevicePages::Doorbells doorbells = pages_.poll_doorbells(cpu_busy_until);
  // All CQs share one doorbell register, so any of them may be the one that was armed.
  if (doorbells.cq_armed || must_recheck_armed_cqs_) {
    must_recheck_armed_cqs_ = false;
    for (const std::uint32_t cq : events_.cqs_with_listeners())
      must_recheck_armed_cqs_ |= nic_.cq(cq).notify_if_armed();
  }
  return doorbells.send_rang;
}

EventFile* Context::async_event_file(const Ioctl& ioctl, Ioctl::AttributeId id) {
  if (!ioctl.has(id)) return events_.first_async_file();
  return &events_.get_file(EventFileKind::kAsync, space_.pid(), ioctl.value(id));
}

void Context::fail_unsupported(const std::string& feature) const {
  callbacks_.on_unsupported(feature);
  throw nic::CommandError(EOPNOTSUPP, "the emulated NIC does not implement this feature");
}

}  // namespace verbatim::kernel::uverbs
