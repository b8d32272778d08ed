// How the emulated kernel notifies the owner of a process, which is the supervisor or a test.
#pragma once

#include <functional>
#include <string>

namespace verbatim::kernel {

struct ProcessCallbacks {
  // Called when an event has been queued for the process.
  std::function<void()> on_event = [] {};
  // Called when a call fails because it needs a feature that a ConnectX has and the emulated NIC lacks.
  std::function<void(const std::string& feature)> on_unsupported = [](const std::string& /*feature*/) {};
};

}  // namespace verbatim::kernel
