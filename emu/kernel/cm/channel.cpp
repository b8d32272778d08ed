#include "emu/kernel/cm/channel.hpp"

#include <infiniband/verbs.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <bit>

#include "emu/protocol/protocol.hpp"

namespace verbatim::kernel::cm {
namespace {

using nic::require;

void describe_connection(const Id& id, ib_uverbs_qp_attr& reply) {
  const bool reliable = id.service != fabric::Service::kUc;
  require(id.remote_qp != 0, EINVAL, "the peer's QP is not known yet");
  if (reply.qp_state == IBV_QPS_RTR) {
    reply.qp_attr_mask = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                         (reliable ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0);
    reply.ah_attr = address_vector(id.path);
    reply.path_mtu = id.mtu;
    reply.dest_qp_num = id.remote_qp;
    reply.rq_psn = id.receive_psn;
    reply.max_dest_rd_atomic = id.responder_resources;
    return;
  }
  require(reply.qp_state == IBV_QPS_RTS, EINVAL, "no such state");
  reply.qp_attr_mask =
      IBV_QP_STATE | IBV_QP_SQ_PSN |
      (reliable ? IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT : 0);
  reply.sq_psn = id.send_psn;
  reply.retry_cnt = id.retry_count;
  reply.rnr_retry = id.rnr_retry;
  reply.max_rd_atomic = id.initiator_depth;
  reply.timeout = id.ack_timeout;
}

}  // namespace

Channel::Channel(Manager& manager, std::uint32_t host, memory::AddressSpace& space,
                 std::function<void()> raised)
    : manager_(manager), host_(host), space_(space), raised_(std::move(raised)) {
  std::array<int, 2> ends{};
  require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0, EMFILE,
          "no socket for events");
  ours_ = Descriptor(ends[0]);
  theirs_ = Descriptor(ends[1]);
  struct stat status {};
  fstat(theirs_.get(), &status);
  inode_ = status.st_ino;
}

// NOLINTNEXTLINE(bugprone-exception-escape): only ids in a state that allows it are disconnected
Channel::~Channel() { manager_.close(*this); }

void Channel::raise(const Event& event) {
  events_.push_back(event);
  raised_();
}

bool Channel::deliver() {
  if (events_.empty() || std::exchange(readable_, true)) return false;
  return send(ours_.get(), "", 1, MSG_DONTWAIT | MSG_NOSIGNAL) == 1;
}

template <class Test>
std::deque<Channel::Event> Channel::withdraw(Test test) {
  const auto rest = std::stable_partition(events_.begin(), events_.end(), test);
  std::deque<Event> taken(events_.begin(), rest);
  events_.erase(events_.begin(), rest);
  if (char token = 0; events_.empty() && std::exchange(readable_, false))
    recv(theirs_.get(), &token, 1, MSG_DONTWAIT);
  return taken;
}

// Older libraries know fewer fields.
template <class T>
T Channel::input() const {
  T command{};
  require(space_.read(body_, std::as_writable_bytes(std::span(&command, 1))
                                 .first(std::min<std::size_t>(sizeof command, header_.in))),
          EFAULT, "the command cannot be read");
  return command;
}

template <class T>
void Channel::output(memory::Address place, const T& reply, std::size_t size) const {
  require(space_.write(place,
                       std::as_bytes(std::span(&reply, 1)).first(std::min<std::size_t>(size, header_.out))),
          EFAULT, "the reply cannot be written");
}

Id& Channel::own(std::uint32_t number) const {
  Id& id = manager_.get(number);
  require(id.channel == this, EINVAL, "the identifier is another channel's");
  return id;
}

void Channel::execute(memory::Address command, std::uint64_t size) {
  require(size >= sizeof header_ && space_.load(command, header_) && sizeof header_ + header_.in <= size,
          EINVAL, "the command is cut short");
  body_ = command + sizeof header_;
  dispatch(header_.cmd);
}

