#pragma once

#include <cstdint>
#include <memory>
#include <string>

namespace gdaki {

namespace detail {
struct Context;
}

// Where memory lives. For a queue it says where the rings are, and with that who drives it.
enum class Location : std::uint8_t {
  kHost,    // host threads
  kGpu,     // kernels, of the CUDA device that is current
  kPinned,  // host memory that kernels reach too; kernels drive such a queue
};

// An open mlx5 NIC. What is made from it keeps it open. Failures here and in the other classes throw Error.
class Device {
 public:
  // By default, of the NICs that GDAKI_NET_DEVICES allows, the nearest to the current CUDA device.
  explicit Device(const std::string& name = {});

  std::string name() const;

 private:
  friend class Registration;
  friend class Queue;
  std::shared_ptr<detail::Context> context_;
};

}  // namespace gdaki
