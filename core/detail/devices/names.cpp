#include "core/names.hpp"

#include <array>

namespace gdaki {

const char* name(Status status) {
  switch (status) {
    case Status::kOk: return "ok";
    case Status::kLocalLength: return "local length error";
    case Status::kLocalQpOperation: return "local QP operation error";
    case Status::kLocalProtection: return "local protection error";
    case Status::kFlushed: return "flushed";
    case Status::kBadResponse: return "bad response";
    case Status::kLocalAccess: return "local access error";
    case Status::kRemoteInvalidRequest: return "remote invalid request";
    case Status::kRemoteAccess: return "remote access error";
    case Status::kRemoteOperation: return "remote operation error";
    case Status::kRetriesExceeded: return "retries exceeded";
    case Status::kRnrRetriesExceeded: return "RNR retries exceeded";
    case Status::kAbandoned: return "abandoned";
    case Status::kPending: return "pending";
    case Status::kTimedOut: return "timed out";
    case Status::kTooLarge: return "too large";
    case Status::kUnavailable: return "unavailable";
  }
  return "another error CQE";
}

// The names in the next two functions are in the order of the enumerators.
const char* name(Doorbell doorbell) {
  return std::array{"auto", "direct", "blueflame", "proxy"}.at(static_cast<std::size_t>(doorbell));
}

const char* name(Transport transport) {
  return std::array{"self", "peer", "rc", "verbs"}.at(static_cast<std::size_t>(transport));
}

}  // namespace gdaki
