#pragma once

#include <dlfcn.h>

// The definition of `name` that this library hides: the C library's, or another preloaded one. Calls may come
// before any constructor has run, so each use looks it up for itself.
#define VERBATIM_REAL(name)                                                                \
  ([] {                                                                                    \
    static void* found;                                                                    \
    if (__atomic_load_n(&found, __ATOMIC_RELAXED) == nullptr) {                            \
      __atomic_store_n(&found, dlsym(RTLD_NEXT, #name), __ATOMIC_RELAXED);                 \
    }                                                                                      \
    return reinterpret_cast<decltype(&(name))>(__atomic_load_n(&found, __ATOMIC_RELAXED)); \
  }())
