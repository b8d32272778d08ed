// An open RDMA NIC, from which buffers and queues are made, and the kinds of memory in which they can live.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

namespace gdaki {

// Where memory is allocated. For a queue, the location of its rings also decides who may drive the queue.
enum class Location : std::uint8_t {
  kHost,    // Ordinary host memory. Host threads drive the queue.
  kGpu,     // The memory of the current CUDA device. Kernels drive the queue.
  kPinned,  // Host memory that is mapped into the GPU. Kernels drive the queue.
};

class Device;

namespace detail {
struct DeviceContext;
const std::shared_ptr<DeviceContext>& context_of(const Device& device);
}  // namespace detail

// An open NIC with an active port. Copies share the NIC, and objects made from a Device keep the NIC open.
class Device {
 public:
  // Opens the RDMA device `name`, such as "mlx5_0". By default it opens the NIC that is nearest to the
  // current CUDA device, among those that GDAKI_NET_DEVICES allows.
  explicit Device(const std::string& name = {});

  // The name of the RDMA device.
  std::string name() const;

 private:
  friend const std::shared_ptr<detail::DeviceContext>& detail::context_of(const Device& device);
  std::shared_ptr<detail::DeviceContext> context_;
};

}  // namespace gdaki
