// The exception type of gdaki's control path. The datapath throws nothing, and returns a Status instead.
#pragma once

#include <stdexcept>

namespace gdaki {

// Thrown for every failure of the control path. what() says what failed and, where there is one, the remedy.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace gdaki
