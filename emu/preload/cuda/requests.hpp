// What the replacements for libcuda, libcudart and NVML share in order to send the simulator a CUDA request.
// The request structs, such as cuda::CreateStream, are defined beside their handlers in emu/cuda/. The build
// collects them in cuda_requests.inc.
#pragma once

#include <cstring>

#include "emu/preload/channel.hpp"
#include "emu/protocol/cuda.hpp"
#include "emu/protocol/cuda_requests.inc"

namespace verbatim::preload {

namespace cuda = protocol::cuda;

// Converts between types that have the same meaning: CUDA's opaque pointers and the integers of a request, or
// a type of the runtime API and its counterpart in the driver API.
template <class To, class From>
To cast_to(From from) {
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

inline std::uint64_t to_integer(const void* pointer) { return cast_to<std::uint64_t>(pointer); }
// A null string gives an empty span at address 0.
inline cuda::Span span_of(const char* text) {
  return {to_integer(text), text != nullptr ? std::strlen(text) : 0};
}

// Sends a request that depends neither on cuInit nor on the thread's context, and returns its cuda::Status.
template <class Request>
int send_without_context(Request&& request) {
  return call_simulator(make_request(Call::kCuda, cuda::request_id<std::remove_cvref_t<Request>>(), &request))
      .status;
}

// Gives a function a second exported name, for an older version of the API that takes the same arguments.
// NOLINTNEXTLINE(bugprone-macro-parentheses): the macro declares that name
#define VERBATIM_ALIAS(older, newer) decltype(newer) older __attribute__((alias(#newer)))

}  // namespace verbatim::preload
