// One end of a connection: a QP on an emulated NIC, with its CQ, SRQ and buffer, driven by a fuzzer's input.
// Its address space belongs to no process, so a corrupt address cannot reach the fuzzer's own memory.
#pragma once

#include "tests/fuzz/wqe_builder.hpp"

namespace verbatim::fuzz {

class Peer {
 public:
  static constexpr fabric::Psn kFirstPsn{0xfffffe};  // so that the 24-bit PSNs wrap around at once

  Peer(Input& input, nic::Nic& nic, fabric::Service service) : nic_(nic) {
    map(kData, data_);
    map(kQueues, queues_);
    const std::uint32_t pd = nic.allocate_pd();
    const std::uint32_t xrcd = service == fabric::Service::kXrc ? nic.allocate_xrcd() : 0;
    names.host = nic.id();
    names.data = kData;
    names.key = nic.keys().add({.space = &space_,
                                .pd = pd,
                                .address = kData,
                                .length = kDataBytes,
                                .iova = kData,
                                .access = nic::kAllAccess});
    names.window = nic.keys().add_window(pd, /*is_type2=*/true);
    names.cq = nic.create_cq({.space = &space_,
                              .ring = kCqRing,
                              .doorbell_record = kCqRecord,
                              .entries = kDepth,
                              .ignore_overrun = !input.read_bool()});
    names.srq = nic.create_srq({.space = &space_,
                                .pd = pd,
                                .ring = kSrqRing,
                                .doorbell_record = kSrqRecord,
                                .entries = kDepth,
                                .stride = kEntryBytes,
                                .xrcd = xrcd,
                                .cq = names.cq});
    nic::QpSpec spec{.space = &space_,
                     .pd = pd,
                     .uar = nic.allocate_uar(),
                     .send_cq = names.cq,
                     .receive_cq = names.cq,
                     .ring = kQueues,
                     .doorbell_record = kQpRecord,
                     .send_blocks = kDepth,
                     .service = service,
                     .xrcd = xrcd};
    if (service != fabric::Service::kXrc && service != fabric::Service::kDc) {
      spec.receive_stride = kEntryBytes;
      if (input.read_bool()) {
        spec.srq = names.srq;
      } else {
        spec.receive_entries = kDepth;
      }
    }
    sending_qp_ = nic.create_qp(spec);
    names.qp = sending_qp_;
    if (service != fabric::Service::kDc) return;
    names.qp = nic.create_qp({.space = &space_,
                              .pd = pd,
                              .receive_cq = names.cq,
                              .srq = names.srq,
                              .service = service,
                              .dc_key = kQkey});
  }

  // Resets the QPs, and connects them to `remote`.
  void connect(Input& input, const EndpointHandles& remote) {
    remote_ = remote;
    const nic::QpAttributes attributes{
        .path = {.remote_gid = nic::gid_of(remote.host, /*ipv4=*/true),
                 .gid_index = nic_.is_infiniband() ? std::uint8_t{0} : nic::kRoceV2Ipv4Gid,
                 .remote_lid = nic::lid_of(remote.host)},
        .remote_qp = remote.qp,
        .mtu = input.pick<std::uint32_t>({256, 1024}),
        .send_psn = kFirstPsn,
        .receive_psn = kFirstPsn,
        .access = input.read_below(4) < 3 ? nic::kAllAccess : nic::kLocalWrite,
        .timeout = 4,  // 4.096 us * 2^4
        .retry_count = 3,
        .rnr_retry = 2,
        .min_rnr_timer = 1,  // the code for 10 us
        .max_reads = 4,
        .max_responses = input.pick<std::uint8_t>({4, 1}),
        .qkey = kQkey};
    const bool has_dc_target = names.qp != sending_qp_;
    using enum nic::QpState;
    for (const nic::QpState state : {kReset, kInit, kReadyToReceive, kReadyToSend}) {
      nic_.modify_qp(sending_qp_, state, attributes);
      if (has_dc_target && state != kReadyToSend) nic_.modify_qp(names.qp, state, attributes);
    }
    // A QP that has been reset counts its WQEs from 0 again, so its doorbell record must too.
    ensure(space_.store(kQpRecord, std::uint64_t{0}), "the record is mapped");
  }

  // Does one thing that a program might do. Half of the choices post a send.
  void take_step(Input& input) {
    const nic::QueuePair& qp = *nic_.find_qp(sending_qp_);
    switch (input.read_below(8)) {
      case 1:
      case 2: return post_receive(input, qp, names);
      case 3: return corrupt_queues(input);
      case 4:
        if (input.read_bool()) return connect(input, remote_);
        return nic_.modify_qp(sending_qp_, nic::QpState::kError, {});
      default: return post_send(input, qp, names, remote_);
    }
  }

  EndpointHandles names;  // what WQEs and packets use to refer to this end

 private:
  static constexpr std::uint32_t kDepth = 16;
  static constexpr std::uint32_t kEntryBytes = 64;  // in every ring
  static constexpr std::uint32_t kRingBytes = kDepth * kEntryBytes;
  static constexpr memory::Address kData = 0x10'0000;
  // One region holds the QP's two rings, the SRQ's and the CQ's, and then the three doorbell records.
  static constexpr memory::Address kQueues = 0x1000;
  static constexpr memory::Address kSrqRing = kQueues + 2 * kRingBytes;
  static constexpr memory::Address kCqRing = kSrqRing + kRingBytes;
  static constexpr memory::Address kCqRecord = kCqRing + kRingBytes;
  static constexpr memory::Address kSrqRecord = kCqRecord + nic::kDoorbellRecordBytes;
  static constexpr memory::Address kQpRecord = kSrqRecord + nic::kDoorbellRecordBytes;
  static constexpr memory::Address kQueuesEnd = kQpRecord + nic::kDoorbellRecordBytes;

  void map(memory::Address address, std::vector<std::byte>& bytes) {
    ensure(space_.map({.base = address, .size = bytes.size(), .bytes = bytes.data()}),
           "the regions are disjoint");
  }

  // Overwrites doorbell records, or WQEs that may be in flight, and then rings the doorbell.
  void corrupt_queues(Input& input) {
    const auto region = std::span(reinterpret_cast<std::uint8_t*>(queues_.data()), queues_.size());
    const auto records = region.subspan(kCqRecord - kQueues);
    const auto wqes = region.first(kCqRing - kQueues);
    input.maybe_corrupt(input.read_bool() ? records : wqes);
    space_.sync_with_process();
    nic_.doorbell_page(nic_.find_qp(sending_qp_)->spec().uar, /*has_blueflame=*/false);
  }

  nic::Nic& nic_;
  // Each region is an allocation of its own, so that ASan reports an access beyond its end.
  std::vector<std::byte> data_{kDataBytes};
  std::vector<std::byte> queues_{kQueuesEnd - kQueues};
  memory::AddressSpace space_;
  std::uint32_t sending_qp_ = 0;  // on DC this is the initiator, and `names.qp` is the target
  EndpointHandles remote_;
};

}  // namespace verbatim::fuzz
