// One rank is configured with a GID index that holds a RoCEv1 GID. Connecting succeeds, but the first
// transfer fails.
//
// `is_fixed` selects the corrected version. The comment "found here" marks the line that Verbatim reports in
// the faulty version. harness.cuh defines Link, Rank and the helpers.
#include <cstdlib>

#include "harness.cuh"

__global__ void send(Link link) {
  gdaki::put(*link.qp, link.remote + kData, link.local + kData, kLargeBytes);  // found here
  gdaki::flush(*link.qp);
}

void run(Rank& self) {
  constexpr const char* kRoceV1Index = "2";
  constexpr const char* kRoceV2Index = "3";
  setenv("GDAKI_GID_INDEX", self.rank == 0 && !self.is_fixed ? kRoceV1Index : kRoceV2Index, /*replace=*/1);
  // Open the NIC again, so that the variable takes effect.
  self.nic = gdaki::Device();
  self.buffer = gdaki::Buffer(self.nic, gdaki::Location::kGpu, sizeof(Memory));
  // A short ACK timeout, of 4.096 us * 2^8, makes the QP run out of retries soon.
  self.connect({.ack_timeout = 8});
  if (self.rank == 0) send<<<1, 1>>>(self.link_to(1));
}
