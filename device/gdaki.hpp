// gdaki's datapath, for CUDA kernels and for host threads. Any number of threads may share a QueuePair.
#pragma once

#include <cstdint>

#include "device/steps.hpp"
#ifdef __CUDA_ARCH__
#include "device/gpu_platform.hpp"
#else
#include "device/host_platform.hpp"
#endif

namespace gdaki {

// Repeats a step until it is no longer pending.
template <class Step>
GDAKI_INLINE Status complete(Step step) {
  NativePlatform platform;
  Status status = Status::kPending;
  while ((status = step(platform)) == Status::kPending) NativePlatform::idle();
  return status;
}

// Starts a write, waiting only for room in the queue. `from` must not change until a flush has returned.
GDAKI_INLINE Status put(QueuePair& qp, RemoteAddress to, LocalAddress from, std::uint64_t bytes) {
  step::Put state{to, from, bytes, {}, 0, false, {}};
  return complete([&](NativePlatform& platform) { return step::put(platform, qp, state); });
}

// The same, and then adds to an aligned 8-byte word at the peer, after this and all earlier puts have landed.
GDAKI_INLINE Status put_signal(QueuePair& qp, RemoteAddress to, LocalAddress from, std::uint64_t bytes,
                               RemoteAddress signal, std::uint64_t add = 1) {
  step::Put state{to, from, bytes, signal, add, true, {}};
  return complete([&](NativePlatform& platform) { return step::put(platform, qp, state); });
}

// Waits until the peer has acknowledged every put that had returned, in any thread, before this call.
GDAKI_INLINE Status flush(QueuePair& qp) {
  const Ticket end = NativePlatform::load(&qp.ready);
  return complete([&](NativePlatform& platform) { return step::test(platform, qp, end); });
}

// Waits until a local signal word has reached `value`. The data that came before it may then be read.
GDAKI_INLINE void wait(const std::uint64_t* signal, std::uint64_t value) {
  while (NativePlatform::poll(signal) < value) NativePlatform::idle();
}

}  // namespace gdaki
