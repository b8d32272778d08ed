// How the handler of a CUDA request fails. It throws CallError, and the program's call returns that status.
#pragma once

#include "emu/protocol/cuda.hpp"

namespace verbatim::cuda {

using protocol::cuda::Handle;
using protocol::cuda::Status;

struct CallError {
  Status status;
};

// Fails the call with `status` unless the condition holds.
inline void require(bool condition, Status status = Status::kInvalidValue) {
  if (!condition) throw CallError{status};
}

// Returns the object that a handle names in a map, or fails the call with `status`.
template <class Map>
auto& find_or_fail(Map& objects, Handle handle, Status status = Status::kInvalidHandle) {
  const auto found = objects.find(handle);
  require(found != objects.end(), status);
  return found->second;
}

}  // namespace verbatim::cuda
