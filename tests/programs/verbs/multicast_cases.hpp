// The cases of service_cases.cpp that test UD multicast and in-network reduction, on four hosts. In a
// reduction, the members of a special multicast group each send a vector, and a switch sends their sum to all
// of them.
#pragma once

#include <algorithm>

#include "tests/programs/forked_peer.hpp"
#include "tests/programs/verbs/endpoint.hpp"

namespace verbatim::test {

inline constexpr std::uint32_t kMulticastQpNumber = 0xffffff;
inline constexpr std::chrono::milliseconds kQuietPeriod{10};  // after which no more completions are expected

inline void send_datagram(const Endpoint& endpoint, const ibv_gid& gid, std::uint16_t lid,
                          std::uint32_t qp_number, ibv_sge local) {
  ibv_ah_attr path = endpoint.device.path_to(gid, lid);
  ibv_send_wr work = endpoint.make_request(IBV_WR_SEND);
  work.wr.ud = {ibv_create_ah(endpoint.device.pd, &path), qp_number, kQkey};
  CHECK(work.wr.ud.ah != nullptr && endpoint.post(work, {local}) == 0);
}

// Forks three times, so that there is one process on each of hosts 0 to 3.
struct FourHosts {
  FourHosts() {
    for (int child_host = 1; child_host < 4 && host == 0; ++child_host) {
      if (twins.emplace_back(child_host).is_child()) host = child_host;
    }
  }
  // The first round tells the parent that all children have arrived, and the second releases them.
  void barrier() const {
    for (int round = 0; round < 2; ++round) {
      if (host != 0) {
        twins.back().exchange();
      } else {
        for (const ForkedPeer& twin : twins) twin.exchange();
      }
    }
  }
  // A child exits here. It has inherited the entries of the children before it, so the loop starts at the
  // last entry, which is its own. The parent waits for all three children.
  void join() const {
    std::for_each(twins.rbegin(), twins.rend(), [](const ForkedPeer& twin) { twin.join(); });
  }

  std::vector<ForkedPeer> twins;  // one for each fork so far
  int host = 0;                   // of this process; the parent is on host 0
};

inline ibv_gid ipv4_mapped_gid(const std::array<std::uint8_t, 4>& address) {
  return {{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, address[0], address[1], address[2], address[3]}};
}

inline std::uint16_t multicast_lid(const Device& device) {
  return device.is_infiniband() ? kFirstMulticastLid + 1 : 0;
}

// Each host sends two vectors to a reduction group, and receives the two sums from the switch. The immediate
// data says which vector a datagram holds, and odd hosts send the two in the opposite order.
template <class T>
void reduction() {
  constexpr std::uint32_t kElements = 64;
  constexpr std::uint32_t kVectorBytes = kElements * sizeof(T);
  constexpr int kSumOfHostFactors = 1 + 2 + 3 + 4;  // Host N multiplies its elements by N + 1.
  const FourHosts hosts;
  const Device device;
  Endpoint endpoint(device, {.type = IBV_QPT_UD});
  endpoint.connect(endpoint.connection_info());
  // Verbatim treats groups in 239.83.0.0/16 as reduction groups. The third byte is 0 for integers and 1 for
  // floats. On InfiniBand, a multicast GID must also start with 0xff.
  ibv_gid group = ipv4_mapped_gid({239, 83, std::is_floating_point_v<T>, 7});
  if (device.is_infiniband()) group.raw[0] = 0xff;
  const std::uint16_t lid = multicast_lid(device);
  CHECK(ibv_attach_mcast(endpoint.qp, &group, lid) == 0);

  const auto sum_offset = [](std::uint64_t wr_id) { return 1000 * (wr_id + 1); };
  for (const std::uint64_t wr_id : {0, 1})
    CHECK(endpoint.post_receive(endpoint.sge(sum_offset(wr_id) - kGrhBytes, kGrhBytes + kVectorBytes),
                                wr_id) == 0);
  const auto elements = [&](std::size_t offset) { return reinterpret_cast<T*>(&endpoint.memory[offset]); };
  for (std::uint32_t index = 0; index < 2 * kElements; ++index)
    elements(0)[index] = static_cast<T>(index * (hosts.host + 1));
  hosts.barrier();

  ibv_ah_attr path = device.path_to(group, lid);
  ibv_send_wr work = endpoint.make_request(IBV_WR_SEND_WITH_IMM);
  work.wr.ud = {ibv_create_ah(device.pd, &path), kMulticastQpNumber, kQkey};
  for (const int round : {0, 1}) {
    work.imm_data = (round + hosts.host) % 2;
    CHECK(endpoint.post(work, {endpoint.sge(std::size_t{kVectorBytes} * work.imm_data, kVectorBytes)}) == 0);
  }
  int sums = 0;
  while (const auto completion = endpoint.poll_for(kQuietPeriod)) {
    if (completion->opcode != IBV_WC_RECV) continue;
    ++sums;
    const T* const sum = elements(sum_offset(completion->wr_id));
    for (std::uint32_t index = 0; index < kElements; ++index)
      CHECK(sum[index] == static_cast<T>(kSumOfHostFactors * (kElements * completion->imm_data + index)));
  }
  CHECK(sums == 2 && ibv_detach_mcast(endpoint.qp, &group, lid) == 0);
  hosts.join();
}

// Each member of a group receives one copy of a datagram, including the sender. Hosts 0, 1 and 3 join, host 2
// never does, and host 3 leaves after the first round.
inline void multicast() {
  constexpr std::uint32_t kPayloadBytes = 60;
  constexpr std::uint32_t kReceiveBytes = kGrhBytes + kPayloadBytes;
  const FourHosts hosts;
  const int host = hosts.host;
  const Device device;
  Endpoint endpoint(device, {.type = IBV_QPT_UD});
  endpoint.connect(endpoint.connection_info());
  const ibv_gid group = device.is_infiniband() ? ibv_gid{{0xff, 0x12, 0x40, 0x1b, 0xff, 0xff}}
                                               : ipv4_mapped_gid({239, 1, 2, 3});
  const std::uint16_t lid = multicast_lid(device);
  bool is_member = host != 2;
  if (is_member)
    CHECK(ibv_attach_mcast(endpoint.qp, &group, lid) == 0 && ibv_destroy_qp(endpoint.qp) == EBUSY);
  for (int round = 0; round < 2; ++round) {
    // The second receive would catch a duplicate.
    CHECK(endpoint.post_receive(endpoint.sge(0, kReceiveBytes)) == 0);
    CHECK(endpoint.post_receive(endpoint.sge(0, kReceiveBytes)) == 0);
    hosts.barrier();
    if (host == 0) send_datagram(endpoint, group, lid, kMulticastQpNumber, endpoint.sge(200, kPayloadBytes));
    int copies = 0;
    while (const auto completion = endpoint.poll_for(kQuietPeriod)) {
      if (completion->opcode == IBV_WC_RECV && completion->byte_len == kReceiveBytes) ++copies;
    }
    CHECK(copies == (is_member ? 1 : 0));
    if (host == 3 && is_member) {
      CHECK(ibv_detach_mcast(endpoint.qp, &group, lid) == 0);
      is_member = false;
    }
  }
  CHECK(ibv_detach_mcast(endpoint.qp, &group, lid) == (is_member ? 0 : EINVAL));
  hosts.join();
}

}  // namespace verbatim::test
