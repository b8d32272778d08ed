// Makes the rdtsc instruction return simulated time. With prctl(PR_SET_TSC) the instruction raises SIGSEGV,
// and a handler supplies the result. The hooks here keep that handler installed and the signal unblocked.
// They also turn the trap off around exec, because a new program's loader reads the counter before any
// handler exists.
#include <pthread.h>
#include <spawn.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <utility>
#include <vector>

#include "emu/preload/channel.hpp"
#include "emu/preload/clock/clock.hpp"
#include "emu/preload/real.hpp"

// glibc's internal name for sigaction, which no library hooks.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" int __sigaction(int signal, const struct sigaction* action, struct sigaction* old);

namespace verbatim::preload {
namespace {

// The program's own action for SIGSEGV, which applies to every SIGSEGV that rdtsc did not cause.
struct sigaction program_action;
bool is_trapping = false;

void set_trap(bool is_enabled) {
  syscall(SYS_prctl, PR_SET_TSC, is_enabled ? PR_TSC_SIGSEGV : PR_TSC_ENABLE, 0, 0, 0);
}

template <class Function>
auto run_without_trap(Function function) {
  set_trap(/*is_enabled=*/false);
  const auto result = function();
  set_trap(is_trapping);
  return result;
}

void forward_to_program(int signal, siginfo_t* info, void* context) {
  const struct sigaction action = program_action;
  if ((action.sa_flags & SA_RESETHAND) != 0) program_action = {};
  if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
    __sigaction(signal, &action, nullptr);
    // A signal that a process sent, whose si_code is at most 0, must be raised again. A fault recurs by
    // itself when the handler returns.
    if (info->si_code <= 0) raise(signal);
  } else if ((action.sa_flags & SA_SIGINFO) != 0) {
    action.sa_sigaction(signal, info, context);
  } else {
    action.sa_handler(signal);
  }
}

bool is_rdtsc(const unsigned char* code) { return code[0] == 0x0f && code[1] == 0x31; }
bool is_rdtscp(const unsigned char* code) { return code[0] == 0x0f && code[1] == 0x01 && code[2] == 0xf9; }

void handle_segv(int signal, siginfo_t* info, void* context) {
  constexpr std::uintptr_t kVdsoBytes = 0x4000;  // Assumed to be at least the size of the vDSO.
  constexpr int kRdtscBytes = 2;
  constexpr int kRdtscpBytes = 3;
  auto& registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  const auto* const code = std::bit_cast<const unsigned char*>(registers[REG_RIP]);
  const bool is_trap = info->si_code == SI_KERNEL && (is_rdtsc(code) || is_rdtscp(code));
  if (!is_trap) return forward_to_program(signal, info, context);
  const int saved_errno = errno;
  // libc calls the kernel's vDSO for its own needs, and that code works only with the CPU's own counter. For
  // code below the vDSO, the unsigned difference wraps around and fails the test.
  const bool is_in_vdso = std::bit_cast<std::uintptr_t>(code) - getauxval(AT_SYSINFO_EHDR) < kVdsoBytes;
  const std::uint64_t cycles =
      is_in_vdso ? run_without_trap([] { return __builtin_ia32_rdtsc(); })
                 : (read_simulated_ns() + monotonic_epoch_ns()) * protocol::kCyclesPerNanosecond;
  registers[REG_RAX] = static_cast<greg_t>(cycles & UINT32_MAX);
  registers[REG_RDX] = static_cast<greg_t>(cycles >> 32);
  if (is_rdtscp(code)) registers[REG_RCX] = 0;  // The processor's id.
  registers[REG_RIP] += is_rdtscp(code) ? kRdtscpBytes : kRdtscBytes;
  errno = saved_errno;
}

// Returns a signal set for sigprocmask that does not block SIGSEGV. `copy` is its storage.
const sigset_t* without_segv(int how, const sigset_t* set, sigset_t& copy) {
  if (set == nullptr || how == SIG_UNBLOCK) return set;
  copy = *set;
  sigdelset(&copy, SIGSEGV);
  return &copy;
}

std::vector<char*> collect_arguments(const char* first, va_list rest) {
  std::vector<char*> argv{const_cast<char*>(first)};
  while (argv.back() != nullptr) argv.push_back(va_arg(rest, char*));
  return argv;
}

}  // namespace

