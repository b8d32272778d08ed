// Kernel attributes, occupancy queries and kernel launches.
//
// The structs are requests that a process sends to the simulator. See handlers.hpp for how they are served.
#include <algorithm>

#include "emu/cuda/handlers.hpp"

namespace verbatim::protocol::cuda {

struct GetOrSetKernelAttribute {
  Handle kernel;
  Handle context;           // Used only if the kernel's handle is not tied to a context.
  std::uint32_t attribute;  // A CUfunction_attribute.
  Flag should_set;
  std::int32_t value;  // The new value if `should_set`. Otherwise the simulator writes the current one.
};
struct GetOccupancy {
  Handle kernel;
  std::uint32_t threads_per_block;
  std::uint64_t dynamic_shared_bytes;
  std::uint32_t blocks_per_multiprocessor;  // out
};
struct LaunchKernel {
  Target target;
  Handle kernel;
  std::array<std::uint32_t, 3> grid;
  std::array<std::uint32_t, 3> block;
  std::array<std::uint32_t, 3> cluster;  // All zero if the launch names no cluster size.
  std::uint32_t dynamic_shared_bytes;
  Flag is_cooperative;
  Flag has_priority;  // Otherwise the kernel has its stream's priority.
  std::int32_t priority;
  // The arguments come either as an array with a pointer to each, or packed into one buffer.
  Address argument_pointers;
  Span argument_buffer;
};

}  // namespace verbatim::protocol::cuda

