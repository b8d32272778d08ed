#include "emu/kernel/cm/channel.hpp"

#include <infiniband/verbs.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <bit>

#include "emu/kernel/device_info.hpp"
#include "emu/protocol/protocol.hpp"

namespace verbatim::kernel::cm {
namespace {

using nic::require;

// The next three functions fill in the attributes with which librdmacm moves an id's QP to each state.
void fill_init_attributes(const Id& id, ib_uverbs_qp_attr& attributes) {
  attributes.qp_attr_mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
  if (!id.has_started_connecting()) return;
  attributes.qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
  if (id.responder_resources > 0)
    attributes.qp_access_flags |= IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
}

void fill_rtr_attributes(const Id& id, ib_uverbs_qp_attr& attributes) {
  attributes.qp_attr_mask = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
  if (id.service != fabric::Service::kUc)
    attributes.qp_attr_mask |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
  attributes.ah_attr = to_ah_attr(id.path);
  attributes.path_mtu = id.mtu_code;
  attributes.dest_qp_num = id.remote_qp;
  attributes.rq_psn = id.receive_psn;
  attributes.max_dest_rd_atomic = id.responder_resources;
}

void fill_rts_attributes(const Id& id, ib_uverbs_qp_attr& attributes) {
  attributes.qp_attr_mask = IBV_QP_STATE | IBV_QP_SQ_PSN;
  if (id.service != fabric::Service::kUc)
    attributes.qp_attr_mask |= IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT;
  attributes.sq_psn = id.send_psn;
  attributes.retry_cnt = id.retry_count;
  attributes.rnr_retry = id.rnr_retry;
  attributes.max_rd_atomic = id.initiator_depth;
  attributes.timeout = id.ack_timeout;
}

// The id must be bound to a NIC.
ib_user_path_rec make_path_record(const Id& id) {
  const bool is_infiniband = id.nic->is_infiniband();
  ib_user_path_rec record{};
  std::ranges::copy(nic::gid_of(id.nic->id(), !is_infiniband && id.local.is_ipv4()), record.sgid);
  std::ranges::copy(id.path.remote_gid, record.dgid);
  if (is_infiniband) record.slid = htons(nic::lid_of(id.nic->id()));
  record.dlid = htons(id.path.remote_lid);
  record.flow_label = htonl(id.path.flow_label);
  record.reversible = 1;
  record.numb_path = 1;
  record.mtu = id.mtu_code;
  record.pkey = kDefaultPkey;
  record.hop_limit = id.path.hop_limit;
  record.traffic_class = id.path.traffic_class;
  record.sl = id.path.service_level;
  record.packet_life_time = kPacketLifetimeExponent;
  return record;
}

fabric::Service service_for_port_space(std::uint16_t port_space, std::uint8_t qp_type) {
  switch (port_space) {
    case RDMA_PS_TCP: return fabric::Service::kRc;
    case RDMA_PS_UDP:
    case RDMA_PS_IPOIB: return fabric::Service::kUd;
    case RDMA_PS_IB:
      if (qp_type == IBV_QPT_UD) return fabric::Service::kUd;
      return qp_type == IBV_QPT_UC ? fabric::Service::kUc : fabric::Service::kRc;
    default: throw nic::CommandError(EINVAL, "the port space is unknown");
  }
}

}  // namespace

Channel::Channel(Manager& manager, std::uint32_t host, memory::AddressSpace& space,
                 std::function<void()> on_event)
    : manager_(manager), host_(host), space_(space), on_event_(std::move(on_event)) {
  std::array<int, 2> ends{};
  require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0, EMFILE,
          "the socket for events cannot be created");
  simulator_end_ = FileDescriptor(ends[0]);
  process_end_ = FileDescriptor(ends[1]);
  struct stat status {};
  fstat(process_end_.get(), &status);
  inode_ = status.st_ino;
}

// NOLINTNEXTLINE(bugprone-exception-escape): an id is disconnected only in a state that allows it
Channel::~Channel() { manager_.destroy_ids_of(*this); }

