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
  virtual void problem(Problem kind, std::uint32_t job, std::uint32_t rank, pid_t pid,
                       const std::string& message) = 0;
};

}  // namespace verbatim::supervisor
