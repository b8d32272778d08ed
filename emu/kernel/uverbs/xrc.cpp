// XRC domains and receive QPs, which the processes of a host share.
#include <fcntl.h>
#include <fmt/core.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/ib_user_verbs.h>
#include <sys/stat.h>

#include "emu/kernel/uverbs/context.hpp"

namespace verbatim::kernel::uverbs {

class XrcTarget;

struct XrcDomain {
  std::uint32_t number;
  Descriptor file;  // held, so that its inode's number is not used again
  std::map<std::uint32_t, std::weak_ptr<XrcTarget>> targets{};
};

// It may outlive the process that made it, and so has an empty address space of its own.
class XrcTarget final : public nic::EventSink {
 public:
  XrcTarget(Context& context, std::uint32_t xrcd)
      : nic_(context.nic()),
        space_(context.space().owner(), 0, context.space().rank()),
        number_(nic_.create_qp(
            {.space = &space_, .service = fabric::Service::kXrc, .events = this, .xrcd = xrcd})) {}
  XrcTarget(const XrcTarget&) = delete;
  XrcTarget& operator=(const XrcTarget&) = delete;
  ~XrcTarget() override { nic_.destroy_qp(number_); }

  std::uint32_t number() const { return number_; }
  void completion_event(std::uint32_t /*cq*/) override {}
  void async_event(nic::AsyncEvent event, std::uint32_t number) override {
    for (const auto& [events, handles] : holders) events->async_event(event, number);
  }

  std::map<Events*, unsigned> holders;

 private:
  nic::Nic& nic_;
  memory::AddressSpace space_;
  std::uint32_t number_;
};

namespace {

using Kind = Object::Kind;

XrcDomain& domain_of(Context& context, Handle xrcd) {
  return *static_cast<XrcDomain*>(context.objects().get(xrcd, Kind::kXrcd).shared.get());
}

Object hold(Context& context, Handle xrcd, const std::shared_ptr<XrcTarget>& target) {
  Events* const events = &context.events();
  ++target->holders[events];
  const auto let_go = [target, events](void* /*unused*/) {
    if (--target->holders[events] == 0) target->holders.erase(events);
  };
  return {.kind = Kind::kQp,
          .number = target->number(),
          .uses = {xrcd},
          .shared = std::shared_ptr<void>(target.get(), let_go)};
}

}  // namespace

void open_xrcd(Context& context, Ioctl& ioctl) {
  const auto command = ioctl.input<ib_uverbs_open_xrcd>(UVERBS_ATTR_CORE_IN);
  std::weak_ptr<XrcDomain> unnamed;
  std::weak_ptr<XrcDomain>* known = &unnamed;
  Descriptor file;
  if (static_cast<int>(command.fd) != -1) {
    file = Descriptor(
        open(fmt::format("/proc/{}/fd/{}", context.space().pid(), command.fd).c_str(), O_PATH | O_CLOEXEC));
    struct stat status {};
    require(fstat(file.get(), &status) == 0, EBADF, "no such descriptor");
    known = &context.driver().xrc_domains[{context.nic().id(), status.st_dev, status.st_ino}];
    require(!known->expired() || (command.oflags & O_CREAT) != 0, EAGAIN, "that file names no domain");
    require(known->expired() || (command.oflags & O_EXCL) == 0, EINVAL, "that file names a domain already");
  }
  std::shared_ptr<XrcDomain> domain = known->lock();
  if (!domain)
    *known = domain = std::make_shared<XrcDomain>(XrcDomain{context.nic().allocate_xrcd(), std::move(file)});
  const Handle handle =
      context.objects().add({.kind = Kind::kXrcd, .number = domain->number, .shared = domain});
  ioctl.output(UVERBS_ATTR_CORE_OUT, static_cast<std::uint32_t>(handle));
}

Object create_xrc_target(Context& context, Handle xrcd) {
  XrcDomain& domain = domain_of(context, xrcd);
  const auto target = std::make_shared<XrcTarget>(context, domain.number);
  domain.targets[target->number()] = target;
  return hold(context, xrcd, target);
}

// The field of the PD holds the domain.
void open_qp(Context& context, Ioctl& ioctl) {
  const auto command = ioctl.input<ib_uverbs_open_qp>(UVERBS_ATTR_CORE_IN);
  const std::shared_ptr<XrcTarget> target = domain_of(context, command.pd_handle).targets[command.qpn].lock();
  require(target != nullptr && command.qp_type == IB_UVERBS_QPT_XRC_TGT, EINVAL,
          "the domain has no such receive QP");
  const Handle handle = context.objects().add(hold(context, command.pd_handle, target));
  context.events().add(Kind::kQp, command.qpn,
                       {handle, command.user_handle, context.events().first_async_file()});
  ioctl.output(UVERBS_ATTR_CORE_OUT, std::array{static_cast<std::uint32_t>(handle), command.qpn});
}

}  // namespace verbatim::kernel::uverbs
