#pragma once

#include <cstdint>
#include <memory>
#include <string>

namespace gdaki {

// Where memory lives. For a queue it says where the rings are, and with that who drives it.
enum class Location : std::uint8_t {
  kHost,    // host threads
  kGpu,     // kernels, of the CUDA device that is current
  kPinned,  // host memory that kernels reach too; kernels drive such a queue
};

class Device;

namespace detail {
struct Context;
const std::shared_ptr<Context>& context_of(const Device& device);
// Where memory that the NIC must reach goes: GPU memory is staged in pinned memory if the NIC cannot reach
// it.
Location placement(const Device& device, Location wanted);
}  // namespace detail

// An open NIC. What is made from it keeps it open. Failures here and in the other classes throw Error.
class Device {
 public:
  // By default, of the NICs that GDAKI_NET_DEVICES allows, the nearest to the current CUDA device.
  explicit Device(const std::string& name = {});

  std::string name() const;

 private:
  friend const std::shared_ptr<detail::Context>& detail::context_of(const Device& device);
  std::shared_ptr<detail::Context> context_;
};

}  // namespace gdaki
