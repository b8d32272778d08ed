// What Symbols.cmake generates from the toolkit's headers is written in these terms.
#pragma once

#include <cstdint>
#include <span>

#include "emu/preload/channel.hpp"

// Whether a null stream now means the calling thread's own. It is the driver's, and the runtime shares it.
VERBATIM_EXPORT bool* verbatim_per_thread_default();
// Reports a function that has no stand-in, and returns the status for that. Each library has its own.
extern "C" __attribute__((visibility("hidden"))) int verbatim_refuse(const char* name);

namespace verbatim::preload {

// One version of a driver function.
struct Symbol {
  const char* name;
  int version;  // of the CUDA release that brought it
  void* function;
  void* per_thread;  // its twin, or null
};
// The versions of each function are in rising order.
std::span<const Symbol> driver_symbols();

// Every function with a twin takes only integers, pointers and small structs of them. So passing on this many
// words keeps any such call's registers and stack as they were.
#define VERBATIM_WORDS(T) T a, T b, T c, T d, T e, T f, T g, T h, T i, T j, T k, T l, T m, T n

// A definition in another file overrides it.
#define VERBATIM_REFUSAL(name)                                                                \
  extern "C" __attribute__((weak)) int name(VERBATIM_WORDS([[maybe_unused]] std::uint64_t)) { \
    return verbatim_refuse(#name);                                                            \
  }

#define VERBATIM_PER_THREAD_TWIN(twin, name)            \
  extern "C" int twin(VERBATIM_WORDS(std::uint64_t)) {  \
    const bool before = *verbatim_per_thread_default(); \
    *verbatim_per_thread_default() = true;              \
    const int status = name(VERBATIM_WORDS());          \
    *verbatim_per_thread_default() = before;            \
    return status;                                      \
  }

}  // namespace verbatim::preload
