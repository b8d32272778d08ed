// The interface through which the checker sees the simulated hardware's accesses to an address space.
#pragma once

#include <cstdint>

namespace verbatim::memory {

// A virtual address in a simulated process.
using Address = std::uint64_t;

class AddressSpace;
struct Region;

// Who makes an access. Host code is never an actor, because its loads and stores bypass the simulator.
// kDriver is the default, and covers the simulator's own accesses, such as those that it makes in place of a
// device driver.
struct Actor {
  enum class Kind : std::uint8_t { kDriver, kNic, kCopyEngine, kGpuThread };
  Kind kind = Kind::kDriver;
  std::uint32_t qp = 0;  // the QP's number, if the actor is a NIC
};

// While an address space has an observer, the GPU and the NIC also report their accesses to that space to
// their own observers, in more detail.
class Observer {
 public:
  virtual ~Observer() = default;
  virtual void accessed(const AddressSpace& space, const Actor& actor, Address address, std::uint64_t size,
                        bool is_write) = 0;
  // The region is about to be unmapped.
  virtual void unmapping(const AddressSpace& /*space*/, const Region& /*region*/) {}
  // The address space is about to be destroyed.
  virtual void closing(const AddressSpace& /*space*/) {}
};

}  // namespace verbatim::memory