void Channel::enqueue_event(const Event& event) {
  events_.push_back(event);
  on_event_();
}

bool Channel::deliver_events() {
  if (events_.empty() || is_readable_) return false;
  is_readable_ = true;
  const char byte = 0;
  return send(simulator_end_.get(), &byte, 1, MSG_DONTWAIT | MSG_NOSIGNAL) == 1;
}

void Channel::clear_readable_if_empty() {
  if (!events_.empty() || !is_readable_) return;
  is_readable_ = false;
  char byte = 0;
  recv(process_end_.get(), &byte, 1, MSG_DONTWAIT);
}

template <class Predicate>
std::deque<Channel::Event> Channel::extract_events(Predicate matches) {
  const auto first_kept = std::stable_partition(events_.begin(), events_.end(), matches);
  std::deque<Event> extracted(events_.begin(), first_kept);
  events_.erase(events_.begin(), first_kept);
  clear_readable_if_empty();
  return extracted;
}

// An older librdmacm sends a shorter struct. The fields that it lacks are left as zeros.
template <class T>
T Channel::read_command() const {
  T command{};
  const std::size_t size = std::min<std::size_t>(sizeof command, header_.in);
  require(space_.read(body_address_, std::as_writable_bytes(std::span(&command, 1)).first(size)), EFAULT,
          "the command cannot be read");
  return command;
}

template <class T>
void Channel::write_response(memory::Address address, const T& response, std::size_t size) const {
  const std::size_t size_that_fits = std::min<std::size_t>(size, header_.out);
  require(space_.write(address, std::as_bytes(std::span(&response, 1)).first(size_that_fits)), EFAULT,
          "the response cannot be written");
}

Id& Channel::get_own_id(std::uint32_t number) const {
  Id& id = manager_.get_id(number);
  require(id.channel == this, EINVAL, "the id belongs to another channel");
  return id;
}

void Channel::execute(memory::Address command, std::uint64_t size) {
  require(size >= sizeof header_ && space_.load(command, header_), EINVAL, "the header cannot be read");
  require(sizeof header_ + header_.in <= size, EINVAL, "the command is shorter than its header says");
  body_address_ = command + sizeof header_;
  dispatch(header_.cmd);
}

void Channel::dispatch(std::uint32_t command) {
  switch (command) {
    case RDMA_USER_CM_CMD_CREATE_ID: return create_id();
    case RDMA_USER_CM_CMD_DESTROY_ID: return destroy_id();
    case RDMA_USER_CM_CMD_MIGRATE_ID: return migrate_id();
    case RDMA_USER_CM_CMD_BIND_IP: return bind();
    case RDMA_USER_CM_CMD_RESOLVE_IP: return resolve_address();
    case RDMA_USER_CM_CMD_CONNECT: return connect();
    case RDMA_USER_CM_CMD_ACCEPT: return accept();
    case RDMA_USER_CM_CMD_REJECT: return reject();
    case RDMA_USER_CM_CMD_GET_EVENT: return get_event();
    case RDMA_USER_CM_CMD_QUERY_ROUTE: return query_route();
    case RDMA_USER_CM_CMD_INIT_QP_ATTR: return init_qp_attr();
    case RDMA_USER_CM_CMD_SET_OPTION: return set_option();
    case RDMA_USER_CM_CMD_JOIN_IP_MCAST: return join_multicast();
    case RDMA_USER_CM_CMD_LEAVE_MCAST: return leave_multicast();
    case RDMA_USER_CM_CMD_RESOLVE_ROUTE:
      return manager_.resolve_route(get_own_id(read_command<rdma_ucm_resolve_route>().id));
    case RDMA_USER_CM_CMD_LISTEN: return manager_.listen(get_own_id(read_command<rdma_ucm_listen>().id));
    case RDMA_USER_CM_CMD_DISCONNECT:
      return manager_.disconnect(get_own_id(read_command<rdma_ucm_disconnect>().id));
    case RDMA_USER_CM_CMD_NOTIFY:
      return manager_.notify_established(get_own_id(read_command<rdma_ucm_notify>().id));
    // The other commands also take AF_IB addresses. librdmacm tries one at start-up, and after this error it
    // uses only the commands above.
    default: throw nic::CommandError(EAFNOSUPPORT, "only IP addresses are supported");
  }
}

