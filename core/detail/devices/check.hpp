// Turns the results of rdma-core's calls into exceptions and owners. Not public.
#pragma once

#include <cerrno>
#include <cstring>
#include <memory>
#include <string>

#include "core/error.hpp"

namespace gdaki::detail {

inline void check(int error, const std::string& action) {
  if (error != 0) throw Error("cannot " + action + ": " + std::strerror(error));
}

// Owns what a create call returned, or throws with its errno. `needs` lives at least as long as the object,
// in whatever order their owners let go.
template <class T, class Destroy, class Needs = std::nullptr_t>
std::shared_ptr<T> own(T* object, Destroy destroy, const char* action, const Needs& needs = {}) {
  if (object == nullptr) check(errno != 0 ? errno : EINVAL, action);
  return std::shared_ptr<T>(object, [destroy, needs](T* owned) {
    destroy(owned);
    static_cast<void>(needs);
  });
}

}  // namespace gdaki::detail
