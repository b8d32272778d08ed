#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace verbatim::sim {

// A queue on one growing ring. Unlike std::deque it allocates nothing when empty or in a steady state.
template <class T>
class Fifo {
 public:
  bool empty() const { return size_ == 0; }
  std::size_t size() const { return size_; }
  T& operator[](std::size_t index) { return slots_[(head_ + index) & (slots_.size() - 1)]; }
  const T& operator[](std::size_t index) const { return slots_[(head_ + index) & (slots_.size() - 1)]; }
  T& front() { return slots_[head_]; }
  T& back() { return (*this)[size_ - 1]; }

  void push_back(const T& value) {
    if (size_ == slots_.size()) [[unlikely]] {
      std::rotate(slots_.begin(), slots_.begin() + head_, slots_.end());
      slots_.resize(std::max<std::size_t>(2, 2 * slots_.size()));
      head_ = 0;
    }
    (*this)[size_++] = value;
  }
  T pop_front() {
    T value = front();
    head_ = (head_ + 1) & static_cast<std::uint32_t>(slots_.size() - 1);
    --size_;
    return value;
  }
  void pop_back() { --size_; }
  void clear() { size_ = 0; }

 private:
  std::vector<T> slots_;
  std::uint32_t head_ = 0;
  std::uint32_t size_ = 0;
};

}  // namespace verbatim::sim
