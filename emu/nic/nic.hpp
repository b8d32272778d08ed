// An mlx5 NIC behind typed commands. It learns of work only from a doorbell. Commands throw CommandError.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <vector>

#include "emu/fabric/link/port.hpp"
#include "emu/nic/commands.hpp"
#include "emu/nic/counters.hpp"
#include "emu/nic/memory/memory_keys.hpp"
#include "emu/nic/observer.hpp"
#include "emu/nic/port/receive_buffer.hpp"
#include "emu/nic/port/transmitter.hpp"
#include "emu/nic/queues/completion_queue.hpp"
#include "emu/nic/queues/queue_pair.hpp"
#include "emu/nic/queues/shared_receive_queue.hpp"
#include "emu/nic/spec.hpp"
#include "emu/nic/transport/dc_responders.hpp"

namespace verbatim::nic {

inline constexpr std::size_t kMadBytes = 256;

// The kernel's end of QP 1.
class ManagementAgent {
 public:
  virtual ~ManagementAgent() = default;
  virtual void received(Nic& nic, const fabric::Route& route,
                        std::span<const std::byte, kMadBytes> datagram) = 0;
};

class Nic final : public fabric::Node {
 public:
  Nic(fabric::Medium& medium, fabric::HostId host, std::shared_ptr<const NicSpec> spec);

  const NicSpec& spec() const { return spec_; }
  fabric::Port& port() { return wire_.port(); }
  Observer* observer() const { return observer_; }
  void set_observer(Observer* observer) { observer_ = observer; }
  Counters& count() { return count_; }
  std::uint64_t digest() const { return digest_.value(); }

  // Numbers are never used twice. Whoever calls checks that a process names only its own objects.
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
  SharedReceiveQueue* find_srq(std::uint32_t number) const {
    return number - kFirstSrq < srqs_.size() ? srqs_[number - kFirstSrq].get() : nullptr;
  }
  void destroy_srq(std::uint32_t number);
  std::uint32_t create_qp(const QpSpec& spec);
  void modify_qp(std::uint32_t number, QpState next, const QpAttributes& attributes);
  void destroy_qp(std::uint32_t number);
  const QueuePair* find_qp(std::uint32_t number) const { return qp(number); }
  std::vector<const QueuePair*> qps() const;

  // The first eight bytes of a WQE's control segment, as stored to a send register of that UAR page.
  void doorbell(std::uint32_t uar, std::uint64_t control);
  // The rest of that WQE has followed, so the NIC need not fetch it.
  void blueflame(std::uint32_t uar, std::uint64_t control);
  // A doorbell whose content was lost: native stores to one register overwrite each other between two looks.
  // It counts for every QP on the page whose record has moved. With `cpu_free`, it rings
  // one posting after that time, which moves on by what all the postings cost the CPU.
  void doorbell_page(std::uint32_t uar, bool blueflame, Time* cpu_free = nullptr);

  // The port, in nic_port.cpp.
  bool is_infiniband() const { return spec_.link_layer == LinkLayer::kInfiniBand; }
  const GidTable& gids() const { return gids_; }
  ReceiveBuffer& receive_buffer() { return receive_buffer_; }
  // The host's IPv4 address goes, or returns.
  void set_has_address(bool has);
  // Its destination is kNoHost if the path leads nowhere.
  fabric::Route route_for(const Path& path) const;
  void attach(std::uint32_t qp, const Gid& group);
  void detach(std::uint32_t qp, const Gid& group);
  bool is_member(std::uint32_t qp, const Gid& group) {
    return attached_[groups().destination_of(group)].contains(qp);
  }
  bool is_attached(std::uint32_t qp) const;
  void set_agent(ManagementAgent* agent) { agent_ = agent; }
  void send_management(const fabric::Route& route, std::span<const std::byte, kMadBytes> datagram);
  void subscribe(EventSink& sink) { subscribers_.push_back(&sink); }
  void unsubscribe(EventSink& sink) { std::erase(subscribers_, &sink); }

