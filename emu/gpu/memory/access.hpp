// Describes what an instruction does to memory, in the terms of PTX's memory consistency model. The
// interpreter uses the description for timing, and the checker uses it to find missing fences.
#pragma once

#include <cstdint>

namespace verbatim::gpu {

// The set of threads among which an access or a fence gives ordering: .cta, .cluster, .gpu or .sys.
enum class Scope : std::uint8_t { kNone, kBlock, kCluster, kGpu, kSystem };

struct AccessType {
  enum class Kind : std::uint8_t { kNone, kLoad, kStore, kAtomic, kFence };
  enum class Semantics : std::uint8_t { kWeak, kRelaxed, kAcquire, kRelease, kAcquireRelease };
  // PTX's term for the way in which memory is reached: by ordinary instructions, by an asynchronous copy, or
  // through another virtual address. It has nothing to do with gdaki's CPU proxy.
  enum class Proxy : std::uint8_t { kGeneric, kAsync, kAlias };

  Kind kind = Kind::kNone;
  Semantics semantics = Semantics::kWeak;
  Scope scope = Scope::kNone;
  Proxy proxy = Proxy::kGeneric;

  // In PTX, only strong operations can synchronize threads. A plain load or store is weak.
  bool is_strong() const { return semantics != Semantics::kWeak; }
  bool is_atomic() const { return kind == Kind::kAtomic; }
  bool is_acquire() const {
    return semantics == Semantics::kAcquire || semantics == Semantics::kAcquireRelease;
  }
  bool is_release() const {
    return semantics == Semantics::kRelease || semantics == Semantics::kAcquireRelease;
  }
  // Whether the operation orders the thread's other accesses.
  bool is_ordering() const { return kind == Kind::kFence || is_acquire() || is_release(); }
};

}  // namespace verbatim::gpu
