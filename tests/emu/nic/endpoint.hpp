// Drives a NIC as a provider would. WQEs and CQEs use rdma-core's own structures and helpers.
#pragma once

#include <endian.h>
#include <infiniband/mlx5dv.h>

#include <bit>
#include <cstring>
#include <utility>
#include <vector>

#include "emu/machine/cluster.hpp"

namespace verbatim::nic::test {

// mlx5dv.h has neither. A WAIT takes its CQ from `rkey`, and its index from `compare`.
inline constexpr std::uint8_t kWait = 0x0f;
inline constexpr std::uint8_t kDump = 0x23;

struct Piece {
  std::uint64_t offset;
  std::uint32_t length;
  std::uint32_t key = 0;  // by default the endpoint's own
};

struct Work {
  std::uint8_t opcode = MLX5_OPCODE_RDMA_WRITE;
  std::vector<Piece> pieces{};
  std::uint64_t remote = 0;
  std::uint32_t rkey = 0;  // by default the peer's
  std::uint64_t swap_or_add = 0;
  std::uint64_t compare = 0;
  std::uint8_t flags = MLX5_WQE_CTRL_CQ_UPDATE;
  std::uint8_t modifier = 0;
};

struct Seen {
  std::uint8_t opcode;
  std::uint8_t syndrome;
  std::uint16_t counter;
  std::uint32_t bytes;
};

class Endpoint {
 public:
  static constexpr std::uint32_t kDepth = 64;
  static constexpr std::uint64_t kSize = 1 << 20;
  static constexpr Address kData = 0x10'0000;

  explicit Endpoint(Nic& device, CqSpec cq = {.entries = 2 * kDepth},
                    fabric::Service service = fabric::Service::kRc)
      : nic(device), cq_(cq) {
    const bool mapped = space.map({kData, kSize, memory::Region::Kind::kOwned, false,
                                   reinterpret_cast<std::byte*>(data.data())}) &&
                        space.map({kQueues, sizeof queues_, memory::Region::Kind::kOwned, false,
                                   reinterpret_cast<std::byte*>(&queues_)});
    ensure(mapped, "the test's regions are disjoint");
    for (mlx5_cqe64& cqe : queues_.cqes) cqe.op_own = MLX5_CQE_INVALID << 4;
    key = add_key(kAllAccess);
    cq_.space = &space;
    cq_.ring = kQueues + offsetof(Queues, cqes);
    cq_.doorbell_record = kQueues + offsetof(Queues, cq_record);
    cq_number = nic.create_cq(cq_);
    qp = nic.create_qp({&space, pd, uar, cq_number, cq_number, 0, kQueues, kQueues + offsetof(Queues, record),
                        kDepth, kDepth, 32, 0, service});
  }

  std::uint32_t add_key(std::uint8_t access) {
    return nic.keys().add({&space, pd, kData, kSize, kData, access});
  }

  void connect(const Endpoint& peer) {
    peer_key_ = peer.key;
    attributes.path.remote_gid = gid_of(peer.nic.id(), GidKind{attributes.path.gid_index});
    attributes.remote_qp = peer.qp;
    for (const QpState next : {QpState::kInit, QpState::kReadyToReceive, QpState::kReadyToSend})
      nic.modify_qp(qp, next, attributes);
  }

  QpState state() const { return nic.find_qp(qp)->state(); }
  std::uint8_t* slot(std::uint32_t index) { return queues_.send.at(index % kDepth).data(); }

  void write_wqe(const Work& work) {
    std::uint8_t* const start = slot(posted);
    std::uint8_t* next = start + 16;
    const auto append = [&](const auto& segment) {
      std::memcpy(std::exchange(next, next + 16), &segment, 16);
    };
    if (work.opcode == kWait) {
      append(std::array{0U, 0U, htobe32(static_cast<std::uint32_t>(work.compare)), htobe32(work.rkey)});
    } else if (work.opcode != MLX5_OPCODE_SEND && work.opcode != MLX5_OPCODE_SEND_IMM &&
               work.opcode != MLX5_OPCODE_NOP && work.opcode != kDump) {
      append(mlx5_wqe_raddr_seg{htobe64(kData + work.remote), htobe32(work.rkey != 0 ? work.rkey : peer_key_),
                                0});
    }
    if (is_atomic(static_cast<WqeOpcode>(work.opcode)))
      append(mlx5_wqe_atomic_seg{htobe64(work.swap_or_add), htobe64(work.compare)});
    for (const Piece& piece : work.pieces) append(pointer(piece));
    mlx5dv_set_ctrl_seg(reinterpret_cast<mlx5_wqe_ctrl_seg*>(start), static_cast<std::uint16_t>(posted++),
                        work.opcode, work.modifier, qp, work.flags,
                        static_cast<std::uint8_t>((next - start) / 16), 0, 0);
    queues_.record[MLX5_SND_DBR] = htobe32(posted & 0xffff);
  }
  void ring() { nic.doorbell(uar, std::uint64_t{htobe32(qp << 8)} << 32); }
  void post(const Work& work) {
    write_wqe(work);
    ring();
  }

