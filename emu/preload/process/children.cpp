// Records in the run's journal (emu/protocol/journal.hpp) which programs a process starts, and how its
// children end. The variants of exec and wait call each other inside libc, where no hook applies, so each
// variant needs its own hook.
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

// A signal handler or a child of vfork may call these functions, and must not run dlsym. So they are looked
// up at load time.
__attribute__((constructor)) void find_real_functions() {
  real_execve();
  real_execvpe();
  real_wait4();
}

// Records the path as a file that was read, and also as a started program if it names an executable file.
// Returns whether it does.
bool record_exec_attempt(const char* path, char* const* environment) {
  journal_file(protocol::EntryKind::kOpened, AT_FDCWD, path);
  const int saved_errno = errno;
  const bool is_program = protocol::is_executable(path);
  errno = saved_errno;
  if (is_program) journal_program(path, environment);
  return is_program;
}

void record_path_search(const char* name, char* const* environment) {
  protocol::search_path(name, std::getenv("PATH"),
                        [&](const char* path) { return record_exec_attempt(path, environment); });
}

// Calls `exec` with the variadic arguments as an array. `rest` then points past the null that ends the
// arguments, where execle has its environment.
template <class Exec>
int with_argument_array(const char* first, va_list& rest, Exec exec) {
  va_list copy;
  va_copy(copy, rest);
  std::size_t count = 0;
  for (const char* argument = first; argument != nullptr; argument = va_arg(copy, const char*)) ++count;
  va_end(copy);
  auto** arguments = static_cast<char**>(alloca((count + 1) * sizeof(char*)));
  arguments[0] = const_cast<char*>(first);
  for (std::size_t i = 1; i <= count; ++i) arguments[i] = va_arg(rest, char*);
  return exec(arguments);
}

}  // namespace
}  // namespace verbatim::preload

using namespace verbatim::preload;

VERBATIM_EXPORT int execve(const char* path, char* const* arguments, char* const* environment) {
  record_exec_attempt(path, environment);
  return real_execve()(path, arguments, environment);
}

VERBATIM_EXPORT int execvpe(const char* name, char* const* arguments, char* const* environment) {
  record_path_search(name, environment);
  return real_execvpe()(name, arguments, environment);
}

VERBATIM_EXPORT int execv(const char* path, char* const* arguments) {
  return execve(path, arguments, environ);
}
VERBATIM_EXPORT int execvp(const char* name, char* const* arguments) {
  return execvpe(name, arguments, environ);
}

// Defines a variant of exec that takes its arguments as a list, in terms of one that takes an array.
#define VERBATIM_EXEC_LIST(function, call)                                                         \
  VERBATIM_EXPORT int function(const char* path, const char* first, ...) {                         \
    va_list rest;                                                                                  \
    va_start(rest, first);                                                                         \
    const int result = with_argument_array(first, rest, [&](char** arguments) { return (call); }); \
    va_end(rest);                                                                                  \
    return result;                                                                                 \
  }
VERBATIM_EXEC_LIST(execl, execv(path, arguments))
VERBATIM_EXEC_LIST(execlp, execvp(path, arguments))
VERBATIM_EXEC_LIST(execle, execve(path, arguments, va_arg(rest, char* const*)))

VERBATIM_EXPORT int posix_spawn(pid_t* child, const char* path, const posix_spawn_file_actions_t* actions,
                                const posix_spawnattr_t* attributes, char* const* arguments,
                                char* const* environment) {
  record_exec_attempt(path, environment);
  return VERBATIM_REAL(posix_spawn)(child, path, actions, attributes, arguments, environment);
}

VERBATIM_EXPORT int posix_spawnp(pid_t* child, const char* name, const posix_spawn_file_actions_t* actions,
                                 const posix_spawnattr_t* attributes, char* const* arguments,
                                 char* const* environment) {
  record_path_search(name, environment);
  return VERBATIM_REAL(posix_spawnp)(child, name, actions, attributes, arguments, environment);
}

VERBATIM_EXPORT int system(const char* command) {
  record_exec_attempt("/bin/sh", environ);
  return VERBATIM_REAL(system)(command);
}

VERBATIM_EXPORT FILE* popen(const char* command, const char* mode) {
  record_exec_attempt("/bin/sh", environ);
  return VERBATIM_REAL(popen)(command, mode);
}

// The status is needed for the journal even if the caller does not ask for it.
VERBATIM_EXPORT pid_t wait4(pid_t id, int* status, int options, rusage* usage) {
  int child_status = 0;
  const pid_t child = real_wait4()(id, &child_status, options, usage);
  if (child <= 0) return child;
  if (WIFEXITED(child_status) || WIFSIGNALED(child_status)) journal_child_exit(child, child_status);
  if (status != nullptr) *status = child_status;
  return child;
}

VERBATIM_EXPORT pid_t wait3(int* status, int options, rusage* usage) {
  return wait4(-1, status, options, usage);
}
VERBATIM_EXPORT pid_t waitpid(pid_t id, int* status, int options) {
  return wait4(id, status, options, nullptr);
}
VERBATIM_EXPORT pid_t wait(int* status) { return wait4(-1, status, 0, nullptr); }

VERBATIM_EXPORT int waitid(idtype_t type, id_t id, siginfo_t* info, int options) {
  const int result = VERBATIM_REAL(waitid)(type, id, info, options);
  if (result != 0 || info == nullptr || info->si_pid == 0) return result;
  if (info->si_code == CLD_EXITED) journal_child_exit(info->si_pid, W_EXITCODE(info->si_status, 0));
  if (info->si_code == CLD_KILLED || info->si_code == CLD_DUMPED)
    journal_child_exit(info->si_pid, W_EXITCODE(0, info->si_status));
  return result;
}
