// One execution of a kernel. After the launch latency, the Launch asks the Gpu for multiprocessors, and the
// Gpu starts the blocks one by one as they fit. The Launch ends when its last block has finished.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "emu/gpu/observer.hpp"
#include "emu/gpu/scheduling/operation.hpp"
#include "emu/gpu/scheduling/task_scheduler.hpp"
#include "emu/gpu/stuck_threads.hpp"

namespace verbatim::gpu {

class Block;
class Context;

class Launch final : public Task, public StuckThreadReporter, Timer {
 public:
  Launch(Context& context, RunKernel request);
  ~Launch() override;

  Context& context() const { return context_; }
  LoadedKernel& kernel() const { return *request_.kernel; }
  const LaunchShape& shape() const { return request_.shape; }
  const LaunchPlacement& placement() const { return request_.placement; }
  std::span<const std::byte> parameters() const { return request_.parameters; }
  // Static and dynamic shared memory together.
  std::uint32_t shared_bytes_per_block() const {
    return kernel().shared_bytes + shape().dynamic_shared_bytes;
  }
  // Zeroed GPU memory for the grid-wide barrier of a cooperative launch. 0 for any other launch.
  Address grid_workspace() const { return grid_workspace_; }

  void start() override;
  std::vector<StuckThreads> stuck_threads() const override;

  // The Gpu calls these two.
  bool has_waiting_blocks() const { return next_block_index_ < shape().block_count(); }
  void start_block(std::uint32_t multiprocessor);

  // A Block calls this while one of its warps is still running. The block cannot be destroyed then, so the
  // timer does that in a later event at the same simulated time.
  void on_block_finished() { fire_no_later_than(clock_time()); }

 private:
  bool is_complete() const { return running_blocks_.empty() && !has_waiting_blocks(); }
  void on_timer() override;
  void enter_gpu();
  void retire_finished_blocks();

  Context& context_;
  RunKernel request_;
  Address grid_workspace_ = 0;
  std::uint64_t next_block_index_ = 0;
  bool has_entered_gpu_ = false;  // The launch latency has passed.
  std::vector<std::unique_ptr<Block>> running_blocks_;
};

}  // namespace verbatim::gpu
