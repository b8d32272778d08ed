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
struct Shape {
  Dimensions grid{1, 1, 1};   // In blocks.
  Dimensions block{1, 1, 1};  // In threads.
  std::uint32_t dynamic_shared = 0;
  bool cooperative = false;
  Dimensions cluster{1, 1, 1};  // In blocks.

  std::uint64_t blocks() const { return volume(grid); }
  std::uint64_t threads() const { return volume(block); }
};

// Bit n stands for multiprocessor n.
using Multiprocessors = std::bitset<256>;

// The priority of a launch's stream, and the multiprocessors that its green context allows.
struct Placement {
  std::int32_t priority = 0;  // As in CUDA, a lower number is more urgent.
  Multiprocessors multiprocessors = Multiprocessors().set();
};

struct RunKernel {
  std::shared_ptr<Program> program;
  Shape shape{};
  std::vector<std::byte> parameters{};
  Placement placement{};
};

// Copies rows of equal width. A pitch is the distance in bytes from the start of one row to the next.
struct Copy {
  Address to;
  Address from;
  std::uint64_t width;
  std::uint64_t rows = 1;
  std::uint64_t to_pitch = 0;
  std::uint64_t from_pitch = 0;
  // The source rows, if they were read when the copy was submitted. CUDA does that for pageable memory.
  std::shared_ptr<const std::vector<std::byte>> staged{};
};

// Fills rows of equal width, as cudaMemset does.
struct Fill {
  Address to;
  std::uint32_t pattern;  // An element of 1 or 2 bytes is repeated to make 4.
  std::uint64_t width;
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
struct Nothing {};

using Operation = std::variant<Nothing, RunKernel, Copy, Fill, WriteValue, WaitValue>;

}  // namespace verbatim::gpu
