// The interrupts that a NIC raises for its driver.
#pragma once

#include <cstdint>

namespace verbatim::nic {

// The values of ibv_event_type.
enum class AsyncEvent : std::uint8_t {
  kCqError = 0,
  kQpFatal = 1,
  kQpRequestError = 2,
  kQpAccessError = 3,
  kCommunicationEstablished = 4,
  kPortActive = 9,
  kPortError = 10,
  kSrqLimitReached = 15,
  kLastWqeReached = 16,
  kGidChange = 18,
};

constexpr bool is_port_event(AsyncEvent event) {
  return event == AsyncEvent::kPortActive || event == AsyncEvent::kPortError ||
         event == AsyncEvent::kGidChange;
}

// The driver's end of the NIC's interrupts.
class EventSink {
 public:
  virtual ~EventSink() = default;
  virtual void completion_event(std::uint32_t cq) = 0;
  // `number` is that of the CQ, QP, SRQ or port.
  virtual void async_event(AsyncEvent event, std::uint32_t number) = 0;
};

}  // namespace verbatim::nic
