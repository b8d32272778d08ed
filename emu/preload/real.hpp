// Lets a hook, which is a function that hides a libc function of the same name, call the function that it
// hides.
#pragma once

#include <dlfcn.h>

// The next definition of `name` after this library's: libc's, or that of another preloaded library. A hook
// may be called before any constructor has run, so each use of the macro does its own look-up, once.
#define VERBATIM_REAL(name)                                                                \
  ([] {                                                                                    \
    static void* found;                                                                    \
    if (__atomic_load_n(&found, __ATOMIC_RELAXED) == nullptr) {                            \
      __atomic_store_n(&found, dlsym(RTLD_NEXT, #name), __ATOMIC_RELAXED);                 \
    }                                                                                      \
    return reinterpret_cast<decltype(&(name))>(__atomic_load_n(&found, __ATOMIC_RELAXED)); \
  }())
