#pragma once

#include <array>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "emu/gpu/observer.hpp"
#include "emu/gpu/program.hpp"
#include "emu/gpu/streams.hpp"

namespace verbatim::gpu {

class Block;
class Context;

using Dimensions = std::array<std::uint32_t, 3>;

struct Shape {
  Dimensions grid{1, 1, 1};
  Dimensions block{1, 1, 1};
  std::uint32_t dynamic_shared = 0;
  bool cooperative = false;

  std::uint64_t blocks() const { return std::uint64_t{grid[0]} * grid[1] * grid[2]; }
  std::uint64_t threads() const { return std::uint64_t{block[0]} * block[1] * block[2]; }
};

using Multiprocessors = std::bitset<256>;

// Where and how urgently a stream's kernels run.
struct Placement {
  std::int32_t priority = 0;  // lower is more urgent
  Multiprocessors multiprocessors = Multiprocessors().set();
};

// One execution of a kernel. The GPU gives its blocks room, one by one.
class Launch final : public Operation, Alarm {
 public:
  Launch(Context& context, const Program& program, const Shape& shape, const Placement& placement,
         std::vector<std::byte> parameters);
  ~Launch() override;

  Context& context() const { return context_; }
  const Program& program() const { return program_; }
  const Shape& shape() const { return shape_; }
  const Placement& placement() const { return placement_; }
  std::span<const std::byte> parameters() const { return parameters_; }
  std::uint32_t shared_bytes() const { return program_.shared_bytes + shape_.dynamic_shared; }
  // Zeroed memory for the barrier of a cooperative grid; otherwise 0.
  Address grid_workspace() const { return grid_workspace_; }
  std::vector<StuckThreads> stuck() const;

  void start() override;
  bool has_waiting_blocks() const { return next_block_ < shape_.blocks(); }
  void start_block(std::uint32_t multiprocessor);
  void block_finished() { ring_by(clock_time()); }

 private:
  void ring() override;

  Context& context_;
  const Program& program_;
  Shape shape_;
  Placement placement_;
  std::vector<std::byte> parameters_;
  Address grid_workspace_ = 0;
  std::uint64_t next_block_ = 0;
  bool admitted_ = false;
  std::vector<std::unique_ptr<Block>> blocks_;
};

}  // namespace verbatim::gpu