void Channel::dispatch(std::uint32_t command) {
  switch (command) {
    case RDMA_USER_CM_CMD_CREATE_ID: return create_id();
    case RDMA_USER_CM_CMD_DESTROY_ID: return destroy_id();
    case RDMA_USER_CM_CMD_MIGRATE_ID: return migrate_id();
    case RDMA_USER_CM_CMD_GET_EVENT: return get_event();
    case RDMA_USER_CM_CMD_QUERY_ROUTE: return query_route();
    case RDMA_USER_CM_CMD_INIT_QP_ATTR: return init_qp_attr();
    case RDMA_USER_CM_CMD_SET_OPTION: return set_option();
    case RDMA_USER_CM_CMD_JOIN_IP_MCAST: return join();
    case RDMA_USER_CM_CMD_LEAVE_MCAST: return leave();
    case RDMA_USER_CM_CMD_BIND_IP: {
      const auto in = input<rdma_ucm_bind_ip>();
      return manager_.bind(own(in.id), Endpoint::from(in.addr));
    }
    case RDMA_USER_CM_CMD_RESOLVE_IP: {
      const auto in = input<rdma_ucm_resolve_ip>();
      const Endpoint remote = Endpoint::from(in.dst_addr);
      return manager_.resolve_address(
          own(in.id),
          in.src_addr.sin6_family != 0 ? Endpoint::from(in.src_addr) : Endpoint::any(remote.ipv4()), remote);
    }
    case RDMA_USER_CM_CMD_RESOLVE_ROUTE:
      return manager_.resolve_route(own(input<rdma_ucm_resolve_route>().id));
    case RDMA_USER_CM_CMD_LISTEN: return manager_.listen(own(input<rdma_ucm_listen>().id));
    case RDMA_USER_CM_CMD_CONNECT: {
      const auto in = input<rdma_ucm_connect>();
      return manager_.connect(own(in.id), in.conn_param);
    }
    case RDMA_USER_CM_CMD_ACCEPT: {
      const auto in = input<rdma_ucm_accept>();
      if (in.conn_param.valid != 0) own(in.id).user_handle = in.uid;
      return manager_.accept(own(in.id), in.conn_param);
    }
    case RDMA_USER_CM_CMD_REJECT: {
      const auto in = input<rdma_ucm_reject>();
      return manager_.reject(own(in.id), in.reason != 0 ? in.reason : rej::kConsumerDefined,
                             std::span(in.private_data).first(in.private_data_len));
    }
    case RDMA_USER_CM_CMD_DISCONNECT: return manager_.disconnect(own(input<rdma_ucm_disconnect>().id));
    case RDMA_USER_CM_CMD_NOTIFY: return manager_.notify_established(own(input<rdma_ucm_notify>().id));
    // These take AF_IB too. librdmacm tries one at its start, and then keeps to those above.
    default: throw nic::CommandError(EAFNOSUPPORT, "only IP addresses are served");
  }
}

void Channel::create_id() {
  const auto in = input<rdma_ucm_create_id>();
  fabric::Service service = in.ps == RDMA_PS_TCP ? fabric::Service::kRc : fabric::Service::kUd;
  require(in.ps == RDMA_PS_TCP || in.ps == RDMA_PS_UDP || in.ps == RDMA_PS_IPOIB || in.ps == RDMA_PS_IB,
          EINVAL, "no such port space");
  if (in.ps == RDMA_PS_IB && in.qp_type != IBV_QPT_UD)
    service = in.qp_type == IBV_QPT_UC ? fabric::Service::kUc : fabric::Service::kRc;
  Id& id = manager_.create(*this, in.ps, service);
  id.user_handle = in.uid;
  output(in.response, rdma_ucm_create_id_resp{id.number});
}

// Requests that the program has not yet seen go with their listener.
void Channel::destroy_id() {
  const auto in = input<rdma_ucm_destroy_id>();
  const std::uint32_t reported = own(in.id).events_reported;
  for (const Event& event : withdraw([&](const Event& each) { return each.owner == in.id; })) {
    if (event.fields.id != in.id) manager_.destroy(manager_.get(event.fields.id));
  }
  withdraw([&](const Event& each) { return each.fields.id == in.id; });
  manager_.destroy(own(in.id));
  output(in.response, rdma_ucm_destroy_id_resp{reported});
}

void Channel::migrate_id() {
  const auto in = input<rdma_ucm_migrate_id>();
  Id& id = manager_.get(in.id);
  require(&id.channel->space_ == &space_, EINVAL, "the identifier is another process's");
  for (const Event& event :
       std::exchange(id.channel, this)->withdraw([&](const Event& each) { return each.owner == in.id; })) {
    manager_.get(event.fields.id).channel = this;
    raise(event);
  }
  output(in.response, rdma_ucm_migrate_resp{id.events_reported});
}

