#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <span>
#include <vector>

#include "emu/gpu/observer.hpp"
#include "emu/gpu/scheduling/operation.hpp"
#include "emu/gpu/scheduling/tasks.hpp"

namespace verbatim::gpu {

class Block;
class Context;

class Gpu;

// Work that a report of a hang may name. Its GPU lists it for as long as it exists.
class Waiting {
 public:
  explicit Waiting(Gpu& gpu);
  Waiting(const Waiting&) = delete;
  Waiting& operator=(const Waiting&) = delete;
  virtual ~Waiting();
  virtual std::vector<StuckThreads> stuck() const = 0;

 private:
  std::list<const Waiting*>& all_;
  std::list<const Waiting*>::iterator entry_;
};

// One execution of a kernel. The GPU gives its blocks room, one by one.
class Launch final : public Task, public Waiting, Alarm {
 public:
  Launch(Context& context, RunKernel run);
  ~Launch() override;

  Context& context() const { return context_; }
  Program& program() const { return *run_.program; }
  const Shape& shape() const { return run_.shape; }
  const Placement& placement() const { return run_.placement; }
  std::span<const std::byte> parameters() const { return run_.parameters; }
  std::uint32_t shared_bytes() const { return program().shared_bytes + shape().dynamic_shared; }
  // Zeroed memory for the barrier of a cooperative grid; otherwise 0.
  Address grid_workspace() const { return grid_workspace_; }
  std::vector<StuckThreads> stuck() const override;

  void start() override;
  bool has_waiting_blocks() const { return next_block_ < shape().blocks(); }
  void start_block(std::uint32_t multiprocessor);
  void block_finished() { ring_by(clock_time()); }

 private:
  void ring() override;

  Context& context_;
  RunKernel run_;
  Address grid_workspace_ = 0;
  std::uint64_t next_block_ = 0;
  bool admitted_ = false;
  std::vector<std::unique_ptr<Block>> blocks_;
};

}  // namespace verbatim::gpu
