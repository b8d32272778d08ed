#include "emu/gpu/scheduling/copy_engine.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "emu/gpu/context.hpp"

namespace verbatim::gpu {
namespace {

// A copy passes through a buffer of at most this size, which bounds the simulator's use of memory.
constexpr std::uint64_t kCopyChunkBytes = 1 << 20;

void report_invalid_address(Context& context, const char* operation, Address address) {
  context.fail(context.location_without_thread(operation),
               {.kind = Fault::Kind::kIllegalAddress,
                .message = fmt::format("the memory at {:#x} has been freed or is protected", address),
                .lane = 0});
}

// Waits for a fixed simulated time, and then does all its work at once. The task leaves its work queue, which
// is the GPU's hardware queue that several streams may share, as soon as it starts. See task_scheduler.hpp.
class TimedTask final : public Task, Timer {
 public:
  TimedTask(Gpu& gpu, Time duration, std::function<void()> work)
      : Timer(gpu.timer_service()), duration_(duration), work_(std::move(work)) {}

  void start() override {
    leave_work_queue();
    fire_no_later_than(clock_time() + duration_);
  }

 private:
  void on_timer() override {
    work_();
    finish();
  }

  Time duration_;
  std::function<void()> work_;
};

// A copy between two GPUs. The source GPU's copy engine sends stores over NVLink, and the data is copied when
// the last store has completed.
class NvlinkCopyTask final : public Task {
 public:
  NvlinkCopyTask(Gpu& gpu, const PeerAccess& access, std::function<void()> copy_data)
      : gpu_(gpu), access_(access), copy_data_(std::move(copy_data)) {}
  ~NvlinkCopyTask() override { transfers_->on_progress = nullptr; }

  void start() override {
    leave_work_queue();
    transfers_->on_progress = [this] {
      if (transfers_->pending_store_bytes > 0) return;
      copy_data_();
      finish();
    };
    gpu_.peer_links()->start(access_, gpu_.now() + gpu_.profile().copy_setup_time, transfers_);
  }

 private:
  Gpu& gpu_;
  PeerAccess access_;
  std::function<void()> copy_data_;
  std::shared_ptr<PeerTransfers> transfers_ = std::make_shared<PeerTransfers>();
};

// Reads a word again after each change, until the word satisfies a condition. The task blocks its work queue
// while it waits.
class WaitValueTask final : public Task, public StuckThreadReporter, Timer, memory::Watcher {
 public:
  WaitValueTask(Context& context, const WaitValue& wait)
      : StuckThreadReporter(context.gpu()),
        Timer(context.gpu().timer_service()),
        context_(context),
        wait_(wait) {}

  void start() override { schedule_read(); }

  std::vector<StuckThreads> stuck_threads() const override {
    if (!last_value_) return {};
    PolledWord word{.address = wait_.address, .value = *last_value_, .awaited_value = wait_.value};
    if (wait_.condition == WaitValue::Condition::kAtLeast) word.relation = ">=";
    if (wait_.condition == WaitValue::Condition::kEqual) word.relation = "==";
    return {{.first_thread = context_.location_without_thread(kDescription),
             .thread_count = 1,
             .is_at_barrier = false,
             .polled_words = {word},
             .space = &context_.space()}};
  }

 private:
  static constexpr const char* kDescription = "a stream's wait for a value";

  bool is_satisfied_by(std::uint64_t value) const {
    const unsigned unused_bits = 64 - 8 * wait_.size;
    switch (wait_.condition) {
      // As in CUDA, the comparison tests the sign of the difference, so that the word may wrap around. The
      // shift moves the sign of a 32-bit difference to the top.
      case WaitValue::Condition::kAtLeast:
        return static_cast<std::int64_t>((value - wait_.value) << unused_bits) >= 0;
      case WaitValue::Condition::kEqual: return value == wait_.value;
      case WaitValue::Condition::kAnd: return (value & wait_.value) != 0;
      case WaitValue::Condition::kNor: return (~(value | wait_.value) << unused_bits) != 0;
    }
    return false;
  }

  void schedule_read() { fire_no_later_than(clock_time() + context_.gpu().profile().global_load_time); }
  void changed() override { schedule_read(); }

  void on_timer() override {
    std::uint64_t value = 0;
    const auto value_bytes = std::as_writable_bytes(std::span(&value, 1)).first(wait_.size);
    if (!context_.space().read(wait_.address, value_bytes, kCopyEngineActor)) {
      report_invalid_address(context_, kDescription, wait_.address);
    } else if (is_satisfied_by(value)) {
      finish();
    } else {
      last_value_ = value;
      watch(context_.space(), wait_.address, wait_.size, value);
    }
  }

