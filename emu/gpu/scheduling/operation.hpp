// What a GPU can be asked to do. These are plain values, so that a graph can keep them and submit them again.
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

struct Shape {
  Dimensions grid{1, 1, 1};
  Dimensions block{1, 1, 1};
  std::uint32_t dynamic_shared = 0;
  bool cooperative = false;
  Dimensions cluster{1, 1, 1};  // in blocks

  std::uint64_t blocks() const { return volume(grid); }
  std::uint64_t threads() const { return volume(block); }
};

using Multiprocessors = std::bitset<256>;

// Where and how urgently a kernel runs.
struct Placement {
  std::int32_t priority = 0;  // lower is more urgent
  Multiprocessors multiprocessors = Multiprocessors().set();
};

struct RunKernel {
  std::shared_ptr<Program> program;
  Shape shape{};
  std::vector<std::byte> parameters{};
  Placement placement{};
};

// Rows of `width` bytes, which begin a pitch apart.
struct Copy {
  Address to;
  Address from;
  std::uint64_t width;
  std::uint64_t rows = 1;
  std::uint64_t to_pitch = 0;
  std::uint64_t from_pitch = 0;
  // The rows, if they were read when the copy was asked for. CUDA does so with memory that is not pinned.
  std::shared_ptr<const std::vector<std::byte>> staged{};
};

struct Fill {
  Address to;
  std::uint32_t pattern;  // an element of 1 or 2 bytes is repeated in it
  std::uint64_t width;
  std::uint64_t rows = 1;
  std::uint64_t pitch = 0;
};

struct WriteValue {
  Address address;
  std::uint64_t value;
  std::uint32_t size;
};

struct WaitValue {
  // In the order of CUstreamWaitValue_flags.
  enum class Condition : std::uint8_t { kAtLeast, kEqual, kAnd, kNor };
  Address address;
  std::uint64_t value;
  std::uint32_t size;
  Condition condition;
};

// It only marks a point in its stream.
struct Nothing {};

using Operation = std::variant<Nothing, RunKernel, Copy, Fill, WriteValue, WaitValue>;

}  // namespace verbatim::gpu
