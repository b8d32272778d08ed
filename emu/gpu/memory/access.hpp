// What an instruction does to memory, in the terms of PTX's memory consistency model.
#pragma once

#include <cstdint>

namespace verbatim::gpu {

// The threads among which an access or a fence gives order.
enum class Scope : std::uint8_t { kNone, kBlock, kCluster, kGpu, kSystem };

struct AccessType {
  enum class Kind : std::uint8_t { kNone, kLoad, kStore, kAtomic, kFence };
  enum class Semantics : std::uint8_t { kWeak, kRelaxed, kAcquire, kRelease, kAcquireRelease };
  enum class Proxy : std::uint8_t { kGeneric, kAsync, kAlias };

  Kind kind = Kind::kNone;
  Semantics semantics = Semantics::kWeak;
  Scope scope = Scope::kNone;
  Proxy proxy = Proxy::kGeneric;

  bool is_strong() const { return semantics != Semantics::kWeak; }
  bool is_atomic() const { return kind == Kind::kAtomic; }
  bool acquires() const {
    return semantics == Semantics::kAcquire || semantics == Semantics::kAcquireRelease;
  }
  bool releases() const {
    return semantics == Semantics::kRelease || semantics == Semantics::kAcquireRelease;
  }
  bool orders() const { return kind == Kind::kFence || acquires() || releases(); }
};

}  // namespace verbatim::gpu