  void receive(fabric::Port& port, fabric::Packet* packet) override;
  [[gnu::flatten]] fabric::Packet* dequeue(fabric::Port& port, unsigned priority) override;
  void link_changed(fabric::Port& port) override;
  void anticipate_receive(const fabric::Port& port, const fabric::Packet& packet,
                          unsigned depth) const override;
  void drop(const fabric::Port& port, fabric::Packet* packet, fabric::DropReason reason) override;

 private:
  friend class QueuePair;
  friend class Requester;
  friend class DcResponders;
  friend class ReceiveBuffer;
  struct PendingCqe {
    Completion completion;
    std::uint8_t generation;
  };

  QueuePair* qp(std::uint32_t number) const {
    return number - first_qp_ < qps_.size() ? qps_[number - first_qp_].get() : nullptr;
  }
  QueuePair& existing_qp(std::uint32_t number);
  // Without the checks and counts that software's QPs get.
  std::uint32_t add_qp(const QpSpec& spec);
  void remove_qp(std::uint32_t number);
  QueuePair* rung_by(std::uint32_t uar, std::uint64_t control) const;
  void receive_late(std::uint64_t packet);
  [[gnu::noinline, gnu::flatten]] void accept(const fabric::Port& port, fabric::Packet* packet);
  [[gnu::noinline]] void deliver_elsewhere(const fabric::Packet& packet);
  void leave(std::uint32_t qp, fabric::HostId group);
  void announce(AsyncEvent event);
  // Null unless the CQ exists and belongs to that process.
  CompletionQueue* find_cq(std::uint32_t number, const memory::AddressSpace* owner);
  Transmitter& transmitter_for(const fabric::Route& route) {
    return route.destination == id() ? loopback() : wire_;
  }
  [[gnu::noinline]] Transmitter& loopback();
  void remove_from_transmitter(const QueuePair& qp);
  void schedule_for(const QueuePair& qp, Time time, QueuePair::Event event, std::uint16_t value);
  void qp_event(std::uint64_t argument);
  void complete(const QueuePair& qp, const Completion& completion);
  void write_cqe(std::uint64_t unused);

  static constexpr std::uint32_t kFirstCq = 0x400;
  static constexpr std::uint32_t kFirstSrq = 0x40;

  // What each packet needs comes first, so that it lies in few cache lines.
  const NicSpec& spec_;
  sim::Digest digest_;
  std::uint32_t first_qp_;
  std::vector<std::unique_ptr<QueuePair>> qps_;
  SendEngine engine_{spec_.profile.pcie, spec_.profile.engine_gap};
  ReceiveBuffer receive_buffer_{*this};
  MemoryKeys keys_;
  Counters count_;
  Transmitter wire_{*this, 0, engine_, &count_.sent};

  std::shared_ptr<const NicSpec> shared_spec_;
  Observer* observer_ = nullptr;
  std::uint32_t next_pd_ = 0x11;
  std::uint32_t next_uar_ = 0x80;
  std::uint32_t next_umem_ = 1;
  std::uint32_t next_xrcd_ = 1;
  std::uint32_t dc_connections_ = 0;
  GidTable gids_{spec_.link_layer};
  ManagementAgent* agent_ = nullptr;
  std::map<fabric::HostId, std::set<std::uint32_t>> attached_;  // QPs, by group
  DcResponders dc_responders_{*this};
  std::vector<std::unique_ptr<CompletionQueue>> cqs_;
  std::vector<std::unique_ptr<SharedReceiveQueue>> srqs_;
  std::vector<EventSink*> subscribers_;
  sim::Fifo<PendingCqe> pending_cqes_;
  std::unique_ptr<Transmitter> loopback_;
  sim::Callback<Nic, &Nic::qp_event> qp_event_{*this};
  sim::Callback<Nic, &Nic::receive_late> receive_late_{*this};
  sim::Callback<Nic, &Nic::write_cqe> write_cqe_{*this};
};

}  // namespace verbatim::nic
