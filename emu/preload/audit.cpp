// Journals the files that the dynamic loader tries, which no hook can see. A sweep names it in LD_AUDIT: see
// rtld-audit(7).
#include <link.h>

#include <cstdlib>
#include <cstring>

#include "emu/protocol/journal.hpp"

namespace {

using namespace verbatim::protocol;

std::array<char, 256> journal_path;

void note(const char* path) { append_file(journal_path.data(), Entry::kOpened, AT_FDCWD, path); }

// The loader remembers that a folder is missing, and does not try it again.
void note_folder(std::string_view folder) {
  std::array<char, PATH_MAX> path{};
  folder.copy(path.data(), path.size() - 1);
  append_file(journal_path.data(), Entry::kLookedUp, AT_FDCWD, path.data());
}

}  // namespace

extern "C" unsigned la_version(unsigned /*offered*/) {
  const char* path = std::getenv(kJournalVariable);
  std::snprintf(journal_path.data(), journal_path.size(), "%s", path != nullptr ? path : "");
  note("/etc/ld.so.cache");
  // It has searched these already, for this library's own needs.
  for (const char* folder = std::getenv("LD_LIBRARY_PATH"); folder != nullptr && *folder != '\0';) {
    const std::size_t length = std::strcspn(folder, ":;");
    note_folder({folder, length});
    folder += length + (folder[length] != '\0' ? 1 : 0);
  }
  // For a script this is the interpreter.
  std::array<char, PATH_MAX> program{};
  if (readlink("/proc/self/exe", program.data(), program.size() - 1) > 0) note(program.data());
  return LAV_CURRENT;
}

extern "C" char* la_objsearch(const char* name, uintptr_t* /*cookie*/, unsigned /*origin*/) {
  if (const char* slash = std::strrchr(name, '/')) {
    note(name);
    note_folder({name, slash});
  }
  return const_cast<char*>(name);
}

extern "C" unsigned la_objopen(link_map* library, Lmid_t /*space*/, uintptr_t* /*cookie*/) {
  if (std::strchr(library->l_name, '/') != nullptr) note(library->l_name);
  return 0;
}
