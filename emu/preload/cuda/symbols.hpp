// The macros and types used by the code that Symbols.cmake generates from the CUDA toolkit's headers. That
// code exports every function that has no implementation, and the variants for the per-thread default stream.
#pragma once

#include <cstdint>
#include <span>

#include "emu/preload/channel.hpp"

// Points to a thread-local flag: whether a null stream means the per-thread default stream in the current
// call. The replacement for libcuda defines it, and that for libcudart shares it.
VERBATIM_EXPORT bool* verbatim_per_thread_default();
// Reports that a function is not implemented, and returns the status for that. Each library has its own
// definition.
extern "C" __attribute__((visibility("hidden"))) int verbatim_report_unimplemented(const char* name);

namespace verbatim::preload {

// One version of a driver function, for cuGetProcAddress.
struct DriverSymbol {
  const char* name;
  int version;  // The CUDA release that introduced this version.
  void* function;
  void* per_thread_function;  // The _ptsz or _ptds variant, or null.
};
// The versions of each function are in ascending order.
std::span<const DriverSymbol> driver_symbols();

// VERBATIM_ANY_ARGUMENTS(int) expands to the parameters `int a, int b, ...`, and VERBATIM_ANY_ARGUMENTS() to
// the matching arguments `a, b, ...`. Every function with a per-thread variant takes only integers, pointers
// and small structs of those. So forwarding 14 words forwards the registers and the stack of any such call,
// provided that its arguments take no more than 14 words. The number is chosen to leave room: cuLaunchKernel,
// for example, takes 11.
#define VERBATIM_ANY_ARGUMENTS(T) T a, T b, T c, T d, T e, T f, T g, T h, T i, T j, T k, T l, T m, T n

// The definition is weak, so an implementation in another file overrides it.
#define VERBATIM_UNIMPLEMENTED(name)                                                                  \
  extern "C" __attribute__((weak)) int name(VERBATIM_ANY_ARGUMENTS([[maybe_unused]] std::uint64_t)) { \
    return verbatim_report_unimplemented(#name);                                                      \
  }

// Defines `variant` as a call of `name` in which a null stream means the per-thread default stream.
#define VERBATIM_PER_THREAD_VARIANT(variant, name)                \
  extern "C" int variant(VERBATIM_ANY_ARGUMENTS(std::uint64_t)) { \
    const bool previous = *verbatim_per_thread_default();         \
    *verbatim_per_thread_default() = true;                        \
    const int status = name(VERBATIM_ANY_ARGUMENTS());            \
    *verbatim_per_thread_default() = previous;                    \
    return status;                                                \
  }

}  // namespace verbatim::preload
