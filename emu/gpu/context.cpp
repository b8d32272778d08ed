#include "emu/gpu/context.hpp"

#include <algorithm>

#include "emu/gpu/scheduling/copy_engine.hpp"

namespace verbatim::gpu {
namespace {

// How much of the kernels' printf output is kept until the host collects it. The size is arbitrary.
constexpr std::size_t kPrintfBufferBytes = 8 << 20;
// CUDA's limits on x, y and z.
constexpr Dimensions kMaxGridDimensions{INT32_MAX, 65535, 65535};
constexpr Dimensions kMaxBlockDimensions{1024, 1024, 64};

bool is_within_limits(const Dimensions& size, const Dimensions& limits) {
  for (std::size_t axis = 0; axis < size.size(); ++axis) {
    if (size[axis] == 0 || size[axis] > limits[axis]) return false;
  }
  return true;
}

// The overloads for the other operations are in copy_engine.hpp.
std::unique_ptr<Task> make_task(Context& context, const RunKernel& request) {
  return std::make_unique<Launch>(context, request);
}

}  // namespace

bool Context::can_launch(const Kernel& kernel, const LaunchShape& shape) const {
  const Profile& profile = gpu_.profile();
  const std::uint64_t shared_bytes = std::uint64_t{kernel.shared_bytes} + shape.dynamic_shared_bytes;
  const bool fits_gpu = is_within_limits(shape.grid, kMaxGridDimensions) &&
                        is_within_limits(shape.block, kMaxBlockDimensions) &&
                        shape.threads_per_block() <= profile.max_threads_per_block &&
                        shared_bytes <= profile.max_shared_bytes_per_block;
  const ptx::LaunchBounds& bounds = kernel.bounds();
  const bool fits_launch_bounds =
      (!bounds.max_threads || shape.threads_per_block() <= volume(*bounds.max_threads)) &&
      (!bounds.required_threads || shape.block == *bounds.required_threads);
  return fits_gpu && fits_launch_bounds;
}

Marker Context::submit(const Operation& operation, const Marker& after,
                       std::optional<std::size_t> work_queue) {
  std::unique_ptr<Task> task =
      std::visit([&](const auto& request) { return make_task(*this, request); }, operation);
  return task_scheduler_.submit(std::move(task), after, work_queue);
}

void Context::fail(const ThreadLocation& location, const Fault& fault) {
  if (fault_) return;
  fault_ = fault;
  // A fault after the process has ended is not reported. A real GPU would have stopped the kernel before the
  // process's memory disappeared.
  if (gpu_.observer() != nullptr && !space_.has_process_exited()) gpu_.observer()->on_fault(location, fault);
  task_scheduler_.cancel_all();
}

ThreadLocation Context::location_without_thread(std::string description) const {
  return {.gpu = gpu_.id(), .space_owner = space_.owner(), .kernel = std::move(description)};
}

// As in CUDA's circular buffer, the oldest output is lost if the host does not collect it in time.
void Context::append_printf_output(const std::string& text) {
  printf_output_ += text;
  if (printf_output_.size() > kPrintfBufferBytes) printf_output_.erase(0, kPrintfBufferBytes / 2);
}

}  // namespace verbatim::gpu
