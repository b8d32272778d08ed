// The operations that a stream or a graph can submit to a GPU. Each is a plain value, so that a CUDA graph
// can store it and submit it many times.
#pragma once

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <variant>
#include <vector>

#include "emu/gpu/loader/loader.hpp"

namespace verbatim::gpu {

using ptx::Dimensions;

constexpr std::uint64_t volume(const Dimensions& size) { return std::uint64_t{size[0]} * size[1] * size[2]; }

// The execution configuration of a launch.
struct LaunchShape {
  Dimensions grid{1, 1, 1};   // In blocks.
  Dimensions block{1, 1, 1};  // In threads.
  std::uint32_t dynamic_shared_bytes = 0;
  bool is_cooperative = false;  // The launch starts only when all its blocks fit on the GPU at once.
  Dimensions cluster{1, 1, 1};  // In blocks.

  std::uint64_t block_count() const { return volume(grid); }
  std::uint64_t threads_per_block() const { return volume(block); }
};

// Bit n stands for multiprocessor n. The size only has to be at least Profile::multiprocessor_count.
using MultiprocessorSet = std::bitset<256>;

// The priority of a launch's stream, and the multiprocessors that it may use. Only CUDA's green contexts
// restrict those.
struct LaunchPlacement {
  std::int32_t priority = 0;  // As in CUDA, a lower number is more urgent.
  MultiprocessorSet multiprocessors = MultiprocessorSet().set();
};

struct RunKernel {
  std::shared_ptr<LoadedKernel> kernel;
  LaunchShape shape{};
  std::vector<std::byte> parameters{};
  LaunchPlacement placement{};
};

// Copies rows of equal width. A pitch is the distance in bytes from the start of one row to the next.
struct Copy {
  Address destination;
  Address source;
  std::uint64_t width_bytes;
  std::uint64_t rows = 1;
  std::uint64_t destination_pitch = 0;
  std::uint64_t source_pitch = 0;
  // The source rows, if they were read when the copy was submitted. CUDA does that for pageable memory.
  std::shared_ptr<const std::vector<std::byte>> staged_rows{};
};

// Fills rows of equal width, as cudaMemset does.
struct Fill {
  Address destination;
  std::uint32_t pattern;  // An element of 1 or 2 bytes is repeated to make 4.
  std::uint64_t width_bytes;
  std::uint64_t rows = 1;
  std::uint64_t pitch = 0;
};

// cuStreamWriteValue32 or cuStreamWriteValue64.
struct WriteValue {
  Address address;
  std::uint64_t value;
  std::uint32_t size;  // 4 or 8 bytes.
};

// cuStreamWaitValue32 or cuStreamWaitValue64.
struct WaitValue {
  // The values are those of CUstreamWaitValue_flags.
  enum class Condition : std::uint8_t { kAtLeast, kEqual, kAnd, kNor };
  Address address;
  std::uint64_t value;
  std::uint32_t size;  // 4 or 8 bytes.
  Condition condition;
};

// Does no work, and only marks a position in a stream.
struct NoOperation {};

using Operation = std::variant<NoOperation, RunKernel, Copy, Fill, WriteValue, WaitValue>;

}  // namespace verbatim::gpu