  Context& context_;
  WaitValue wait_;
  std::optional<std::uint64_t> last_value_;
};

// Returns the id of the GPU whose memory is at `address`. Returns nothing for host memory.
std::optional<std::uint32_t> gpu_at(const Context& context, Address address) {
  const memory::Region* region = context.space().find(address, /*size=*/1);
  if (region == nullptr || !region->on_gpu) return std::nullopt;
  return region->gpu;
}

// The duration of a copy or fill that does not use NVLink.
Time transfer_time(const Profile& profile, std::optional<std::uint32_t> source_gpu,
                   std::optional<std::uint32_t> destination_gpu, std::uint64_t size) {
  Rate rate = profile.host_copy_rate;
  if (source_gpu && destination_gpu)
    rate = source_gpu == destination_gpu ? profile.device_copy_rate : profile.pcie_peer_copy_rate;
  return profile.copy_setup_time + rate.time_for(size);
}

void copy_rows(Context& context, const Copy& copy) {
  memory::AddressSpace& space = context.space();
  std::vector<std::byte> buffer(copy.staged_rows ? 0 : std::min(copy.width_bytes, kCopyChunkBytes));
  for (std::uint64_t row = 0; row < copy.rows; ++row) {
    for (std::uint64_t offset = 0; offset < copy.width_bytes; offset += kCopyChunkBytes) {
      const std::size_t size = std::min(copy.width_bytes - offset, kCopyChunkBytes);
      const Address source = copy.source + row * copy.source_pitch + offset;
      const Address destination = copy.destination + row * copy.destination_pitch + offset;
      if (!copy.staged_rows && !space.read(source, std::span(buffer).first(size), kCopyEngineActor)) {
        report_invalid_address(context, "a copy", source);
        return;
      }
      const std::byte* chunk =
          copy.staged_rows ? &(*copy.staged_rows)[row * copy.width_bytes + offset] : buffer.data();
      if (!space.write(destination, {chunk, size}, kCopyEngineActor)) {
        report_invalid_address(context, "a copy", destination);
        return;
      }
    }
  }
  context.gpu().add_to_digest({copy.width_bytes, copy.rows});
}

void fill_rows(Context& context, const Fill& fill) {
  for (std::uint64_t row = 0; row < fill.rows; ++row) {
    const Address row_start = fill.destination + row * fill.pitch;
    if (!context.space().fill(row_start, fill.width_bytes, fill.pattern, kCopyEngineActor)) {
      report_invalid_address(context, "a fill", row_start);
      return;
    }
  }
  context.gpu().add_to_digest({fill.width_bytes, fill.rows, fill.pattern});
}

void write_value(Context& context, const WriteValue& write) {
  const auto value_bytes = std::as_bytes(std::span(&write.value, 1)).first(write.size);
  if (!context.space().write(write.address, value_bytes, kCopyEngineActor))
    report_invalid_address(context, "a stream's write of a value", write.address);
}

}  // namespace

std::unique_ptr<Task> make_task(Context& context, const NoOperation& /*no_operation*/) {
  return std::make_unique<TimedTask>(context.gpu(), Time{}, [] {});
}

std::unique_ptr<Task> make_task(Context& context, const Copy& copy) {
  Gpu& gpu = context.gpu();
  const std::uint64_t size = copy.width_bytes * copy.rows;
  const auto copy_data = [&context, copy] { copy_rows(context, copy); };
  const std::optional<std::uint32_t> source_gpu = gpu_at(context, copy.source);
  const std::optional<std::uint32_t> destination_gpu = gpu_at(context, copy.destination);
  const bool is_between_gpus = source_gpu && destination_gpu && source_gpu != destination_gpu;
  if (is_between_gpus && gpu.peer_links() != nullptr && size > 0) {
    const PeerAccess access{
        .requester_gpu = *source_gpu, .target_gpu = *destination_gpu, .bytes = size, .is_store = true};
    return std::make_unique<NvlinkCopyTask>(gpu, access, copy_data);
  }
  const Time duration = transfer_time(gpu.profile(), source_gpu, destination_gpu, size);
  return std::make_unique<TimedTask>(gpu, duration, copy_data);
}

std::unique_ptr<Task> make_task(Context& context, const Fill& fill) {
  // A fill takes as long as a copy within the same memory.
  const std::optional<std::uint32_t> filled_gpu = gpu_at(context, fill.destination);
  const Time duration =
      transfer_time(context.gpu().profile(), filled_gpu, filled_gpu, fill.width_bytes * fill.rows);
  return std::make_unique<TimedTask>(context.gpu(), duration, [&context, fill] { fill_rows(context, fill); });
}

std::unique_ptr<Task> make_task(Context& context, const WriteValue& write) {
  // By default, CUDA puts a system-wide fence before the write.
  const Time duration = context.gpu().profile().system_fence_time;
  return std::make_unique<TimedTask>(context.gpu(), duration,
                                     [&context, write] { write_value(context, write); });
}

std::unique_ptr<Task> make_task(Context& context, const WaitValue& wait) {
  return std::make_unique<WaitValueTask>(context, wait);
}

}  // namespace verbatim::gpu
