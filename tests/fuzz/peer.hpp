// One end of a connection, in the memory of no process, so that a wild address reaches nothing.
#pragma once

#include "tests/fuzz/wqe_builder.hpp"

namespace verbatim::fuzz {

class Peer {
 public:
  Peer(Input& input, nic::Nic& nic, fabric::Service service) : nic_(nic) {
    // Each in an allocation of its own, so that ASan sees an access that runs over.
    ensure(space_.map({kData, data_.size(), memory::Region::Kind::kOwned, false, data_.data()}) &&
               space_.map({kQueues, queues_.size(), memory::Region::Kind::kOwned, false, queues_.data()}),
           "the regions are disjoint");
    const std::uint32_t pd = nic.allocate_pd();
    const std::uint32_t xrcd = service == fabric::Service::kXrc ? nic.allocate_xrcd() : 0;
    names = {nic.id(), kData, nic.keys().add({&space_, pd, kData, kDataBytes, kData, nic::kAllAccess}),
             nic.keys().add_window(pd, true),
             nic.create_cq({&space_, kCq, kRecords, kDepth, 64, false, !input.read_bool()})};
    names.srq = nic.create_srq({&space_, pd, kSrq, kRecords + 8, kDepth, 64, false, nullptr, xrcd, names.cq});
    nic::QpSpec spec{&space_, pd, nic.allocate_uar(), names.cq, names.cq, 0, kQueues, kRecords + 16, kDepth};
    spec.service = service;
    spec.xrcd = xrcd;
    if (xrcd == 0 && service != fabric::Service::kDc) {
      if (input.read_bool()) spec.srq = names.srq;
      spec.receive_entries = spec.srq == 0 ? kDepth : 0;
      spec.receive_stride = 64;
    }
    names.qp = sender_ = nic.create_qp(spec);
    if (service != fabric::Service::kDc) return;
    names.qp = nic.create_qp({.space = &space_,
                              .pd = pd,
                              .receive_cq = names.cq,
                              .srq = names.srq,
                              .service = service,
                              .dc_key = kQkey});
  }

  void connect(Input& input, const EndpointHandles& other) {
    other_ = other;
    const nic::QpAttributes attributes{
        .path = {.remote_gid = nic::gid_of(other.host, true),
                 .gid_index = nic_.is_infiniband() ? std::uint8_t{0} : nic::kRoceV2Ipv4Gid,
                 .remote_lid = nic::lid_of(other.host)},
        .remote_qp = other.qp,
        .mtu = input.pick<std::uint32_t>({256, 1024}),
        .send_psn = kFirstPsn,
        .receive_psn = kFirstPsn,
        .access = static_cast<std::uint8_t>(nic::kAllAccess ^ input.pick({0, 0, 0, 14})),
        .timeout = 4,
        .retry_count = 3,
        .rnr_retry = 2,
        .min_rnr_timer = 1,
        .max_reads = 4,
        .max_responses = input.pick<std::uint8_t>({4, 1}),
        .qkey = kQkey};
    using enum nic::QpState;
    for (const nic::QpState state : {kReset, kInit, kReadyToReceive, kReadyToSend}) {
      nic_.modify_qp(sender_, state, attributes);
      if (names.qp != sender_ && state != kReadyToSend) nic_.modify_qp(names.qp, state, attributes);
    }
    ensure(space_.store(kRecords + 16, std::uint64_t{0}), "the record is mapped");
  }

  // Does one thing that a program might.
  void act(Input& input) {
    const nic::QueuePair& qp = *nic_.find_qp(sender_);
    switch (input.read_below(8)) {
      case 1:
      case 2: return post_receive(input, qp, names);
      case 3: return scribble(input);
      case 4:
        return input.read_bool() ? connect(input, other_) : nic_.modify_qp(sender_, nic::QpState::kError, {});
      default: return post_send(input, qp, names, other_);
    }
  }

  static constexpr fabric::Psn kFirstPsn{0xfffffe};
  EndpointHandles names;

 private:
  static constexpr std::uint32_t kDepth = 16;
  static constexpr memory::Address kData = 0x10'0000;
  static constexpr memory::Address kQueues = 0x1000;
  static constexpr memory::Address kSrq = kQueues + 2 * kDepth * 64;
  static constexpr memory::Address kCq = kSrq + kDepth * 64;
  static constexpr memory::Address kRecords = kCq + kDepth * 64;

  // On WQEs that may be in flight, or on the records.
  void scribble(Input& input) {
    const auto all = std::span(reinterpret_cast<std::uint8_t*>(queues_.data()), queues_.size());
    input.maybe_corrupt(input.read_bool() ? all.subspan(kRecords - kQueues) : all.first(kCq - kQueues));
    space_.sync_with_process();
    nic_.doorbell_page(nic_.find_qp(sender_)->spec().uar, false);
  }

  nic::Nic& nic_;
  std::vector<std::byte> data_{kDataBytes};
  std::vector<std::byte> queues_{kRecords + 24 - kQueues};
  memory::AddressSpace space_;
  std::uint32_t sender_ = 0;  // on DC, `names` has the target
  EndpointHandles other_;
};

}  // namespace verbatim::fuzz