namespace verbatim::cuda {
namespace {

// The CUDA programming guide's limits for compute capability 9.0.
constexpr std::int32_t kMaxSharedBytesWithoutOptIn = 48 * 1024;
constexpr std::uint64_t kMaxPortableClusterBlocks = 8;
constexpr std::uint64_t kMaxClusterBlocks = 16;
constexpr std::int32_t kRegistersPerMultiprocessor = 65536;

constexpr gpu::Dimensions kNoClusterSize{};

// The values of CUfunction_attribute.
enum KernelAttribute : std::uint8_t {
  kMaxThreadsPerBlock,
  kSharedSizeBytes,
  kConstSizeBytes,
  kLocalSizeBytes,
  kNumRegs,
  kPtxVersion,
  kBinaryVersion,
  kCacheModeCa,
  kMaxDynamicSharedSizeBytes,
  kPreferredSharedMemoryCarveout,
  kClusterSizeMustBeSet,
  kRequiredClusterWidth,
  kRequiredClusterHeight,
  kRequiredClusterDepth,
  kNonPortableClusterSizeAllowed,
  kClusterSchedulingPolicyPreference,
};

std::int32_t max_dynamic_shared_bytes(const LoadedKernel& kernel) {
  const auto static_bytes = static_cast<std::int32_t>(kernel.program->shared_bytes);
  return kernel.settings.max_dynamic_shared_bytes.value_or(
      std::max(kMaxSharedBytesWithoutOptIn - static_bytes, 0));
}

// A cluster size in the kernel's PTX takes precedence over one that the program has set.
gpu::Dimensions required_cluster(const LoadedKernel& kernel) {
  return kernel.program->bounds().required_cluster.value_or(kernel.settings.required_cluster);
}

std::uint64_t constant_bytes(const gpu::ptx::Module& module) {
  std::uint64_t bytes = 0;
  for (const auto& [name, variable] : module.variables) {
    if (variable.space == "const") bytes += variable.size;
  }
  return bytes;
}

std::uint64_t max_threads_per_block(const gpu::ptx::LaunchBounds& bounds, const gpu::Profile& profile) {
  const std::optional<gpu::Dimensions> declared =
      bounds.required_threads ? bounds.required_threads : bounds.max_threads;
  if (!declared) return profile.max_threads_per_block;
  return std::min<std::uint64_t>(gpu::volume(*declared), profile.max_threads_per_block);
}

std::int64_t get_attribute(const LoadedKernel& kernel, const gpu::Profile& profile, std::uint32_t attribute) {
  const gpu::LoadedKernel& program = *kernel.program;
  switch (attribute) {
    case kMaxThreadsPerBlock:
      return static_cast<std::int64_t>(max_threads_per_block(program.bounds(), profile));
    case kSharedSizeBytes: return program.shared_bytes;
    case kConstSizeBytes: return static_cast<std::int64_t>(constant_bytes(*program.definition.module));
    case kLocalSizeBytes: return static_cast<std::int64_t>(program.local_bytes);
    // PTX has no physical registers to count. Registers never limit occupancy on the virtual GPU, so this
    // reports the largest count for each thread that would not limit it on hardware either.
    case kNumRegs: return kRegistersPerMultiprocessor / profile.max_threads_per_multiprocessor;
    case kPtxVersion: return program.definition.module->target_sm;
    case kBinaryVersion: return profile.compute_capability;
    case kCacheModeCa: return 0;
    case kMaxDynamicSharedSizeBytes: return max_dynamic_shared_bytes(kernel);
    case kPreferredSharedMemoryCarveout: return kernel.settings.shared_carveout_percent;
    case kClusterSizeMustBeSet: return program.bounds().needs_cluster ? 1 : 0;
    case kRequiredClusterWidth:
    case kRequiredClusterHeight:
    case kRequiredClusterDepth: return required_cluster(kernel).at(attribute - kRequiredClusterWidth);
    case kNonPortableClusterSizeAllowed: return kernel.settings.allows_non_portable_clusters;
    case kClusterSchedulingPolicyPreference: return kernel.settings.cluster_scheduling_policy;
    default: throw CallError{Status::kInvalidValue};
  }
}

void set_attribute(const LoadedKernel& kernel, const gpu::Profile& profile, std::uint32_t attribute,
                   std::int32_t value) {
  // A carveout of -1 means no preference.
  const std::int32_t min_value = attribute == kPreferredSharedMemoryCarveout ? -1 : 0;
  require(value >= min_value);
  switch (attribute) {
    case kMaxDynamicSharedSizeBytes:
      require(std::int64_t{value} + kernel.program->shared_bytes <= profile.max_shared_bytes_per_block);
      kernel.settings.max_dynamic_shared_bytes = value;
      break;
    case kPreferredSharedMemoryCarveout:
      require(value <= 100);
      kernel.settings.shared_carveout_percent = value;
      break;
    case kRequiredClusterWidth:
    case kRequiredClusterHeight:
    case kRequiredClusterDepth:
      require(!kernel.program->bounds().required_cluster, Status::kNotPermitted);
      kernel.settings.required_cluster.at(attribute - kRequiredClusterWidth) =
          static_cast<std::uint32_t>(value);
      break;
    case kNonPortableClusterSizeAllowed: kernel.settings.allows_non_portable_clusters = value; break;
    case kClusterSchedulingPolicyPreference: kernel.settings.cluster_scheduling_policy = value; break;
    default: throw CallError{Status::kInvalidValue};
  }
}

void get_or_set_kernel_attribute(Call& call, requests::GetOrSetKernelAttribute& request) {
  Session& session = call.session;
  const Handle kernel_context = find_or_fail(session.kernels, request.kernel).context;
  Context& context = call.context(kernel_context != 0 ? kernel_context : request.context);
  const LoadedKernel kernel = load_kernel(session, request.kernel, context);
  const gpu::Profile& profile = context.state->gpu.gpu().profile();
  if (request.should_set != 0) set_attribute(kernel, profile, request.attribute, request.value);
  request.value = static_cast<std::int32_t>(get_attribute(kernel, profile, request.attribute));
}

bool is_launchable(const Context& context, const LoadedKernel& kernel, const gpu::LaunchShape& shape) {
  return context.state->gpu.can_launch(*kernel.program, shape) &&
         std::cmp_less_equal(shape.dynamic_shared_bytes, max_dynamic_shared_bytes(kernel));
}

void get_occupancy(Call& call, requests::GetOccupancy& request) {
  Context& context = call.context();
  const LoadedKernel kernel = load_kernel(call.session, request.kernel, context);
  require(request.threads_per_block > 0 && request.dynamic_shared_bytes <= INT32_MAX);
  gpu::LaunchShape shape{.block = {request.threads_per_block, 1, 1},
                         .dynamic_shared_bytes = static_cast<std::uint32_t>(request.dynamic_shared_bytes)};
  // The query gives only a number of threads, but a kernel with .reqntid accepts only one shape of block.
  const auto required_block = kernel.program->bounds().required_threads;
  if (required_block && gpu::volume(*required_block) == request.threads_per_block)
    shape.block = *required_block;
  request.blocks_per_multiprocessor =
      is_launchable(context, kernel, shape) ? context.state->gpu.gpu().occupancy(*kernel.program, shape) : 0;
}

// Returns the cluster size of a launch, or fails the call if the kernel or the grid does not allow that size.
gpu::Dimensions choose_cluster(const LoadedKernel& kernel, const requests::LaunchKernel& request) {
  const gpu::ptx::LaunchBounds& bounds = kernel.program->bounds();
  const gpu::Dimensions required = required_cluster(kernel);
  const gpu::Dimensions cluster = request.cluster != kNoClusterSize ? request.cluster : required;
  if (cluster == kNoClusterSize && !bounds.needs_cluster) return {1, 1, 1};
  std::uint64_t max_blocks =
      kernel.settings.allows_non_portable_clusters != 0 ? kMaxClusterBlocks : kMaxPortableClusterBlocks;
  if (bounds.max_cluster_blocks > 0)
    max_blocks = std::min<std::uint64_t>(max_blocks, bounds.max_cluster_blocks);
  for (std::size_t axis = 0; axis < cluster.size(); ++axis) {
    require(cluster[axis] >= 1 && cluster[axis] <= max_blocks, Status::kInvalidClusterSize);
    require(request.grid[axis] % cluster[axis] == 0, Status::kInvalidClusterSize);
  }
  require(gpu::volume(cluster) <= max_blocks, Status::kInvalidClusterSize);
  require(required == kNoClusterSize || required == cluster, Status::kInvalidClusterSize);
  return cluster;
}

// Builds the kernel's parameter block. The program passes bare pointers, so the sizes come from the PTX.
std::vector<std::byte> read_arguments(const memory::AddressSpace& space, const gpu::Kernel& kernel,
                                      const requests::LaunchKernel& request) {
  std::vector<std::byte> parameters(kernel.parameter_bytes);
  if (const Span& buffer = request.argument_buffer; buffer.address != 0) {
    require(request.argument_pointers == 0 && buffer.size > 0);
    // The buffer may be short: NCCL passes only the part of its parameter that the kernel will read.
    require(
        space.read(buffer.address, std::span(parameters).first(std::min(buffer.size, parameters.size()))));
    return parameters;
  }
  std::vector<Address> pointers(kernel.parameters.size());
  require(space.read(request.argument_pointers, std::as_writable_bytes(std::span(pointers))));
  for (std::size_t index = 0; index < pointers.size(); ++index) {
    const gpu::ByteRange& extent = kernel.parameters[index];
    require(space.read(pointers[index], std::span(parameters).subspan(extent.offset, extent.size)));
  }
  return parameters;
}

void launch_kernel(Call& call, requests::LaunchKernel& request) {
  Context& context = target_context(call, request.target);
  const LoadedKernel kernel = load_kernel(call.session, request.kernel, context);
  gpu::Gpu& gpu = context.state->gpu.gpu();
  gpu::LoadedKernel& program = *kernel.program;
  gpu::LaunchShape shape{.grid = request.grid,
                         .block = request.block,
                         .dynamic_shared_bytes = request.dynamic_shared_bytes,
                         .is_cooperative = request.is_cooperative != 0};
  require(is_launchable(context, kernel, shape));
  shape.cluster = choose_cluster(kernel, request);
  if (shape.is_cooperative) {
    const auto max_resident_blocks = gpu.occupancy(program, shape) * context.multiprocessors.count();
    require(shape.block_count() <= max_resident_blocks, Status::kCooperativeLaunchTooLarge);
  }
  // If a kernel needs more local memory than the context's stack size, CUDA reserves that much for every
  // thread that the GPU can hold.
  if (program.local_bytes > context.state->gpu.stack_limit_bytes())
    require(program.local_bytes * gpu.profile().max_resident_threads() <= gpu.free_memory_bytes(),
            Status::kOutOfMemory);
  // The kernel is decoded now, so that an error in its PTX fails this call.
  program.link(program.definition);
  std::int32_t priority =
      request.target.is_stream() ? call.stream(request.target.stream).priority : requests::kLowestPriority;
  if (request.has_priority != 0)
    priority = std::clamp(request.priority, requests::kHighestPriority, requests::kLowestPriority);
  submit(call, request.target,
         gpu::RunKernel{.kernel = kernel.program,
                        .shape = shape,
                        .parameters = read_arguments(call.session.client.space(), program, request),
                        .placement = {priority, context.multiprocessors}});
}

}  // namespace

std::vector<Handler> launch_handlers() {
  return {
      make_handler(get_or_set_kernel_attribute),
      make_handler(get_occupancy),
      make_handler(launch_kernel),
  };
}

}  // namespace verbatim::cuda
