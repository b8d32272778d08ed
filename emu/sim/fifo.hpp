#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace verbatim::sim {

// A first-in, first-out queue in a growing ring buffer. Unlike std::deque, it allocates nothing while it is
// empty or in a steady state.
template <class T>
class Fifo {
 public:
  bool empty() const { return size_ == 0; }
  std::size_t size() const { return size_; }
  T& operator[](std::size_t index) { return slots_[(head_ + index) & (capacity_ - 1)]; }
  const T& operator[](std::size_t index) const { return slots_[(head_ + index) & (capacity_ - 1)]; }
  T& front() { return slots_[head_]; }
  T& back() { return (*this)[size_ - 1]; }

  void push_back(const T& value) {
    if (size_ == capacity_) [[unlikely]]
      grow();
    (*this)[size_++] = value;
  }
  T pop_front() {
    T value = front();
    head_ = (head_ + 1) & (capacity_ - 1);
    --size_;
    return value;
  }
  void pop_back() { --size_; }
  void clear() { size_ = 0; }

 private:
  using Slots = T[];  // NOLINT(modernize-avoid-c-arrays): a vector would store the size and capacity again

  void grow() {
    const std::uint32_t capacity = std::max(2U, 2 * capacity_);
    auto slots = std::make_unique<Slots>(capacity);
    for (std::uint32_t index = 0; index < size_; ++index) slots[index] = (*this)[index];
    slots_ = std::move(slots);
    capacity_ = capacity;
    head_ = 0;
  }

  std::unique_ptr<Slots> slots_;
  std::uint32_t capacity_ = 0;  // 0 or a power of two
  std::uint32_t head_ = 0;
  std::uint32_t size_ = 0;
};

}  // namespace verbatim::sim
