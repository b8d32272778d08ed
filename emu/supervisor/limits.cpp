#include "emu/supervisor/limits.hpp"

#include <sys/signalfd.h>

namespace verbatim::supervisor {

Limits::Limits(std::optional<Clock::duration> timeout)
    : deadline_(timeout ? Clock::now() + *timeout : Clock::time_point::max()) {
  sigset_t set;
  sigemptyset(&set);
  for (const int number : {SIGINT, SIGTERM, SIGQUIT, SIGPIPE, SIGCHLD}) sigaddset(&set, number);
  // The others that would end the process, unless they are ignored, as under nohup, or are handled.
  const auto add_if_fatal = [&](int number) {
    if (struct sigaction action{}; sigaction(number, nullptr, &action) == 0 && action.sa_handler == SIG_DFL)
      sigaddset(&set, number);
  };
  for (const int number :
       {SIGHUP, SIGUSR1, SIGUSR2, SIGALRM, SIGVTALRM, SIGPROF, SIGXCPU, SIGXFSZ, SIGIO, SIGPWR, SIGSTKFLT})
    add_if_fatal(number);
  for (int number = SIGRTMIN; number <= SIGRTMAX; ++number) add_if_fatal(number);
  std::signal(SIGCHLD, SIG_DFL);  // if a parent left it ignored, children's statuses would be lost
  sigprocmask(SIG_BLOCK, &set, &original_mask_);
  signals_ = Descriptor(checked(signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC), "watch for signals"));
}

Limits::~Limits() { sigprocmask(SIG_SETMASK, &original_mask_, nullptr); }

void Limits::read_signals() {
  for (signalfd_siginfo signal{}; read(signals_.get(), &signal, sizeof signal) > 0;) {
    if (signal.ssi_signo != SIGCHLD) interrupt_ = static_cast<int>(signal.ssi_signo);
  }
}

}  // namespace verbatim::supervisor