void Channel::get_event() {
  require(!events_.empty(), EAGAIN, "no event waits");
  const Event event = events_.front();
  output(input<rdma_ucm_get_event>().response, event.fields);
  events_.pop_front();
  withdraw([](const Event& /*each*/) { return false; });
  Id& owner = manager_.get(event.owner);
  ++owner.events_reported;
  if (event.membership != 0) ++owner.memberships[event.membership];
}

void Channel::query_route() {
  const auto in = input<rdma_ucm_query>();
  const Id& id = own(in.id);
  rdma_ucm_query_route_resp reply{};
  const std::uint32_t scope = id.nic != nullptr ? protocol::kFirstInterface + manager_.index_of(*id.nic) : 0;
  if (id.state != Id::State::kIdle) reply.src_addr = id.local.to_socket_address(scope);
  if (id.remote) reply.dst_addr = id.remote->to_socket_address(scope);
  if (id.nic != nullptr) {
    ib_user_path_rec& record = reply.ib_route[0];
    reply.node_guid = std::bit_cast<std::uint64_t>(nic::guid_of(id.nic->id()));
    reply.port_num = 1;
    reply.num_paths = id.mtu != 0 ? 1 : 0;
    std::ranges::copy(nic::gid_of(id.nic->id(), !id.nic->is_infiniband() && id.local.ipv4()), record.sgid);
    std::ranges::copy(id.path.remote_gid, record.dgid);
    record.slid = id.nic->is_infiniband() ? htons(nic::lid_of(id.nic->id())) : 0;
    record.dlid = htons(id.path.remote_lid);
    record.flow_label = htonl(id.path.flow_label);
    record.reversible = record.numb_path = 1;
    record.mtu = id.mtu;
    record.pkey = 0xffff;
    record.hop_limit = id.path.hop_limit;
    record.traffic_class = id.path.traffic_class;
    record.sl = id.path.service_level;
    record.packet_life_time = kPacketLifetime;
  }
  output(in.response, reply, offsetof(rdma_ucm_query_route_resp, ibdev_index));
}

void Channel::init_qp_attr() {
  const auto in = input<rdma_ucm_init_qp_attr>();
  const Id& id = own(in.id);
  require(id.nic != nullptr, EINVAL, "the identifier has no device");
  ib_uverbs_qp_attr reply{};
  reply.qp_state = in.qp_state;
  reply.port_num = 1;
  if (id.is_datagram()) {
    reply.qp_attr_mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY;
    reply.qkey = kUdpQkey;
  } else if (in.qp_state == IBV_QPS_INIT) {
    reply.qp_attr_mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
    if (id.state >= Id::State::kRequestSent)
      reply.qp_access_flags =
          IBV_ACCESS_REMOTE_WRITE |
          (id.responder_resources > 0 ? IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC : 0);
  } else {
    describe_connection(id, reply);
  }
  output(in.response, reply);
}

void Channel::set_option() {
  const auto in = input<rdma_ucm_set_option>();
  Id& id = own(in.id);
  require(in.level == RDMA_OPTION_ID && in.optname <= RDMA_OPTION_ID_ACK_TIMEOUT, ENOSYS, "no such option");
  const bool is_byte = in.optname == RDMA_OPTION_ID_TOS || in.optname == RDMA_OPTION_ID_ACK_TIMEOUT;
  std::uint32_t value = 0;
  require(in.optlen == (is_byte ? 1 : sizeof value), EINVAL, "the value has the wrong size");
  require(space_.read(in.optval, std::as_writable_bytes(std::span(&value, 1)).first(in.optlen)), EFAULT,
          "the value cannot be read");
  switch (in.optname) {
    case RDMA_OPTION_ID_TOS: id.path.traffic_class = static_cast<std::uint8_t>(value); return;
    case RDMA_OPTION_ID_REUSEADDR: id.reuses_address = value != 0; return;
    case RDMA_OPTION_ID_AFONLY: id.one_family = value != 0; return;
    default:
      require(!id.is_datagram(), EINVAL, "a datagram has no ACK");
      id.ack_timeout = static_cast<std::uint8_t>(value & 31);
  }
}

void Channel::join() {
  const auto in = input<rdma_ucm_join_ip_mcast>();
  output(in.response, rdma_ucm_create_id_resp{manager_.join(own(in.id), Endpoint::from(in.addr), in.uid)});
}

void Channel::leave() {
  const auto in = input<rdma_ucm_destroy_id>();
  withdraw([&](const Event& each) { return each.membership == in.id; });
  output(in.response, rdma_ucm_destroy_id_resp{manager_.leave(*this, in.id)});
}

}  // namespace verbatim::kernel::cm
