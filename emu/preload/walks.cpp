// The C library walks folders by calls of its own, which no hook sees. What these have read is therefore
// unknown.
#include <fts.h>
#include <ftw.h>
#include <glob.h>

#include "emu/preload/channel.hpp"
#include "emu/preload/journal.hpp"
#include "emu/preload/real.hpp"

// NOLINTBEGIN(bugprone-macro-parentheses)
#define VERBATIM_WALK(Result, name, parameters, arguments)                          \
  VERBATIM_EXPORT Result name parameters {                                          \
    verbatim::preload::journal_number(verbatim::protocol::Entry::kUnknownReads, 0); \
    return VERBATIM_REAL(name) arguments;                                           \
  }

// Each function twice: plain, and with the suffix 64.
#define VERBATIM_WALKS(bits)                                                                                 \
  VERBATIM_WALK(int, glob##bits,                                                                             \
                (const char* pattern, int flags, int (*failed)(const char*, int), glob##bits##_t* names),    \
                (pattern, flags, failed, names))                                                             \
  VERBATIM_WALK(int, ftw##bits, (const char* top, __ftw##bits##_func_t visit, int descriptors),              \
                (top, visit, descriptors))                                                                   \
  VERBATIM_WALK(int, nftw##bits, (const char* top, __nftw##bits##_func_t visit, int descriptors, int flags), \
                (top, visit, descriptors, flags))                                                            \
  VERBATIM_WALK(                                                                                             \
      FTS##bits*, fts##bits##_open,                                                                          \
      (char* const* tops, int options, int (*compare)(const FTSENT##bits**, const FTSENT##bits**)),          \
      (tops, options, compare))

VERBATIM_WALKS()
VERBATIM_WALKS(64)
// NOLINTEND(bugprone-macro-parentheses)
