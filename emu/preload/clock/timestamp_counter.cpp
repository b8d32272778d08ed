// rdtsc raises SIGSEGV, and the handler supplies its result. So that signal must stay ours and unblocked, and
// the setting must not reach a new program, whose loader reads the counter before any handler exists.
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

// glibc's own, which nobody hooks.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" int __sigaction(int signal, const struct sigaction* action, struct sigaction* old);

namespace verbatim::preload {
namespace {

struct sigaction program_action;  // for a real fault
bool trapping = false;

void set_trap(bool on) { syscall(SYS_prctl, PR_SET_TSC, on ? PR_TSC_SIGSEGV : PR_TSC_ENABLE, 0, 0, 0); }

template <class Run>
auto untrapped(Run run) {
  set_trap(false);
  const auto result = run();
  set_trap(trapping);
  return result;
}

void pass_on(int signal, siginfo_t* details, void* context) {
  const struct sigaction action = program_action;
  if ((action.sa_flags & SA_RESETHAND) != 0) program_action = {};
  if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
    __sigaction(signal, &action, nullptr);
    if (details->si_code <= 0) raise(signal);  // a fault comes again by itself
  } else if ((action.sa_flags & SA_SIGINFO) != 0) {
    action.sa_sigaction(signal, details, context);
  } else {
    action.sa_handler(signal);
  }
}

void handle(int signal, siginfo_t* details, void* context) {
  constexpr std::uintptr_t kVdsoSize = 0x4000;
  auto& registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  const auto* const code = std::bit_cast<const unsigned char*>(registers[REG_RIP]);
  if (details->si_code != SI_KERNEL || code[0] != 0x0f) return pass_on(signal, details, context);
  const bool rdtscp = code[1] == 0x01 && code[2] == 0xf9;
  if (!rdtscp && code[1] != 0x31) return pass_on(signal, details, context);
  const int saved_errno = errno;
  // The kernel's code, which the C library calls for its own needs, can use only the real count.
  const bool in_vdso = std::bit_cast<std::uintptr_t>(code) - getauxval(AT_SYSINFO_EHDR) < kVdsoSize;
  const std::uint64_t cycles = in_vdso ? untrapped([] { return __builtin_ia32_rdtsc(); })
                                       : (read_clock() + monotonic_epoch()) * protocol::kCyclesPerNanosecond;
  registers[REG_RAX] = static_cast<greg_t>(cycles & UINT32_MAX);
  registers[REG_RDX] = static_cast<greg_t>(cycles >> 32);
  if (rdtscp) registers[REG_RCX] = 0;
  registers[REG_RIP] += rdtscp ? 3 : 2;
  errno = saved_errno;
}

const sigset_t* without_trap(int how, const sigset_t* set, sigset_t& copy) {
  if (set == nullptr || how == SIG_UNBLOCK) return set;
  sigdelset(&(copy = *set), SIGSEGV);
  return &copy;
}

std::vector<char*> collect(const char* first, va_list rest) {
  std::vector<char*> words{const_cast<char*>(first)};
  while (words.back() != nullptr) words.push_back(va_arg(rest, char*));
  return words;
}

}  // namespace

void trap_timestamp_counter() {
  struct sigaction action {};
  action.sa_sigaction = &handle;
  action.sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK | SA_RESTART;
  struct sigaction old {};
  __sigaction(SIGSEGV, &action, &old);
  if (old.sa_sigaction != &handle) program_action = old;
  const std::uint64_t only_it = 1U << (SIGSEGV - 1);
  syscall(SYS_rt_sigprocmask, SIG_UNBLOCK, &only_it, nullptr, sizeof only_it);
  set_trap(trapping = true);
}

}  // namespace verbatim::preload

using namespace verbatim::preload;

VERBATIM_EXPORT int sigaction(int signal, const struct sigaction* action, struct sigaction* old) {
  if (signal == SIGSEGV && trapping) {
    const struct sigaction before =
        action != nullptr ? std::exchange(program_action, *action) : program_action;
    if (old != nullptr) *old = before;
    return 0;
  }
  if (action == nullptr) return VERBATIM_REAL(sigaction)(signal, action, old);
  struct sigaction copy = *action;
  sigdelset(&copy.sa_mask, SIGSEGV);
  return VERBATIM_REAL(sigaction)(signal, &copy, old);
}

VERBATIM_EXPORT sighandler_t signal(int number, sighandler_t handler) {
  if (number != SIGSEGV || !trapping) return VERBATIM_REAL(signal)(number, handler);
  struct sigaction action {};
  action.sa_handler = handler;
  return std::exchange(program_action, action).sa_handler;
}

VERBATIM_EXPORT int sigprocmask(int how, const sigset_t* set, sigset_t* old) {
  sigset_t copy;
  return VERBATIM_REAL(sigprocmask)(how, without_trap(how, set, copy), old);
}

VERBATIM_EXPORT int pthread_sigmask(int how, const sigset_t* set, sigset_t* old) {
  sigset_t copy;
  return VERBATIM_REAL(pthread_sigmask)(how, without_trap(how, set, copy), old);
}

// NOLINTBEGIN(bugprone-macro-parentheses): they are lists
#define VERBATIM_UNTRAPPED(type, name, parameters, arguments)        \
  VERBATIM_EXPORT type name parameters {                             \
    return untrapped([&] { return VERBATIM_REAL(name) arguments; }); \
  }
// NOLINTEND(bugprone-macro-parentheses)

using Words = char* const*;
VERBATIM_UNTRAPPED(int, execve, (const char* path, Words words, Words environment),
                   (path, words, environment))
VERBATIM_UNTRAPPED(int, execvpe, (const char* path, Words words, Words environment),
                   (path, words, environment))
VERBATIM_UNTRAPPED(int, fexecve, (int file, Words words, Words environment), (file, words, environment))
VERBATIM_UNTRAPPED(int, execv, (const char* path, Words words), (path, words))
VERBATIM_UNTRAPPED(int, execvp, (const char* path, Words words), (path, words))
VERBATIM_UNTRAPPED(int, system, (const char* command), (command))
VERBATIM_UNTRAPPED(FILE*, popen, (const char* command, const char* mode), (command, mode))
VERBATIM_UNTRAPPED(int, posix_spawn,
                   (pid_t * child, const char* path, const posix_spawn_file_actions_t* actions,
                    const posix_spawnattr_t* attributes, Words words, Words environment),
                   (child, path, actions, attributes, words, environment))
VERBATIM_UNTRAPPED(int, posix_spawnp,
                   (pid_t * child, const char* path, const posix_spawn_file_actions_t* actions,
                    const posix_spawnattr_t* attributes, Words words, Words environment),
                   (child, path, actions, attributes, words, environment))

#define VERBATIM_LISTED(name, call)                                    \
  VERBATIM_EXPORT int name(const char* path, const char* first, ...) { \
    va_list rest;                                                      \
    va_start(rest, first);                                             \
    const std::vector<char*> words = collect(first, rest);             \
    const int result = call;                                           \
    va_end(rest);                                                      \
    return result;                                                     \
  }

VERBATIM_LISTED(execl, execv(path, words.data()))
VERBATIM_LISTED(execlp, execvp(path, words.data()))
VERBATIM_LISTED(execle, execve(path, words.data(), va_arg(rest, Words)))
