// How the stand-ins for NVIDIA's libraries send the simulator a request.
#pragma once

#include <cstring>

#include "emu/preload/channel.hpp"
#include "emu/protocol/cuda.hpp"

namespace verbatim::preload {

namespace cuda = protocol::cuda;

// Pointers and handles travel as numbers.
template <class To, class From>
To as(From from) {
  if constexpr (std::is_convertible_v<From, To> && (std::is_pointer_v<To> || std::is_same_v<To, From>)) {
    return from;
  } else if constexpr (std::is_pointer_v<To> && std::is_pointer_v<From>) {
    return std::bit_cast<To>(std::bit_cast<std::uintptr_t>(from));
  } else if constexpr (std::is_pointer_v<To> || std::is_pointer_v<From> || std::is_class_v<To>) {
    return std::bit_cast<To>(from);
  } else {
    return static_cast<To>(from);
  }
}

inline std::uint64_t word(const void* pointer) { return as<std::uint64_t>(pointer); }
inline cuda::Span span_of(const char* text) { return {word(text), text != nullptr ? std::strlen(text) : 0}; }

// For the requests that need no context.
template <class Request>
int ask(Request&& message) {
  return call(request(Call::kCuda, cuda::id_of<std::remove_cvref_t<Request>>(), &message)).status;
}

}  // namespace verbatim::preload
