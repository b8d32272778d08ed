// The interface through which the supervisor reports that it could not serve a process as hardware would.
// The study layer implements it, and turns each report into a finding.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>

#include "emu/cuda/problem.hpp"

namespace verbatim::supervisor {

using Problem = cuda::Problem;

class Observer {
 public:
  virtual ~Observer() = default;
  // `job` is the number of the launched command from which the process descends.
  virtual void problem(Problem kind, std::uint32_t job, std::uint32_t rank, pid_t pid,
                       const std::string& message) = 0;
};

}  // namespace verbatim::supervisor