  void post_receive(const Piece& piece) {
    queues_.receive.at(receives_++ % kDepth) = {pointer(piece), {0, htobe32(MLX5_INVALID_LKEY), 0}};
    queues_.record[MLX5_RCV_DBR] = htobe32(receives_ & 0xffff);
    space.sync_with_process();
  }

  const mlx5_cqe64& cqe(std::uint32_t index) const { return queues_.cqes.at(index); }
  std::vector<Seen> poll() {
    std::vector<Seen> seen;
    for (;; ++polled_) {
      mlx5_cqe64 entry = cqe(polled_ % cq_.entries);
      if (mlx5dv_get_cqe_opcode(&entry) == MLX5_CQE_INVALID ||
          mlx5dv_get_cqe_owner(&entry) != polled_ / cq_.entries % 2)
        break;
      const std::uint8_t opcode = mlx5dv_get_cqe_opcode(&entry);
      seen.push_back(
          {opcode, opcode >= MLX5_CQE_REQ_ERR ? std::bit_cast<mlx5_err_cqe>(entry).syndrome : std::uint8_t{0},
           be16toh(entry.wqe_counter), be32toh(entry.byte_cnt)});
    }
    queues_.cq_record = htobe32(polled_ & 0xffffff);
    return seen;
  }
  std::vector<int> syndromes() {
    std::vector<int> values;
    for (const Seen& seen : poll()) values.push_back(seen.syndrome);
    return values;
  }

  Nic& nic;
  memory::AddressSpace space;
  std::vector<std::uint8_t> data = std::vector<std::uint8_t>(kSize);
  std::uint32_t pd = nic.allocate_pd();
  std::uint32_t uar = nic.allocate_uar();
  std::uint32_t key = 0;
  std::uint32_t qp = 0;
  std::uint32_t cq_number = 0;
  std::uint32_t posted = 0;
  QpAttributes attributes{.path = {.gid_index = kRoceV2Ipv4Gid},
                          .mtu = 1024,
                          .send_psn = fabric::Psn(0xfffff0),
                          .receive_psn = fabric::Psn(0xfffff0),
                          .access = kAllAccess,
                          .timeout = 8,
                          .retry_count = 7,
                          .rnr_retry = 7,
                          .min_rnr_timer = 1,
                          .max_reads = 4,
                          .max_responses = 4};

 private:
  static constexpr Address kQueues = 0x1000;
  struct Queues {
    std::array<std::array<mlx5_wqe_data_seg, 2>, kDepth> receive;
    std::array<std::array<std::uint8_t, 64>, kDepth> send;
    std::array<mlx5_cqe64, std::size_t{2} * kDepth> cqes;
    std::array<std::uint32_t, 2> record;
    std::uint64_t cq_record;
  };

  mlx5_wqe_data_seg pointer(const Piece& piece) const {
    mlx5_wqe_data_seg segment{};
    mlx5dv_set_data_seg(&segment, piece.length, piece.key != 0 ? piece.key : key, kData + piece.offset);
    return segment;
  }

  CqSpec cq_;
  Queues queues_{};
  std::uint32_t peer_key_ = 0;
  std::uint32_t receives_ = 0;
  std::uint32_t polled_ = 0;
};

// Two NICs on one cable, and a log of the packets that cross it.
struct Wire final : fabric::Observer {
  explicit Wire(const Profile& profile = kIdealProfile, std::uint64_t seed = 1,
                CqSpec cq = {.entries = 2 * Endpoint::kDepth})
      : cluster({.topology = fabric::back_to_back({Rate::gbps(100), 1us}), .nic = {profile}}, seed),
        a(cluster.nic(0), cq),
        b(cluster.nic(1)) {
    cluster.observe(this, nullptr, nullptr);
    sim::Random random(seed, 0);
    for (std::uint8_t& byte : a.data) byte = static_cast<std::uint8_t>(random.next());
  }
  void connect() {
    a.connect(b);
    b.connect(a);
  }
  void set_loss(double loss) { cluster.fabric().set_link(0, {Rate::gbps(100), 1us, loss}); }
  void run() { cluster.scheduler().run(); }
  void run_for(Time time) {
    const Time end = now() + time;
    while (cluster.scheduler().next_time() <= end) cluster.scheduler().step();
    cluster.scheduler().advance_to(end);
  }
  Time now() { return cluster.scheduler().now(); }
  void sent(const fabric::Port& port, const fabric::Packet& packet) override {
    (port.node().id() == 0 ? requests : responses).push_back(packet);
  }

  machine::Cluster cluster;
  Endpoint a;
  Endpoint b;
  std::vector<fabric::Packet> requests;
  std::vector<fabric::Packet> responses;
};

}  // namespace verbatim::nic::test
