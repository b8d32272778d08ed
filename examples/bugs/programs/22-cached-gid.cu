// A port goes down and comes back with its GID at a different index, but the program goes on using the old
// connection. The fixed version opens the NIC again and reconnects.
//
// `is_fixed` selects the corrected version. The comment "found here" marks the line that Verbatim reports in
// the faulty version. harness.cuh defines Link, Rank and the helpers.
#include "harness.cuh"

__global__ void send(Link link) {
  gdaki::put(*link.qp, link.remote + kData, link.local + kData, kLargeBytes);  // found here
  gdaki::flush(*link.qp);
}

// Uses the connection once, and then sleeps while the scenario takes the port down and brings it back.
__global__ void send_and_sleep(Link link) {
  gdaki::put(*link.qp, link.remote + kData, link.local + kData, 8);
  gdaki::flush(*link.qp);
  for (int millisecond = 0; millisecond < 4; ++millisecond) __nanosleep(1'000'000);
}

void run(Rank& self) {
  // A short ACK timeout, of 4.096 us * 2^4, makes the QP run out of retries soon.
  self.connect({.ack_timeout = 4});
  if (self.rank == 0) send_and_sleep<<<1, 1>>>(self.link_to(1));
  self.synchronize();
  if (self.is_fixed) {
    self.queues.clear();
    self.nic = gdaki::Device();
    self.buffer = {self.nic, gdaki::Location::kGpu, sizeof(Memory)};
    self.connect();
  }
  if (self.rank == 0) send<<<1, 1>>>(self.link_to(1));
}
