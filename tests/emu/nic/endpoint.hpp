// Helpers for the tests that use whole NICs. An Endpoint drives one QP as libmlx5 would, with rdma-core's own
// structures. A NicPair is two NICs on one cable.
#pragma once

#include <bit>
#include <vector>

#include "emu/machine/cluster.hpp"
#include "tests/emu/nic/qp_memory.hpp"

namespace verbatim::nic::test {

inline constexpr int kSuccess = 0;  // the syndrome of a CQE that reports no error

// The fields of a CQE that the tests look at.
struct PolledCqe {
  std::uint8_t syndrome;
  std::uint16_t wqe_counter;
  std::uint32_t bytes;
};

// A QP with its memory, and one CQ for both of its work queues.
class Endpoint : public QpMemory {
 public:
  static constexpr std::uint32_t kMaxCqes = 2 * kQueueDepth;
  static constexpr fabric::Psn kStartPsn{0xfffff0};  // close to the wrap

  // The constructor fills in the addresses of `cq`.
  explicit Endpoint(Nic& device, CqSpec cq = {.entries = kMaxCqes},
                    fabric::Service service = fabric::Service::kRc)
      : nic(device), cq_entries_(cq.entries) {
    constexpr Address kCqAddress = 0x8000;
    map(kCqAddress, &cq_memory_, sizeof cq_memory_);
    for (mlx5_cqe64& entry : cq_memory_.ring) entry.op_own = MLX5_CQE_INVALID << 4;
    lkey = register_data(kAllAccess);
    cq.space = &space;
    cq.ring = kCqAddress;
    cq.doorbell_record = kCqAddress + offsetof(CqMemory, doorbell_record);
    cq_number = nic.create_cq(cq);
    QpSpec spec = qp_spec(pd, service);
    spec.uar = uar;
    spec.send_cq = cq_number;
    spec.receive_cq = cq_number;
    qp = nic.create_qp(spec);
  }

  std::uint32_t register_data(std::uint8_t access) { return nic.keys().add(data_region(pd, access)); }

  // Brings the QP to the ready-to-send state, with `attributes`. A region's lkey is also its rkey.
  void connect(const Endpoint& peer) {
    peer_rkey = peer.lkey;
    attributes.path.remote_gid = gid_of(peer.nic.id(), GidKind{attributes.path.gid_index});
    attributes.remote_qp = peer.qp;
    for (const QpState next : {QpState::kInit, QpState::kReadyToReceive, QpState::kReadyToSend})
      nic.modify_qp(qp, next, attributes);
  }
  QpState state() const { return nic.find_qp(qp)->state(); }

  // The start of a control segment, of which the NIC needs only the QP number in `qpn_ds`.
  std::uint64_t doorbell_value() const { return std::uint64_t{htobe32(qp << 8)} << 32; }
  void post(const WorkRequest& request) {
    write_send_wqe(qp, request);
    nic.doorbell(uar, doorbell_value());
  }

  const mlx5_cqe64& cq_slot(std::uint32_t index) const { return cq_memory_.ring.at(index); }
  // Consumes and returns all new CQEs. A CQE is new if its owner bit matches the parity of the current pass
  // round the ring.
  std::vector<PolledCqe> poll() {
    std::vector<PolledCqe> cqes;
    for (;; ++consumer_index_) {
      mlx5_cqe64 entry = cq_slot(consumer_index_ % cq_entries_);
      const std::uint8_t opcode = mlx5dv_get_cqe_opcode(&entry);
      const std::uint32_t expected_owner = consumer_index_ / cq_entries_ % 2;
      if (opcode == MLX5_CQE_INVALID || mlx5dv_get_cqe_owner(&entry) != expected_owner) break;
      const bool is_error = opcode >= MLX5_CQE_REQ_ERR;
      cqes.push_back(
          {.syndrome = is_error ? std::bit_cast<mlx5_err_cqe>(entry).syndrome : std::uint8_t{kSuccess},
           .wqe_counter = be16toh(entry.wqe_counter),
           .bytes = be32toh(entry.byte_cnt)});
    }
    cq_memory_.doorbell_record = htobe32(consumer_index_ & fabric::k24Bits);
    return cqes;
  }
  std::vector<int> poll_syndromes() {
    std::vector<int> syndromes;
    for (const PolledCqe& cqe : poll()) syndromes.push_back(cqe.syndrome);
    return syndromes;
  }

  Nic& nic;
  std::uint32_t pd = nic.allocate_pd();
  std::uint32_t uar = nic.allocate_uar();
  std::uint32_t qp = 0;
  std::uint32_t cq_number = 0;
  // Three values are in InfiniBand's encodings: `timeout` 8 is 4.096 us * 2^8, or about 1 ms; `rnr_retry` 7
  // is for ever; and `min_rnr_timer` 1 is 10 us.
  QpAttributes attributes{.path = {.gid_index = kRoceV2Ipv4Gid},
                          .mtu = 1024,
                          .send_psn = kStartPsn,
                          .receive_psn = kStartPsn,
                          .access = kAllAccess,
                          .timeout = 8,
                          .retry_count = 7,
                          .rnr_retry = 7,
                          .min_rnr_timer = 1,
                          .max_reads = 4,
                          .max_responses = 4};

 private:
  struct CqMemory {
    std::array<mlx5_cqe64, kMaxCqes> ring;
    std::uint64_t doorbell_record;
  };

  CqMemory cq_memory_{};
  std::uint32_t cq_entries_;
  std::uint32_t consumer_index_ = 0;
};

struct NicPairSettings {
  Profile profile = kIdealProfile;
  std::uint64_t seed = 1;
  CqSpec client_cq{.entries = Endpoint::kMaxCqes};
};

// Two NICs with an RC endpoint each, and a log of the packets between them. The client's data buffer starts
// with random bytes, and the server's with zeros.
struct NicPair final : fabric::Observer {
  static constexpr fabric::LinkSpec kCable{.rate = Rate::gbps(100), .delay = 1us};

  explicit NicPair(const NicPairSettings& settings = {})
      : cluster({.topology = fabric::back_to_back(kCable), .nic = {.profile = settings.profile}},
                settings.seed),
        client(cluster.nic(0), settings.client_cq),
        server(cluster.nic(1)) {
    cluster.observe(this, /*nics=*/nullptr, /*gpus=*/nullptr);
    sim::Random random(settings.seed, /*stream=*/0);
    for (std::uint8_t& byte : client.data) byte = static_cast<std::uint8_t>(random.next());
  }

  void connect() {
    client.connect(server);
    server.connect(client);
  }
  void set_loss(double probability) {
    fabric::LinkSpec lossy_cable = kCable;
    lossy_cable.loss = probability;
    cluster.fabric().set_link(0, lossy_cable);
  }
  void run() { cluster.scheduler().run(); }
  void run_for(Time duration) {
    const Time end = now() + duration;
    while (cluster.scheduler().next_time() <= end) cluster.scheduler().step();
    cluster.scheduler().advance_to(end);
  }
  Time now() { return cluster.scheduler().now(); }

  void sent(const fabric::Port& port, const fabric::Packet& packet) override {
    std::vector<fabric::RdmaHeaders>& log = port.node().id() == client.nic.id() ? from_client : from_server;
    log.push_back(packet.rdma());
  }

  machine::Cluster cluster;
  Endpoint client;
  Endpoint server;
  std::vector<fabric::RdmaHeaders> from_client;
  std::vector<fabric::RdmaHeaders> from_server;
};

}  // namespace verbatim::nic::test
