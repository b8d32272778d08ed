#include "core/proxy.hpp"

#include <utility>

#include "device/host_platform.hpp"

namespace gdaki::detail {

Proxy::Proxy(std::uint64_t* doorbell)
    : doorbell_(doorbell), thread_([this](const std::stop_token& stop) {
        for (; !stop.stop_requested(); idle()) pass_on();
      }) {}

// A value holds 16 bits of the ticket, and no ring is so deep that the same one could come twice in a row.
void Proxy::pass_on() {
  using Host = Platform<Sharing::kGpu>;
  const std::scoped_lock lock(mutex_);
  for (Word& word : words_) {
    const std::uint64_t value = Host::acquire(reinterpret_cast<const std::uint64_t*>(word.memory.data()));
    if (std::exchange(word.passed, value) != value)
      Host::ring(doorbell_, {static_cast<std::uint32_t>(value)}, {static_cast<std::uint32_t>(value >> 32)});
  }
}

// Memory is allocated and freed outside the lock: CUDA may wait for kernels that wait for this thread.
std::shared_ptr<void> Proxy::add_word() {
  std::list<Word> fresh(1);
  const auto word = fresh.begin();
  std::shared_ptr<void> handle(word->memory.data(), [self = shared_from_this(), word](void* /*unused*/) {
    self->pass_on();
    std::list<Word> old;
    const std::scoped_lock lock(self->mutex_);
    old.splice(old.end(), self->words_, word);
  });
  const std::scoped_lock lock(mutex_);
  words_.splice(words_.end(), fresh);
  return handle;
}

}  // namespace gdaki::detail
