// Hooks glob, ftw, nftw and fts_open. libc walks folders through internal calls that no hook sees, so the
// run's journal (emu/protocol/journal.hpp), which lists the files on which a result depends, can only record
// that the process has read unknown files.
#include <fts.h>
#include <ftw.h>
#include <glob.h>

#include "emu/preload/channel.hpp"
#include "emu/preload/journal.hpp"
#include "emu/preload/real.hpp"

// NOLINTBEGIN(bugprone-macro-parentheses)
#define VERBATIM_WALK_HOOK(Result, name, parameters, arguments) \
  VERBATIM_EXPORT Result name parameters {                      \
    verbatim::preload::journal_unknown_reads();                 \
    return VERBATIM_REAL(name) arguments;                       \
  }

// libc has each function under its plain name and with the suffix 64.
#define VERBATIM_WALK_HOOKS(suffix)                                                                       \
  VERBATIM_WALK_HOOK(                                                                                     \
      int, glob##suffix,                                                                                  \
      (const char* pattern, int flags, int (*on_error)(const char*, int), glob##suffix##_t* names),       \
      (pattern, flags, on_error, names))                                                                  \
  VERBATIM_WALK_HOOK(int, ftw##suffix, (const char* root, __ftw##suffix##_func_t visit, int descriptors), \
                     (root, visit, descriptors))                                                          \
  VERBATIM_WALK_HOOK(int, nftw##suffix,                                                                   \
                     (const char* root, __nftw##suffix##_func_t visit, int descriptors, int flags),       \
                     (root, visit, descriptors, flags))                                                   \
  VERBATIM_WALK_HOOK(                                                                                     \
      FTS##suffix*, fts##suffix##_open,                                                                   \
      (char* const* roots, int options, int (*compare)(const FTSENT##suffix**, const FTSENT##suffix**)),  \
      (roots, options, compare))

VERBATIM_WALK_HOOKS()
VERBATIM_WALK_HOOKS(64)
// NOLINTEND(bugprone-macro-parentheses)
