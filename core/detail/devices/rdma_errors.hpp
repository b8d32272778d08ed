// Turns the failures of rdma-core's calls into exceptions, and the objects that they create into smart
// pointers. An `action` completes the error message "cannot ...".
#pragma once

#include <cerrno>
#include <cstring>
#include <memory>
#include <string>

#include "core/error.hpp"

namespace gdaki::detail {

// `error` is an errno value, or 0 for success.
inline void throw_on_error(int error, const std::string& action) {
  if (error != 0) throw Error("cannot " + action + ": " + std::strerror(error));
}

// Takes ownership of the result of a create call, or throws with errno if the result is null. The returned
// pointer holds a copy of `dependency`, which therefore outlives the object.
template <class T, class Destroy, class Dependency = std::nullptr_t>
std::shared_ptr<T> own_or_throw(T* object, Destroy destroy, const char* action,
                                const Dependency& dependency = {}) {
  if (object == nullptr) throw_on_error(errno != 0 ? errno : EINVAL, action);
  return std::shared_ptr<T>(object, [destroy, dependency](T* owned) {
    destroy(owned);
    static_cast<void>(dependency);
  });
}

}  // namespace gdaki::detail
