// An emulated mlx5 NIC. The driver creates its objects through the commands below, which throw CommandError
// when the NIC refuses them. After that the NIC learns of work only from a doorbell, and reads WQEs and
// writes CQEs in mlx5's own formats.
//
// Sending:   doorbell -> SendQueue -> Transport -> Transmitter -> port
// Receiving: port -> ReceiveBuffer -> ReceiveSteering -> Transport -> memory and CQEs
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "emu/fabric/link/port.hpp"
#include "emu/nic/commands.hpp"
#include "emu/nic/counters.hpp"
#include "emu/nic/memory/memory_keys.hpp"
#include "emu/nic/observer.hpp"
#include "emu/nic/port/receive_buffer.hpp"
#include "emu/nic/port/steering.hpp"
#include "emu/nic/port/transmitter.hpp"
#include "emu/nic/qp/queue_pair.hpp"
#include "emu/nic/queues/completion_queue.hpp"
#include "emu/nic/queues/shared_receive_queue.hpp"
#include "emu/nic/spec.hpp"

namespace verbatim::nic {

class Nic final : public fabric::Node {
 public:
  Nic(fabric::Context& context, fabric::HostId host, std::shared_ptr<const NicSpec> spec);

  const NicSpec& spec() const { return resources_.spec; }
  fabric::Port& port() { return wire_.port(); }
  Observer* observer() const { return observer_; }
  void set_observer(Observer* observer) { observer_ = observer; }
  // The counters that sysfs shows.
  Counters& hardware_counters() { return hardware_counters_; }
  // A hash of every packet received and every CQE written so far.
  std::uint64_t digest() const { return digest_.value(); }

  // Commands. Object numbers are never used twice. The caller checks that a process names only its own
  // objects.

  std::uint32_t allocate_pd() { return next_pd_++; }
  std::uint32_t allocate_uar() { return next_uar_++; }
  std::uint32_t allocate_umem() { return next_umem_++; }
  std::uint32_t allocate_xrcd() { return next_xrcd_++; }
  MemoryKeys& keys() { return keys_; }
  std::uint32_t create_cq(const CqSpec& spec);
  CompletionQueue& cq(std::uint32_t number);
  void destroy_cq(std::uint32_t number);
  std::uint32_t create_srq(const SrqSpec& spec);
  SharedReceiveQueue& srq(std::uint32_t number);
  void destroy_srq(std::uint32_t number);
  std::uint32_t create_qp(const QpSpec& spec);
  void modify_qp(std::uint32_t number, QpState next, const QpAttributes& attributes);
  void destroy_qp(std::uint32_t number);
  std::vector<const QueuePair*> qps() const;

  // These return null if there is no such object. A number below the first one wraps to a huge index.
  QueuePair* find_qp(std::uint32_t number) const { return find_in(qps_, number - first_qp_); }
  CompletionQueue* find_cq(std::uint32_t number) const { return find_in(cqs_, number - kFirstCq); }
  SharedReceiveQueue* find_srq(std::uint32_t number) const { return find_in(srqs_, number - kFirstSrq); }

  // Doorbells. A UAR is a page of doorbell registers that a process maps.

  // `control` is what was stored to a send register: the first eight bytes of a WQE's control segment.
  void doorbell(std::uint32_t uar, std::uint64_t control);
  // The rest of that WQE has followed by BlueFlame, so the NIC need not fetch it.
  void blueflame(std::uint32_t uar, std::uint64_t control);
  // A doorbell whose value is unknown. A process's host code stores to a page of ordinary memory, and its
  // stores to one register can overwrite each other before the simulator reads them, so this rings for every
  // QP of the page whose doorbell record has advanced. `cpu_free_at` is null unless posting costs simulated
  // time. It is then the time at which the process's CPU ends its earlier posts. The doorbell rings
  // `Profile::post` after that, and `*cpu_free_at` advances by that much for each new WQE.
  void doorbell_page(std::uint32_t uar, bool has_blueflame, Time* cpu_free_at = nullptr);

  // The port, in nic_port.cpp.

  bool is_infiniband() const { return spec().link_layer == LinkLayer::kInfiniBand; }
  const GidTable& gids() const { return gids_; }
  ReceiveBuffer& receive_buffer() { return receive_buffer_; }
  // The host's IPv4 address is removed, or comes back.
  void set_has_address(bool has_address);
  // The route's destination is kNoHost if the path leads nowhere.
  fabric::Route route_for(const Path& path) const;
  // These four are about multicast groups.
  void attach_to_group(std::uint32_t qp, const Gid& group);
  void detach_from_group(std::uint32_t qp, const Gid& group);
  bool is_in_group(std::uint32_t qp, const Gid& group) const;
  bool is_in_any_group(std::uint32_t qp) const { return steering_.is_in_any_group(qp); }
  void set_management_agent(ManagementAgent* agent) { steering_.set_management_agent(agent); }
  void send_management_datagram(const fabric::Route& route, std::span<const std::byte, kMadBytes> datagram);
  // Subscribers get the port's events.
  void subscribe(EventSink& sink) { subscribers_.push_back(&sink); }
  void unsubscribe(EventSink& sink) { std::erase(subscribers_, &sink); }

