#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <thread>

#include "core/memory.hpp"

namespace gdaki::detail {

// A thread that rings for kernels which cannot reach the NIC. They store the doorbell's value in host memory,
// and it passes each new one on.
class Proxy : public std::enable_shared_from_this<Proxy> {
 public:
  explicit Proxy(std::uint64_t* doorbell);

  // A word for one QP. The thread lives as long as any of these.
  std::shared_ptr<void> add_word();

 private:
  struct Word {
    Block memory{Location::kPinned, sizeof(std::uint64_t)};
    std::uint64_t passed = 0;
  };
  void pass_on();

  std::uint64_t* doorbell_;
  std::mutex mutex_;
  std::list<Word> words_;
  std::jthread thread_;
};

}  // namespace gdaki::detail
