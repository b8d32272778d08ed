#include "emu/gpu/scheduling/copy_engine.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "emu/gpu/context.hpp"

namespace verbatim::gpu {
namespace {

constexpr std::uint64_t kChunk = 1 << 20;

class TimedAction final : public Task, Alarm {
 public:
  TimedAction(AlarmClock& clock, Time duration, std::function<void()> action)
      : Alarm(clock), duration_(duration), action_(std::move(action)) {}
  void start() override {
    leave_work_queue();
    ring_by(clock_time() + duration_);
  }

 private:
  void ring() override {
    if (action_) action_();
    finish();
  }

  Time duration_;
  std::function<void()> action_;
};

// A copy between two GPUs. The source's engine stores the bytes over NVLink.
class LinkCopy final : public Task {
 public:
  LinkCopy(Gpu& gpu, const PeerAccess& access, std::function<void()> move)
      : gpu_(gpu), access_(access), move_(std::move(move)) {}
  ~LinkCopy() override { transfers_->progress = nullptr; }

  void start() override {
    leave_work_queue();
    transfers_->progress = [this] {
      if (transfers_->storing > 0) return;
      move_();
      finish();
    };
    gpu_.peer_links()->start(access_, gpu_.now() + gpu_.profile().copy_setup, transfers_);
  }

 private:
  Gpu& gpu_;
  PeerAccess access_;
  std::function<void()> move_;
  std::shared_ptr<Transfers> transfers_ = std::make_shared<Transfers>();
};

ThreadPlace place_of(const Context& context, const char* what) {
  return {context.gpu().id(), context.space().owner(), what, 0, 0, {}};
}

void lose(Context& context, const char* what, Address address) {
  context.fail(
      place_of(context, what),
      {Fault::Kind::kIllegalAddress, fmt::format("the memory at {:#x} is gone or protected", address), 0});
}

// It keeps its place in its work queue while it waits.
class ValueWait final : public Task, public Waiting, Alarm, memory::Watcher {
 public:
  ValueWait(Context& context, const WaitValue& wait)
      : Waiting(context.gpu()), Alarm(context.gpu().clock()), context_(context), wait_(wait) {}

  void start() override { changed(); }
  std::vector<StuckThreads> stuck() const override {
    if (!seen_) return {};
    const bool plain = wait_.condition <= WaitValue::Condition::kEqual;
    const std::string_view relation = wait_.condition == WaitValue::Condition::kEqual ? "==" : ">=";
    return {{place_of(context_, kName),
             1,
             false,
             {{wait_.address, *seen_, wait_.value, plain ? relation : ""}},
             &context_.space()}};
  }

 private:
  static constexpr const char* kName = "a stream's wait for a value";

  bool is_met(std::uint64_t value) const {
    const unsigned unused = 64 - 8 * wait_.size;
    switch (wait_.condition) {
      case WaitValue::Condition::kAtLeast:
        return static_cast<std::int64_t>((value - wait_.value) << unused) >= 0;
      case WaitValue::Condition::kEqual: return value == wait_.value;
      case WaitValue::Condition::kAnd: return (value & wait_.value) != 0;
      case WaitValue::Condition::kNor: return ~(value | wait_.value) << unused != 0;
    }
    return false;
  }
  void changed() override { ring_by(clock_time() + context_.gpu().profile().global_load); }
  void ring() override {
    std::uint64_t value = 0;
    if (!context_.space().read(wait_.address, std::as_writable_bytes(std::span(&value, 1)).first(wait_.size),
                               kCopyEngine))
      return lose(context_, kName, wait_.address);
    if (is_met(value)) return finish();
    seen_ = value;
    watch(context_.space(), wait_.address, wait_.size, value);
  }

  Context& context_;
  WaitValue wait_;
  std::optional<std::uint64_t> seen_;
};

std::optional<std::uint32_t> gpu_at(const Context& context, Address address) {
  const memory::Region* region = context.space().find(address, 1);
  return region != nullptr && region->on_gpu ? std::optional(region->gpu) : std::nullopt;
}

Time transfer_time(const Context& context, Address to, Address from, std::uint64_t size) {
  const Profile& profile = context.gpu().profile();
  const auto target = gpu_at(context, to);
  const auto source = gpu_at(context, from);
  if (!target || !source) return profile.copy_setup + profile.host_copy.time_for(size);
  return profile.copy_setup + (target == source ? profile.device_copy : profile.peer_copy).time_for(size);
}

void move_rows(Context& context, const Copy& copy) {
  memory::AddressSpace& space = context.space();
  std::vector<std::byte> buffer(copy.staged ? 0 : std::min(copy.width, kChunk));
  for (std::uint64_t row = 0; row < copy.rows; ++row) {
    for (std::uint64_t done = 0; done < copy.width; done += kChunk) {
      const std::size_t size = std::min(copy.width - done, kChunk);
      const Address from = copy.from + row * copy.from_pitch + done;
      const Address to = copy.to + row * copy.to_pitch + done;
      if (!copy.staged && !space.read(from, std::span(buffer).first(size), kCopyEngine))
        return lose(context, "a copy", from);
      const std::byte* bytes = copy.staged ? &(*copy.staged)[row * copy.width + done] : buffer.data();
      if (!space.write(to, {bytes, size}, kCopyEngine)) return lose(context, "a copy", to);
    }
  }
  context.gpu().record({copy.width, copy.rows});
}

}  // namespace

std::unique_ptr<Task> make_task(Context& context, const Nothing& /*nothing*/) {
  return std::make_unique<TimedAction>(context.gpu().clock(), Time{}, nullptr);
}

std::unique_ptr<Task> make_task(Context& context, const Copy& copy) {
  const std::uint64_t size = copy.width * copy.rows;
  const auto move = [&context, copy] { move_rows(context, copy); };
  const auto target = gpu_at(context, copy.to);
  const auto source = gpu_at(context, copy.from);
  if (context.gpu().peer_links() != nullptr && size > 0 && source && target && source != target)
    return std::make_unique<LinkCopy>(context.gpu(), PeerAccess{*source, *target, size, true}, move);
  return std::make_unique<TimedAction>(context.gpu().clock(),
                                       transfer_time(context, copy.to, copy.from, size), move);
}

std::unique_ptr<Task> make_task(Context& context, const Fill& fill) {
  return std::make_unique<TimedAction>(
      context.gpu().clock(), transfer_time(context, fill.to, fill.to, fill.width * fill.rows),
      [&context, fill] {
        for (std::uint64_t row = 0; row < fill.rows; ++row) {
          if (!context.space().fill(fill.to + row * fill.pitch, fill.width, fill.pattern, kCopyEngine))
            return lose(context, "a fill", fill.to + row * fill.pitch);
        }
        context.gpu().record({fill.width, fill.rows, fill.pattern});
      });
}

std::unique_ptr<Task> make_task(Context& context, const WriteValue& write) {
  return std::make_unique<TimedAction>(
      context.gpu().clock(), context.gpu().profile().system_fence, [&context, write] {
        if (!context.space().write(write.address, std::as_bytes(std::span(&write.value, 1)).first(write.size),
                                   kCopyEngine))
          lose(context, "a stream's write of a value", write.address);
      });
}

std::unique_ptr<Task> make_task(Context& context, const WaitValue& wait) {
  return std::make_unique<ValueWait>(context, wait);
}

}  // namespace verbatim::gpu