void trap_timestamp_counter() {
  struct sigaction action {};
  action.sa_sigaction = &handle_segv;
  action.sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK | SA_RESTART;
  struct sigaction old {};
  __sigaction(SIGSEGV, &action, &old);
  if (old.sa_sigaction != &handle_segv) program_action = old;
  const std::uint64_t segv_mask = 1U << (SIGSEGV - 1);
  syscall(SYS_rt_sigprocmask, SIG_UNBLOCK, &segv_mask, nullptr, sizeof segv_mask);
  is_trapping = true;
  set_trap(is_trapping);
}

}  // namespace verbatim::preload

using namespace verbatim::preload;

VERBATIM_EXPORT int sigaction(int signal, const struct sigaction* action, struct sigaction* old) {
  if (signal == SIGSEGV && is_trapping) {
    const struct sigaction previous = program_action;
    if (action != nullptr) program_action = *action;
    if (old != nullptr) *old = previous;
    return 0;
  }
  if (action == nullptr) return VERBATIM_REAL(sigaction)(signal, action, old);
  struct sigaction copy = *action;
  sigdelset(&copy.sa_mask, SIGSEGV);
  return VERBATIM_REAL(sigaction)(signal, &copy, old);
}

VERBATIM_EXPORT sighandler_t signal(int number, sighandler_t handler) {
  if (number != SIGSEGV || !is_trapping) return VERBATIM_REAL(signal)(number, handler);
  struct sigaction action {};
  action.sa_handler = handler;
  return std::exchange(program_action, action).sa_handler;
}

VERBATIM_EXPORT int sigprocmask(int how, const sigset_t* set, sigset_t* old) {
  sigset_t copy;
  return VERBATIM_REAL(sigprocmask)(how, without_segv(how, set, copy), old);
}

VERBATIM_EXPORT int pthread_sigmask(int how, const sigset_t* set, sigset_t* old) {
  sigset_t copy;
  return VERBATIM_REAL(pthread_sigmask)(how, without_segv(how, set, copy), old);
}

// Defines a hook that starts a program with the trap turned off.
// NOLINTBEGIN(bugprone-macro-parentheses): the macro's arguments are lists
#define VERBATIM_EXEC_HOOK(type, name, parameters, arguments)               \
  VERBATIM_EXPORT type name parameters {                                    \
    return run_without_trap([&] { return VERBATIM_REAL(name) arguments; }); \
  }
// NOLINTEND(bugprone-macro-parentheses)

using StringArray = char* const*;
VERBATIM_EXEC_HOOK(int, execve, (const char* path, StringArray argv, StringArray environment),
                   (path, argv, environment))
VERBATIM_EXEC_HOOK(int, execvpe, (const char* path, StringArray argv, StringArray environment),
                   (path, argv, environment))
VERBATIM_EXEC_HOOK(int, fexecve, (int file, StringArray argv, StringArray environment),
                   (file, argv, environment))
VERBATIM_EXEC_HOOK(int, execv, (const char* path, StringArray argv), (path, argv))
VERBATIM_EXEC_HOOK(int, execvp, (const char* path, StringArray argv), (path, argv))
VERBATIM_EXEC_HOOK(int, system, (const char* command), (command))
VERBATIM_EXEC_HOOK(FILE*, popen, (const char* command, const char* mode), (command, mode))
VERBATIM_EXEC_HOOK(int, posix_spawn,
                   (pid_t * child, const char* path, const posix_spawn_file_actions_t* actions,
                    const posix_spawnattr_t* attributes, StringArray argv, StringArray environment),
                   (child, path, actions, attributes, argv, environment))
VERBATIM_EXEC_HOOK(int, posix_spawnp,
                   (pid_t * child, const char* path, const posix_spawn_file_actions_t* actions,
                    const posix_spawnattr_t* attributes, StringArray argv, StringArray environment),
                   (child, path, actions, attributes, argv, environment))

// Defines a variant of exec that takes its arguments as a list, in terms of one that takes an array.
#define VERBATIM_EXEC_LIST_HOOK(name, call)                            \
  VERBATIM_EXPORT int name(const char* path, const char* first, ...) { \
    va_list rest;                                                      \
    va_start(rest, first);                                             \
    const std::vector<char*> argv = collect_arguments(first, rest);    \
    const int result = call;                                           \
    va_end(rest);                                                      \
    return result;                                                     \
  }

VERBATIM_EXEC_LIST_HOOK(execl, execv(path, argv.data()))
VERBATIM_EXEC_LIST_HOOK(execlp, execvp(path, argv.data()))
VERBATIM_EXEC_LIST_HOOK(execle, execve(path, argv.data(), va_arg(rest, StringArray)))