  void receive(fabric::Port& port, fabric::Packet* packet) override;
  fabric::Packet* dequeue(fabric::Port& port, unsigned priority) override;
  void link_changed(fabric::Port& port) override;
  void drop(const fabric::Port& port, fabric::Packet* packet, fabric::DropReason reason) override;

  // For the NIC's own parts.

  const NicResources& resources() const { return resources_; }
  // Processes a packet that has left the receive buffer, and frees it.
  void accept(const fabric::Port& port, fabric::Packet* packet);
  Transmitter& transmitter_for(const fabric::Route& route) {
    return route.destination == id() ? loopback() : wire_;
  }
  void schedule_qp_event(const QueuePair& qp, Time time, QueuePair::Event event, std::uint16_t value);
  void schedule_cqe(const QueuePair& qp, const Completion& completion);
  // A hidden QP is one that software never sees, through which a DC target answers one initiator. Its spec is
  // not checked, it does not count as a user of its CQ, and it is not announced to the observer. `create_qp`
  // and `destroy_qp` also call these two, and do those things themselves.
  std::uint32_t add_hidden_qp(const QpSpec& spec);
  void remove_hidden_qp(std::uint32_t number);
  std::uint32_t allocate_dc_connection() { return ++dc_connection_count_; }

 private:
  // The first numbers are arbitrary, and differ so that a program that mixes up two kinds of number fails.
  static constexpr std::uint32_t kFirstCq = 0x400;
  static constexpr std::uint32_t kFirstSrq = 0x40;
  static constexpr std::uint32_t kFirstPd = 0x11;
  static constexpr std::uint32_t kFirstUar = 0x80;
  static constexpr std::uint32_t kWirePort = 0;
  static constexpr std::uint32_t kLoopbackPort = 1;

  struct PendingCqe {
    Completion completion;
    std::uint8_t qp_generation;
  };

  template <class Object>
  static Object* find_in(const std::vector<std::unique_ptr<Object>>& table, std::uint32_t index) {
    return index < table.size() ? table[index].get() : nullptr;
  }
  QueuePair& existing_qp(std::uint32_t number);
  void remove_from_transmitters(const QueuePair& qp);
  QueuePair* qp_of_doorbell(std::uint32_t uar, std::uint64_t control) const;
  void handle_qp_event(std::uint64_t argument);
  void write_next_cqe(std::uint64_t unused);

  fabric::Route infiniband_route(const Path& path, fabric::Route route) const;
  fabric::Route roce_route(const Path& path, fabric::Route route) const;
  void raise_port_event(AsyncEvent event);
  Transmitter& loopback();
  void receive_delayed(std::uint64_t packet);

  // What every packet needs comes first, so that it lies in few cache lines.
  NicResources resources_;
  sim::Digest digest_;
  std::uint32_t first_qp_;
  std::vector<std::unique_ptr<QueuePair>> qps_;
  SendEngine send_engine_{.pcie = spec().profile.pcie, .message_gap = spec().profile.engine_gap};
  ReceiveBuffer receive_buffer_{*this};
  MemoryKeys keys_;
  Counters hardware_counters_;
  Transmitter wire_{*this, kWirePort, send_engine_, &hardware_counters_.sent};
  ReceiveSteering steering_{*this};

  std::shared_ptr<const NicSpec> spec_owner_;
  Observer* observer_ = nullptr;
  std::uint32_t next_pd_ = kFirstPd;
  std::uint32_t next_uar_ = kFirstUar;
  std::uint32_t next_umem_ = 1;
  std::uint32_t next_xrcd_ = 1;
  std::uint32_t dc_connection_count_ = 0;
  GidTable gids_{spec().link_layer};
  std::vector<std::unique_ptr<CompletionQueue>> cqs_;
  std::vector<std::unique_ptr<SharedReceiveQueue>> srqs_;
  std::vector<EventSink*> subscribers_;
  sim::Fifo<PendingCqe> pending_cqes_;
  std::unique_ptr<Transmitter> loopback_;  // made on first use
  sim::Callback<Nic, &Nic::handle_qp_event> handle_qp_event_{*this};
  sim::Callback<Nic, &Nic::receive_delayed> receive_delayed_{*this};
  sim::Callback<Nic, &Nic::write_next_cqe> write_next_cqe_{*this};
};

}  // namespace verbatim::nic
