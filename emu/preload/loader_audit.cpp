// libverbatim-audit.so, which records in the run's journal (emu/protocol/journal.hpp) the files that the
// dynamic loader tries to open. The loader makes its own system calls, so the hooks of libverbatim-preload.so
// cannot see them. A sweep, which reuses the result of a run only if those files have not changed, names this
// library in LD_AUDIT; see rtld-audit(7).
#include <link.h>

#include <cstdlib>
#include <cstring>

#include "emu/protocol/journal.hpp"

namespace {

using namespace verbatim::protocol;

std::array<char, 256> journal_path;

void record_file(const char* path) {
  append_file_entry(journal_path.data(), EntryKind::kOpened, AT_FDCWD, path);
}

// Folders are recorded too, because the loader remembers a missing folder and tries no more files in it.
void record_folder(std::string_view folder) {
  std::array<char, PATH_MAX> path{};
  folder.copy(path.data(), path.size() - 1);
  append_file_entry(journal_path.data(), EntryKind::kLookedUp, AT_FDCWD, path.data());
}

}  // namespace

extern "C" unsigned la_version(unsigned /*loader_version*/) {
  const char* path = std::getenv(kJournalVariable);
  std::snprintf(journal_path.data(), journal_path.size(), "%s", path != nullptr ? path : "");
  record_file("/etc/ld.so.cache");
  // The loader has already searched these folders, for the libraries that this one needs.
  for (const char* folder = std::getenv("LD_LIBRARY_PATH"); folder != nullptr && *folder != '\0';) {
    const std::size_t length = std::strcspn(folder, ":;");
    record_folder({folder, length});
    folder += length;
    if (*folder != '\0') ++folder;
  }
  // The program itself is recorded too. For a script, that is the interpreter.
  std::array<char, PATH_MAX> program{};
  if (readlink("/proc/self/exe", program.data(), program.size() - 1) > 0) record_file(program.data());
  return LAV_CURRENT;
}

extern "C" char* la_objsearch(const char* name, uintptr_t* /*cookie*/, unsigned /*origin*/) {
  if (const char* slash = std::strrchr(name, '/')) {
    record_file(name);
    record_folder({name, slash});
  }
  return const_cast<char*>(name);
}

extern "C" unsigned la_objopen(link_map* library, Lmid_t /*name_space*/, uintptr_t* /*cookie*/) {
  if (std::strchr(library->l_name, '/') != nullptr) record_file(library->l_name);
  return 0;
}
