// Removes RTLD_DEEPBIND from calls of dlopen. A library that is loaded with that flag binds directly to libc,
// so it would bypass the preload library's replacements for libc functions, and see the real machine.
// NVSHMEM's tests load Open MPI that way.
#include "emu/preload/channel.hpp"
#include "emu/preload/real.hpp"

// dlopen searches the run path of its caller, which it identifies by the return address. So this must be a
// tail call at every optimization level.
#if defined(__clang__)
VERBATIM_EXPORT void* dlopen(const char* file, int flags) {
  [[clang::musttail]] return VERBATIM_REAL(dlopen)(file, flags & ~RTLD_DEEPBIND);
}
#else
VERBATIM_EXPORT __attribute__((optimize("O2"))) void* dlopen(const char* file, int flags) {
  return VERBATIM_REAL(dlopen)(file, flags & ~RTLD_DEEPBIND);
}
#endif