void Channel::create_id() {
  const auto command = read_command<rdma_ucm_create_id>();
  Id& id = manager_.create_id(*this, command.ps, service_for_port_space(command.ps, command.qp_type));
  id.user_handle = command.uid;
  write_response(command.response, rdma_ucm_create_id_resp{.id = id.number});
}

void Channel::destroy_id() {
  const auto command = read_command<rdma_ucm_destroy_id>();
  const std::uint32_t events_reported = get_own_id(command.id).events_reported;
  // Destroying a listener also destroys the ids of the requests that the program has not seen yet.
  for (const Event& event : extract_events([&](const Event& each) { return each.owner_id == command.id; })) {
    if (event.response.id != command.id) manager_.destroy_id(manager_.get_id(event.response.id));
  }
  extract_events([&](const Event& each) { return each.response.id == command.id; });
  manager_.destroy_id(get_own_id(command.id));
  write_response(command.response, rdma_ucm_destroy_id_resp{.events_reported = events_reported});
}

// Moves an id to this channel, with its queued events and the ids of the requests among them.
void Channel::migrate_id() {
  const auto command = read_command<rdma_ucm_migrate_id>();
  Id& id = manager_.get_id(command.id);
  Channel& previous = *id.channel;
  require(&previous.space_ == &space_, EINVAL, "the id belongs to another process");
  id.channel = this;
  for (const Event& event :
       previous.extract_events([&](const Event& each) { return each.owner_id == id.number; })) {
    manager_.get_id(event.response.id).channel = this;
    enqueue_event(event);
  }
  write_response(command.response, rdma_ucm_migrate_resp{.events_reported = id.events_reported});
}

void Channel::bind() {
  const auto command = read_command<rdma_ucm_bind_ip>();
  const Endpoint local = Endpoint::from_socket_address(command.addr);
  manager_.bind(get_own_id(command.id), local);
}

void Channel::resolve_address() {
  const auto command = read_command<rdma_ucm_resolve_ip>();
  const Endpoint remote = Endpoint::from_socket_address(command.dst_addr);
  const bool has_source = command.src_addr.sin6_family != AF_UNSPEC;
  const Endpoint local =
      has_source ? Endpoint::from_socket_address(command.src_addr) : Endpoint::wildcard(remote.family());
  manager_.resolve_address(get_own_id(command.id), local, remote);
}

void Channel::connect() {
  const auto command = read_command<rdma_ucm_connect>();
  manager_.connect(get_own_id(command.id), command.conn_param);
}

void Channel::accept() {
  const auto command = read_command<rdma_ucm_accept>();
  Id& id = get_own_id(command.id);
  if (command.conn_param.valid != 0) id.user_handle = command.uid;
  manager_.accept(id, command.conn_param);
}

void Channel::reject() {
  const auto command = read_command<rdma_ucm_reject>();
  const std::uint8_t reason = command.reason != 0 ? command.reason : std::uint8_t{rej::kConsumerDefined};
  manager_.reject(get_own_id(command.id), reason,
                  std::span(command.private_data).first(command.private_data_len));
}

void Channel::get_event() {
  require(!events_.empty(), EAGAIN, "no event is queued");
  const Event event = events_.front();
  write_response(read_command<rdma_ucm_get_event>().response, event.response);
  events_.pop_front();
  clear_readable_if_empty();
  Id& owner = manager_.get_id(event.owner_id);
  ++owner.events_reported;
  if (event.membership != 0) ++owner.membership_events_reported[event.membership];
}

