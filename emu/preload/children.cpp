// Journals which programs a process starts, and how its children end. The C library's variants call each
// other unseen, so each has its own hook.
#include <alloca.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <cstdarg>
#include <cstdlib>

#include "emu/preload/channel.hpp"
#include "emu/preload/journal.hpp"
#include "emu/preload/real.hpp"
#include "emu/protocol/search_path.hpp"

namespace verbatim::preload {
namespace {

auto real_execve() { return VERBATIM_REAL(execve); }
auto real_execvpe() { return VERBATIM_REAL(execvpe); }
auto real_wait4() { return VERBATIM_REAL(wait4); }

// A signal handler or a child of vfork may call these, and must not run dlsym.
__attribute__((constructor)) void find_real_functions() {
  real_execve();
  real_execvpe();
  real_wait4();
}

bool note_if_program(const char* path, char* const* environment) {
  journal_file(protocol::Entry::kOpened, AT_FDCWD, path);
  const int saved_errno = errno;
  const bool found = protocol::is_executable(path);
  errno = saved_errno;
  if (found) journal_program(path, environment);
  return found;
}

void note_search(const char* name, char* const* environment) {
  protocol::search_path(name, std::getenv("PATH"),
                        [&](const char* path) { return note_if_program(path, environment); });
}

// Calls `start` with the arguments as an array. `rest` is then past the null that ends them.
template <class Start>
int with_array(const char* first, va_list& rest, Start start) {
  va_list counted;
  va_copy(counted, rest);
  std::size_t count = 0;
  for (const char* word = first; word != nullptr; word = va_arg(counted, const char*)) ++count;
  va_end(counted);
  auto** words = static_cast<char**>(alloca((count + 1) * sizeof(char*)));
  words[0] = const_cast<char*>(first);
  for (std::size_t at = 1; at <= count; ++at) words[at] = va_arg(rest, char*);
  return start(words);
}

}  // namespace
}  // namespace verbatim::preload

using namespace verbatim::preload;

VERBATIM_EXPORT int execve(const char* path, char* const* words, char* const* environment) {
  note_if_program(path, environment);
  return real_execve()(path, words, environment);
}

VERBATIM_EXPORT int execvpe(const char* name, char* const* words, char* const* environment) {
  note_search(name, environment);
  return real_execvpe()(name, words, environment);
}

VERBATIM_EXPORT int execv(const char* path, char* const* words) { return execve(path, words, environ); }
VERBATIM_EXPORT int execvp(const char* name, char* const* words) { return execvpe(name, words, environ); }

#define VERBATIM_EXEC_LIST(function, call)                                            \
  VERBATIM_EXPORT int function(const char* path, const char* first, ...) {            \
    va_list rest;                                                                     \
    va_start(rest, first);                                                            \
    const int result = with_array(first, rest, [&](char** words) { return (call); }); \
    va_end(rest);                                                                     \
    return result;                                                                    \
  }
VERBATIM_EXEC_LIST(execl, execv(path, words))
VERBATIM_EXEC_LIST(execlp, execvp(path, words))
VERBATIM_EXEC_LIST(execle, execve(path, words, va_arg(rest, char* const*)))

VERBATIM_EXPORT int posix_spawn(pid_t* child, const char* path, const posix_spawn_file_actions_t* actions,
                                const posix_spawnattr_t* attributes, char* const* words,
                                char* const* environment) {
  note_if_program(path, environment);
  return VERBATIM_REAL(posix_spawn)(child, path, actions, attributes, words, environment);
}

VERBATIM_EXPORT int posix_spawnp(pid_t* child, const char* name, const posix_spawn_file_actions_t* actions,
                                 const posix_spawnattr_t* attributes, char* const* words,
                                 char* const* environment) {
  note_search(name, environment);
  return VERBATIM_REAL(posix_spawnp)(child, name, actions, attributes, words, environment);
}

VERBATIM_EXPORT int system(const char* command) {
  note_if_program("/bin/sh", environ);
  return VERBATIM_REAL(system)(command);
}

VERBATIM_EXPORT FILE* popen(const char* command, const char* mode) {
  note_if_program("/bin/sh", environ);
  return VERBATIM_REAL(popen)(command, mode);
}

VERBATIM_EXPORT pid_t wait4(pid_t wanted, int* status, int options, rusage* usage) {
  int own = 0;
  const pid_t child = real_wait4()(wanted, &own, options, usage);
  if (child <= 0) return child;
  if (WIFEXITED(own) || WIFSIGNALED(own)) journal_end(child, own);
  if (status != nullptr) *status = own;
  return child;
}

VERBATIM_EXPORT pid_t wait3(int* status, int options, rusage* usage) {
  return wait4(-1, status, options, usage);
}
VERBATIM_EXPORT pid_t waitpid(pid_t wanted, int* status, int options) {
  return wait4(wanted, status, options, nullptr);
}
VERBATIM_EXPORT pid_t wait(int* status) { return wait4(-1, status, 0, nullptr); }

VERBATIM_EXPORT int waitid(idtype_t type, id_t wanted, siginfo_t* about, int options) {
  const int result = VERBATIM_REAL(waitid)(type, wanted, about, options);
  if (result != 0 || about == nullptr || about->si_pid == 0) return result;
  if (about->si_code == CLD_EXITED) journal_end(about->si_pid, W_EXITCODE(about->si_status, 0));
  if (about->si_code == CLD_KILLED || about->si_code == CLD_DUMPED)
    journal_end(about->si_pid, W_EXITCODE(0, about->si_status));
  return result;
}
