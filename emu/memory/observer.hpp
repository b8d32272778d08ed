#pragma once

#include <cstdint>
#include <string_view>

namespace verbatim::memory {

using Address = std::uint64_t;

// Who makes an access. Native loads and stores of a process never pass through the simulator.
struct Actor {
  enum class Kind : std::uint8_t { kDriver, kNic, kCopyEngine, kGpuThread };
  Kind kind = Kind::kDriver;
  std::uint32_t qp = 0;
  std::uint64_t block = 0;
  std::uint32_t thread = 0;
  std::string_view ptx_file{};
  std::uint32_t ptx_line = 0;
};

class Observer {
 public:
  virtual ~Observer() = default;
  virtual void accessed(const Actor& actor, Address address, std::uint64_t size, bool write) = 0;
};

}  // namespace verbatim::memory
