#include "emu/supervisor/limits.hpp"

#include <sys/signalfd.h>

namespace verbatim::supervisor {
namespace {

sigset_t signals_to_catch() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM, SIGQUIT, SIGPIPE, SIGCHLD}) sigaddset(&signals, number);
  // The other fatal signals are left alone if they have a handler or are ignored, as SIGHUP is under nohup.
  const auto add_if_default = [&](int number) {
    struct sigaction action {};
    if (sigaction(number, nullptr, &action) == 0 && action.sa_handler == SIG_DFL) sigaddset(&signals, number);
  };
  for (const int number :
       {SIGHUP, SIGUSR1, SIGUSR2, SIGALRM, SIGVTALRM, SIGPROF, SIGXCPU, SIGXFSZ, SIGIO, SIGPWR, SIGSTKFLT})
    add_if_default(number);
  for (int number = SIGRTMIN; number <= SIGRTMAX; ++number) add_if_default(number);
  return signals;
}

}  // namespace

Limits::Limits(std::optional<Clock::duration> timeout)
    : deadline_(timeout ? Clock::now() + *timeout : Clock::time_point::max()) {
  const sigset_t signals = signals_to_catch();
  // If the simulator's parent left SIGCHLD ignored, the kernel would discard the children's exit statuses.
  std::signal(SIGCHLD, SIG_DFL);
  sigprocmask(SIG_BLOCK, &signals, &original_mask_);
  signalfd_ = Descriptor(checked(signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC), "watch for signals"));
}

Limits::~Limits() { sigprocmask(SIG_SETMASK, &original_mask_, nullptr); }

void Limits::read_signals() {
  signalfd_siginfo signal{};
  while (read(signalfd_.get(), &signal, sizeof signal) > 0) {
    if (signal.ssi_signo != SIGCHLD) interrupt_signal_ = static_cast<int>(signal.ssi_signo);
  }
}

}  // namespace verbatim::supervisor
