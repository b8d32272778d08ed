// Random numbers for workloads that come out the same with every standard library. The C++ standard fixes the
// output of std::mt19937_64, but not that of the distributions or of std::shuffle, so those are written here.
#pragma once

#include <cmath>
#include <cstdint>
#include <random>
#include <utility>
#include <vector>

namespace verbatim::workloads {

class RandomDraws {
 public:
  explicit RandomDraws(std::uint64_t seed) : engine_(seed) {}

  std::uint64_t integer_below(std::uint64_t limit) { return engine_() % limit; }
  // Uniform in [0, 1). It uses the top 53 bits, which is the precision of a double.
  double fraction() { return static_cast<double>(engine_() >> 11) * 0x1p-53; }
  double exponential(double mean) { return -mean * std::log1p(-fraction()); }
  // The Fisher-Yates shuffle.
  template <class T>
  void shuffle(std::vector<T>& items) {
    for (std::size_t remaining = items.size(); remaining > 1; --remaining)
      std::swap(items[remaining - 1], items[integer_below(remaining)]);
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace verbatim::workloads
