#pragma once

#include <cstdint>

namespace verbatim::memory {

using Address = std::uint64_t;

class AddressSpace;
struct Region;

// Who makes an access. Native loads and stores of a process never pass through the simulator.
struct Actor {
  enum class Kind : std::uint8_t { kDriver, kNic, kCopyEngine, kGpuThread };
  Kind kind = Kind::kDriver;
  std::uint32_t qp = 0;
};

// The GPU and the NIC tell their own observers more about their accesses to a space that has one of these.
class Observer {
 public:
  virtual ~Observer() = default;
  virtual void accessed(const AddressSpace& space, const Actor& actor, Address address, std::uint64_t size,
                        bool write) = 0;
  virtual void unmapping(const AddressSpace& /*space*/, const Region& /*region*/) {}
  virtual void closing(const AddressSpace& /*space*/) {}
};

}  // namespace verbatim::memory