void Channel::query_route() {
  const auto command = read_command<rdma_ucm_query>();
  const Id& id = get_own_id(command.id);
  rdma_ucm_query_route_resp response{};
  std::uint32_t interface_index = 0;
  if (id.nic != nullptr) {
    interface_index = protocol::kFirstInterfaceIndex + manager_.index_in_host(*id.nic);
    response.node_guid = std::bit_cast<std::uint64_t>(nic::guid_of(id.nic->id()));
    response.port_num = kPortNumber;
    response.num_paths = id.mtu_code != 0 ? 1 : 0;
    response.ib_route[0] = make_path_record(id);
  }
  if (id.state != IdState::kIdle) response.src_addr = id.local.to_socket_address(interface_index);
  if (id.remote) response.dst_addr = id.remote->to_socket_address(interface_index);
  // As on older kernels, the response ends before the device index, so librdmacm finds the device by GUID.
  write_response(command.response, response, offsetof(rdma_ucm_query_route_resp, ibdev_index));
}

void Channel::init_qp_attr() {
  const auto command = read_command<rdma_ucm_init_qp_attr>();
  const Id& id = get_own_id(command.id);
  require(id.nic != nullptr, EINVAL, "the id is not bound to a device");
  ib_uverbs_qp_attr attributes{};
  attributes.qp_state = command.qp_state;
  attributes.port_num = kPortNumber;
  if (id.is_datagram()) {
    attributes.qp_attr_mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY;
    attributes.qkey = kUdpQkey;
  } else if (command.qp_state == IBV_QPS_INIT) {
    fill_init_attributes(id, attributes);
  } else {
    require(id.remote_qp != 0, EINVAL, "the peer's QP is not known yet");
    if (command.qp_state == IBV_QPS_RTR) {
      fill_rtr_attributes(id, attributes);
    } else {
      require(command.qp_state == IBV_QPS_RTS, EINVAL, "the CM has no attributes for that QP state");
      fill_rts_attributes(id, attributes);
    }
  }
  write_response(command.response, attributes);
}

void Channel::set_option() {
  // The timeout is an exponent of five bits.
  constexpr std::uint32_t kAckTimeoutMask = 0x1f;
  const auto command = read_command<rdma_ucm_set_option>();
  Id& id = get_own_id(command.id);
  require(command.level == RDMA_OPTION_ID && command.optname <= RDMA_OPTION_ID_ACK_TIMEOUT, ENOSYS,
          "the option is unknown");
  const bool is_one_byte =
      command.optname == RDMA_OPTION_ID_TOS || command.optname == RDMA_OPTION_ID_ACK_TIMEOUT;
  std::uint32_t value = 0;
  require(command.optlen == (is_one_byte ? 1 : sizeof value), EINVAL,
          "the option's value has the wrong size");
  require(space_.read(command.optval, std::as_writable_bytes(std::span(&value, 1)).first(command.optlen)),
          EFAULT, "the option's value cannot be read");
  switch (command.optname) {
    case RDMA_OPTION_ID_TOS: id.path.traffic_class = static_cast<std::uint8_t>(value); break;
    case RDMA_OPTION_ID_REUSEADDR: id.reuses_address = value != 0; break;
    case RDMA_OPTION_ID_AFONLY: id.is_af_only = value != 0; break;
    default:  // RDMA_OPTION_ID_ACK_TIMEOUT
      require(!id.is_datagram(), EINVAL, "a datagram id has no ACK timeout");
      id.ack_timeout = static_cast<std::uint8_t>(value & kAckTimeoutMask);
  }
}

// The two multicast commands reuse the structs of the commands that create and destroy an id.
void Channel::join_multicast() {
  const auto command = read_command<rdma_ucm_join_ip_mcast>();
  const Endpoint group = Endpoint::from_socket_address(command.addr);
  const std::uint32_t membership = manager_.join_multicast(get_own_id(command.id), group, command.uid);
  write_response(command.response, rdma_ucm_create_id_resp{.id = membership});
}

void Channel::leave_multicast() {
  const auto command = read_command<rdma_ucm_destroy_id>();
  const std::uint32_t membership = command.id;
  extract_events([&](const Event& each) { return each.membership == membership; });
  const std::uint32_t events_reported = manager_.leave_multicast(*this, membership);
  write_response(command.response, rdma_ucm_destroy_id_resp{.events_reported = events_reported});
}

}  // namespace verbatim::kernel::cm
