// A library that is loaded with RTLD_DEEPBIND would bind to the C library directly, and so see the real
// machine. NVSHMEM's tests load Open MPI that way.
#include "emu/preload/channel.hpp"
#include "emu/preload/real.hpp"

// The loader searches the run path of whoever called it, so this must be a tail call at any optimization
// level.
#if defined(__clang__)
VERBATIM_EXPORT void* dlopen(const char* file, int flags) {
  [[clang::musttail]] return VERBATIM_REAL(dlopen)(file, flags & ~RTLD_DEEPBIND);
}
#else
VERBATIM_EXPORT __attribute__((optimize("O2"))) void* dlopen(const char* file, int flags) {
  return VERBATIM_REAL(dlopen)(file, flags & ~RTLD_DEEPBIND);
}
#endif
