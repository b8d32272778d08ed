// The attributes of kernels, their occupancy, and their launch.
#include <algorithm>

#include "emu/cuda/session.hpp"

namespace verbatim::cuda {
namespace {

// The programming guide's figures for compute capability 9.0.
constexpr std::int32_t kSharedWithoutOptIn = 48 * 1024;
constexpr std::uint64_t kPortableClusterSize = 8;
constexpr std::uint64_t kMaxClusterSize = 16;
constexpr std::int32_t kRegistersPerMultiprocessor = 65536;

// CUfunction_attribute
enum KernelAttribute : std::uint8_t {
  kMaxThreads,
  kStaticShared,
  kConstantBytes,
  kLocalBytes,
  kRegisters,
  kPtxVersion,
  kBinaryVersion,
  kCacheMode,
  kMaxDynamicShared,
  kCarveout,
  kClusterSizeMustBeSet,
  kClusterWidth,
  kClusterHeight,
  kClusterDepth,
  kLargeClusters,
  kClusterPolicy,
};

std::int32_t max_dynamic_shared(const LoadedKernel& kernel) {
  return kernel.settings.max_dynamic_shared.value_or(
      std::max(kSharedWithoutOptIn - static_cast<std::int32_t>(kernel.program->shared_bytes), 0));
}

gpu::Dimensions required_cluster(const LoadedKernel& kernel) {
  return kernel.program->bounds().required_cluster.value_or(kernel.settings.cluster);
}

std::uint64_t constant_bytes(const gpu::ptx::Module& module) {
  std::uint64_t bytes = 0;
  for (const auto& [name, variable] : module.variables)
    bytes += variable.space == "const" ? variable.size : 0;
  return bytes;
}

std::int64_t attribute_of(const LoadedKernel& kernel, const gpu::Profile& profile, std::uint32_t attribute) {
  const gpu::Program& program = *kernel.program;
  const gpu::ptx::LaunchBounds& bounds = program.bounds();
  const gpu::Dimensions threads = bounds.required_threads.value_or(
      bounds.max_threads.value_or(gpu::Dimensions{profile.threads_per_block, 1, 1}));
  switch (attribute) {
    case kMaxThreads:
      return static_cast<std::int64_t>(
          std::min<std::uint64_t>(gpu::volume(threads), profile.threads_per_block));
    case kStaticShared: return program.shared_bytes;
    case kConstantBytes: return static_cast<std::int64_t>(constant_bytes(*program.definition.module));
    case kLocalBytes: return static_cast<std::int64_t>(program.local_bytes);
    // PTX does not count them. With so many they set no limit, as is the case here.
    case kRegisters: return kRegistersPerMultiprocessor / profile.threads_per_multiprocessor;
    case kPtxVersion: return program.definition.module->target;
    case kBinaryVersion: return profile.compute_capability;
    case kCacheMode: return 0;
    case kMaxDynamicShared: return max_dynamic_shared(kernel);
    case kCarveout: return kernel.settings.carveout;
    case kClusterSizeMustBeSet: return bounds.needs_cluster ? 1 : 0;
    case kClusterWidth:
    case kClusterHeight:
    case kClusterDepth: return required_cluster(kernel).at(attribute - kClusterWidth);
    case kLargeClusters: return kernel.settings.large_clusters;
    case kClusterPolicy: return kernel.settings.cluster_policy;
    default: throw Refusal{request::kInvalidValue};
  }
}

void set_attribute(const LoadedKernel& kernel, const gpu::Profile& profile, std::uint32_t attribute,
                   std::int32_t value) {
  require(value >= (attribute == kCarveout ? -1 : 0));
  switch (attribute) {
    case kMaxDynamicShared:
      require(std::int64_t{value} + kernel.program->shared_bytes <= profile.shared_per_block);
      kernel.settings.max_dynamic_shared = value;
      break;
    case kCarveout:
      require(value <= 100);
      kernel.settings.carveout = value;
      break;
    case kClusterWidth:
    case kClusterHeight:
    case kClusterDepth:
      require(!kernel.program->bounds().required_cluster, request::kNotPermitted);
      kernel.settings.cluster.at(attribute - kClusterWidth) = static_cast<std::uint32_t>(value);
      break;
    case kLargeClusters: kernel.settings.large_clusters = value; break;
    case kClusterPolicy: kernel.settings.cluster_policy = value; break;
    default: throw Refusal{request::kInvalidValue};
  }
}

void serve(Caller& caller, request::AccessKernelAttribute& call) {
  Session& session = caller.session;
  const Handle own = look_up(session.kernels, call.kernel).context;
  Context& context = caller.context(own != 0 ? own : call.context);
  const LoadedKernel kernel = load_kernel(session, call.kernel, context);
  const gpu::Profile& profile = context.state->gpu.gpu().profile();
  if (call.sets != 0) set_attribute(kernel, profile, call.attribute, call.value);
  call.value = static_cast<std::int32_t>(attribute_of(kernel, profile, call.attribute));
}

void serve(Caller& caller, request::Occupancy& call) {
  Context& context = caller.context();
  const LoadedKernel kernel = load_kernel(caller.session, call.kernel, context);
  require(call.threads > 0 && call.dynamic_shared <= INT32_MAX);
  gpu::Shape shape{.block = {call.threads, 1, 1},
                   .dynamic_shared = static_cast<std::uint32_t>(call.dynamic_shared)};
  if (const auto required = kernel.program->bounds().required_threads;
      required && gpu::volume(*required) == call.threads)
    shape.block = *required;
  const gpu::Context& gpu = context.state->gpu;
  const bool fits = gpu.can_launch(*kernel.program, shape) &&
                    std::cmp_less_equal(call.dynamic_shared, max_dynamic_shared(kernel));
  call.blocks = fits ? gpu.gpu().occupancy(*kernel.program, shape) : 0;
}

gpu::Dimensions cluster_for(const LoadedKernel& kernel, const request::Launch& call) {
  const gpu::ptx::LaunchBounds& bounds = kernel.program->bounds();
  const gpu::Dimensions required = required_cluster(kernel);
  const gpu::Dimensions cluster = call.cluster != gpu::Dimensions{} ? call.cluster : required;
  if (cluster == gpu::Dimensions{} && !bounds.needs_cluster) return {1, 1, 1};
  std::uint64_t limit = kernel.settings.large_clusters != 0 ? kMaxClusterSize : kPortableClusterSize;
  if (bounds.max_cluster_blocks > 0) limit = std::min<std::uint64_t>(limit, bounds.max_cluster_blocks);
  const auto divides = [&](std::uint32_t part, std::uint32_t whole) {
    return part - 1 < limit && whole % part == 0;
  };
  require(std::ranges::equal(cluster, call.grid, divides) && gpu::volume(cluster) <= limit &&
              (required == gpu::Dimensions{} || required == cluster),
          request::kInvalidClusterSize);
  return cluster;
}

// Arguments come as bare pointers: their sizes are known only from the PTX.
std::vector<std::byte> parameters_for(const memory::AddressSpace& space, const gpu::Kernel& kernel,
                                      const request::Launch& call) {
  std::vector<std::byte> parameters(kernel.parameter_bytes);
  if (call.buffer.address != 0) {
    // NCCL passes only the part of its parameter that the kernel will read.
    require(call.arguments == 0 && call.buffer.size > 0 &&
            space.read(call.buffer.address,
                       std::span(parameters).first(std::min(call.buffer.size, parameters.size()))));
    return parameters;
  }
  std::vector<Address> arguments(kernel.parameters.size());
  require(space.read(call.arguments, std::as_writable_bytes(std::span(arguments))));
  for (std::size_t index = 0; index < arguments.size(); ++index) {
    const gpu::Extent& extent = kernel.parameters[index];
    require(space.read(arguments[index], std::span(parameters).subspan(extent.offset, extent.size)));
  }
  return parameters;
}

void serve(Caller& caller, request::Launch& call) {
  Context& context = context_of(caller, call.target);
  const LoadedKernel kernel = load_kernel(caller.session, call.kernel, context);
  gpu::Gpu& gpu = context.state->gpu.gpu();
  gpu::Program& program = *kernel.program;
  gpu::Shape shape{call.grid, call.block, call.dynamic_shared, call.cooperative != 0};
  require(context.state->gpu.can_launch(program, shape) &&
          std::cmp_less_equal(call.dynamic_shared, max_dynamic_shared(kernel)));
  shape.cluster = cluster_for(kernel, call);
  require(
      !shape.cooperative || shape.blocks() <= gpu.occupancy(program, shape) * context.multiprocessors.count(),
      request::kCooperativeLaunchTooLarge);
  // CUDA sets local memory aside for every thread that the GPU can hold.
  require(program.local_bytes <= context.state->gpu.stack_limit() ||
              program.local_bytes * gpu.profile().max_threads() <= gpu.free_memory(),
          request::kOutOfMemory);
  program.link(program.definition);
  std::int32_t priority = call.target.stream != 0 ? caller.stream(call.target.stream).priority : 0;
  if (call.has_priority != 0) priority = std::clamp(call.priority, request::kGreatestPriority, 0);
  submit(caller, call.target,
         gpu::RunKernel{kernel.program,
                        shape,
                        parameters_for(caller.session.client.space(), program, call),
                        {priority, context.multiprocessors}});
}

}  // namespace

std::vector<Handler> launch_handlers() {
  return {
      handler<request::AccessKernelAttribute>(serve),
      handler<request::Occupancy>(serve),
      handler<request::Launch>(serve),
  };
}

}  // namespace verbatim::cuda
