#pragma once

#include <cstdint>
#include <memory>
#include <string>

namespace gdaki {

namespace detail {
struct Context;
}

// Where memory lives. For a queue it also says who drives it: kernels or host threads.
enum class Location : std::uint8_t { kHost, kGpu };

// An open mlx5 NIC. What is made from it keeps it open. Failures here and in the other classes throw Error.
class Device {
 public:
  // By default the first mlx5 device whose port is active.
  explicit Device(const std::string& name = {});

  std::string name() const;

 private:
  friend class Registration;
  friend class Buffer;
  friend class Queue;
  std::shared_ptr<detail::Context> context_;
};

}  // namespace gdaki
