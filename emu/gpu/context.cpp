#include "emu/gpu/context.hpp"

#include <algorithm>

#include "emu/gpu/scheduling/copy_engine.hpp"

namespace verbatim::gpu {
namespace {

constexpr std::size_t kPrintBuffer = 8 << 20;

std::unique_ptr<Task> make_task(Context& context, const RunKernel& run) {
  return std::make_unique<Launch>(context, run);
}

}  // namespace

bool Context::can_launch(const Kernel& kernel, const Shape& shape) const {
  const Profile& profile = gpu_.profile();
  const auto within = [](const Dimensions& size, const Dimensions& limit) {
    return std::ranges::equal(
        size, limit, [](std::uint32_t value, std::uint32_t most) { return value > 0 && value <= most; });
  };
  const ptx::LaunchBounds& bounds = kernel.bounds();
  return within(shape.grid, {INT32_MAX, 65535, 65535}) && within(shape.block, {1024, 1024, 64}) &&
         shape.threads() <= profile.threads_per_block &&
         shape.threads() <= volume(bounds.max_threads.value_or(shape.block)) &&
         shape.block == bounds.required_threads.value_or(shape.block) &&
         std::uint64_t{kernel.shared_bytes} + shape.dynamic_shared <= profile.shared_per_block;
}

Marker Context::submit(const Operation& operation, const Marker& after,
                       std::optional<std::size_t> work_queue) {
  return tasks_.submit(std::visit([&](const auto& each) { return make_task(*this, each); }, operation), after,
                       work_queue);
}

void Context::fail(const ThreadPlace& place, const Fault& fault) {
  if (fault_) return;
  fault_ = fault;
  // A real GPU would have stopped with its process, before the memory went.
  if (gpu_.observer() != nullptr && !space_.is_gone()) gpu_.observer()->faulted(place, fault);
  tasks_.abandon();
}

// CUDA's buffer is circular too: what is not fetched in time is overwritten.
void Context::print(const std::string& text) {
  output_ += text;
  if (output_.size() > kPrintBuffer) output_.erase(0, kPrintBuffer / 2);
}

}  // namespace verbatim::gpu
