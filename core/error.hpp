#pragma once

#include <stdexcept>

namespace gdaki {

// Every failure of the control path.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace gdaki
