// XRC domains and XRC target (receive) QPs. Unlike other verbs objects, these are shared by the processes of
// a host, and last until every process has destroyed its handle.
#include <fcntl.h>
#include <fmt/core.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/ib_user_verbs.h>
#include <sys/stat.h>

#include "emu/kernel/uverbs/handlers.hpp"

namespace verbatim::kernel::uverbs {

// An XRC target QP. It forwards its asynchronous events to every context that has it open.
class XrcTarget final : public nic::EventSink {
 public:
  XrcTarget(Context& context, std::uint32_t xrcd)
      : nic_(context.nic()),
        space_(context.space().owner(), /*pid=*/0, context.space().rank()),
        number_(nic_.create_qp(
            {.space = &space_, .service = fabric::Service::kXrc, .events = this, .xrcd = xrcd})) {}
  XrcTarget(const XrcTarget&) = delete;
  XrcTarget& operator=(const XrcTarget&) = delete;
  ~XrcTarget() override { nic_.destroy_qp(number_); }

  std::uint32_t number() const { return number_; }
  void add_handle(Events& events) { ++handle_counts_[&events]; }
  void remove_handle(Events& events) {
    if (--handle_counts_[&events] == 0) handle_counts_.erase(&events);
  }

  void completion_event(std::uint32_t /*cq*/) override {}
  void async_event(nic::AsyncEvent event, std::uint32_t number) override {
    for (const auto& [events, count] : handle_counts_) events->async_event(event, number);
  }

 private:
  std::map<Events*, unsigned> handle_counts_;  // how many handles each context holds
  nic::Nic& nic_;
  // The QP may outlive the process that created it, so it has an empty address space of its own.
  memory::AddressSpace space_;
  std::uint32_t number_;
};

struct XrcDomain {
  std::uint32_t number;
  FileDescriptor file;  // The file that names the domain stays open, so that its inode number is not reused.
  std::map<std::uint32_t, std::weak_ptr<XrcTarget>> targets{};  // by QP number
};

namespace {

XrcDomain& get_xrc_domain(Context& context, Handle xrcd) {
  return *static_cast<XrcDomain*>(context.objects().get(xrcd, ObjectKind::kXrcd).xrc_reference.get());
}

std::shared_ptr<XrcDomain> create_xrc_domain(Context& context, FileDescriptor file) {
  return std::make_shared<XrcDomain>(
      XrcDomain{.number = context.nic().allocate_xrcd(), .file = std::move(file)});
}

// Opens the domain that the command's file names, or creates it if the flags allow that.
std::shared_ptr<XrcDomain> open_named_xrc_domain(Context& context, const ib_uverbs_open_xrcd& command) {
  const std::string path = fmt::format("/proc/{}/fd/{}", context.space().pid(), command.fd);
  FileDescriptor file(open(path.c_str(), O_PATH | O_CLOEXEC));
  struct stat status {};
  require(fstat(file.get(), &status) == 0, EBADF, "the descriptor is not open");
  const XrcDomainKey key{.nic = context.nic().id(), .file_system = status.st_dev, .inode = status.st_ino};
  std::weak_ptr<XrcDomain>& entry = context.driver().xrc_domains[key];
  std::shared_ptr<XrcDomain> domain = entry.lock();
  if (domain) {
    require((command.oflags & O_EXCL) == 0, EINVAL, "the file already names an XRC domain");
    return domain;
  }
  require((command.oflags & O_CREAT) != 0, EAGAIN, "the file does not name an XRC domain");
  domain = create_xrc_domain(context, std::move(file));
  entry = domain;
  return domain;
}

// Returns an entry for the context's object table that keeps the target alive.
Object make_xrc_target_object(Context& context, Handle xrcd, const std::shared_ptr<XrcTarget>& target) {
  Events& events = context.events();
  target->add_handle(events);
  // This deleter frees nothing itself. It owns a reference to the target, and unregisters this handle.
  const auto release = [target, &events](void* /*unused*/) { target->remove_handle(events); };
  return {.kind = ObjectKind::kQp,
          .number = target->number(),
          .dependencies = {xrcd},
          .xrc_reference = std::shared_ptr<void>(target.get(), release)};
}

}  // namespace

void open_xrcd(Context& context, Ioctl& ioctl) {
  const auto command = ioctl.input<ib_uverbs_open_xrcd>(UVERBS_ATTR_CORE_IN);
  const bool is_named = static_cast<int>(command.fd) != -1;
  const std::shared_ptr<XrcDomain> domain =
      is_named ? open_named_xrc_domain(context, command) : create_xrc_domain(context, FileDescriptor());
  const Handle handle =
      context.objects().add({.kind = ObjectKind::kXrcd, .number = domain->number, .xrc_reference = domain});
  ioctl.output(UVERBS_ATTR_CORE_OUT, static_cast<std::uint32_t>(handle));
}

Object create_xrc_target(Context& context, Handle xrcd) {
  XrcDomain& domain = get_xrc_domain(context, xrcd);
  const auto target = std::make_shared<XrcTarget>(context, domain.number);
  domain.targets[target->number()] = target;
  return make_xrc_target_object(context, xrcd, target);
}

void open_qp(Context& context, Ioctl& ioctl) {
  const auto command = ioctl.input<ib_uverbs_open_qp>(UVERBS_ATTR_CORE_IN);
  const Handle xrcd = command.pd_handle;  // This command passes the XRC domain in the field for the PD.
  const std::shared_ptr<XrcTarget> target = get_xrc_domain(context, xrcd).targets[command.qpn].lock();
  require(target != nullptr && command.qp_type == IB_UVERBS_QPT_XRC_TGT, EINVAL,
          "the domain has no target QP with that number");
  const Handle handle = context.objects().add(make_xrc_target_object(context, xrcd, target));
  context.events().add_source({ObjectKind::kQp, command.qpn},
                              {.handle = handle,
                               .user_handle = command.user_handle,
                               .async_file = context.events().first_async_file()});
  ib_uverbs_create_qp_resp reply{};
  reply.qp_handle = static_cast<std::uint32_t>(handle);
  reply.qpn = command.qpn;
  ioctl.output(UVERBS_ATTR_CORE_OUT, reply);
}

}  // namespace verbatim::kernel::uverbs
