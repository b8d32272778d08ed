#include "emu/process/cuda/device.hpp"

#include <algorithm>
#include <sstream>

#include "emu/process/process.hpp"

namespace verbatim::process::cuda {
namespace {

using memory::Address;
using protocol::CudaStatus;

constexpr std::uint64_t kLegacyStream = 1;
constexpr std::uint64_t kPerThreadStream = 2;
constexpr std::uint64_t kFirstHandle = 0x100;
constexpr std::uint64_t kLongestList = 16 << 20;

CudaStatus status_of(gpu::Fault::Kind kind) {
  switch (kind) {
    case gpu::Fault::Kind::kIllegalAddress: return protocol::kIllegalAddress;
    case gpu::Fault::Kind::kMisalignedAddress: return protocol::kMisalignedAddress;
    case gpu::Fault::Kind::kAssertion: return protocol::kAssertion;
    case gpu::Fault::Kind::kTrap: return protocol::kLaunchFailure;
    default: return protocol::kIllegalInstruction;
  }
}

}  // namespace

Device::Device(Process& process, gpu::Gpu& gpu, const Setup& setup, std::function<void()> progress)
    : process_(process),
      context_(gpu, process.space(), setup.base, setup.range, std::move(progress)),
      placements_(protocol::primary_context(setup.ordinal), protocol::handle_on(setup.ordinal, kFirstHandle),
                  gpu.profile().multiprocessors, setup.work_queues) {
  streams().configure(protocol::handle_on(setup.ordinal, kFirstHandle),
                      placements_.work_queues(placements_.primary()));
}

protocol::Reply Device::sticky_status() const {
  const std::optional<gpu::Fault>& fault = context_.fault();
  return {fault ? status_of(fault->kind) : protocol::kSuccess};
}

gpu::Streams::Id Device::stream(std::uint64_t handle, pid_t thread) {
  if (handle == kLegacyStream) return gpu::Streams::kDefault;
  if (handle == kPerThreadStream) {
    if (!thread_streams_.contains(thread)) thread_streams_[thread] = streams().create(true);
    handle = thread_streams_[thread];
  }
  require(streams().exists(handle), protocol::kInvalidHandle);
  return handle;
}

Answer Device::create_stream(bool blocking, std::int32_t priority, std::uint64_t context) {
  const gpu::Streams::Id stream = streams().create(blocking, placements_.work_queues(context));
  placements_.add_stream(stream, priority, context);
  std::erase_if(placements_.awaited(context), gpu::reached);
  for (const gpu::Marker& marker : placements_.awaited(context))
    streams().enqueue(stream, Time{}, {}, marker);
  return result(stream);
}

Answer Device::destroy_stream(std::uint64_t handle, pid_t thread) {
  require(handle > kPerThreadStream, protocol::kInvalidHandle);
  streams().destroy(stream(handle, thread));
  placements_.remove_stream(handle);
  return {};
}

std::vector<gpu::Streams::Id> Device::streams_of(std::uint64_t context) const {
  std::vector<gpu::Streams::Id> all = context_.streams().all();
  std::erase_if(all, [&](gpu::Streams::Id stream) {
    return context != placements_.primary() && placements_.context_of(stream, 0) != context;
  });
  return all;
}

gpu::Marker Device::copy(gpu::Streams::Id stream, const Arguments& arguments) {
  const auto [unused, to, from, size, waits] = arguments;
  const memory::AddressSpace& space = process_.space();
  if (size == 0) return {};
  require(space.reachable(to, size) && space.reachable(from, size));
  const gpu::Marker done = context_.copy(stream, to, from, size);
  // Even an asynchronous copy waits when it ends in memory that is not registered.
  return waits != 0 || space.find(to, size) == nullptr ? done : nullptr;
}

gpu::Marker Device::fill(gpu::Streams::Id stream, const Arguments& arguments) {
  const Address to = arguments[1];
  const std::uint64_t size = arguments[3];
  if (size == 0) return {};
  const memory::Region* region = process_.space().find(to, size);
  require(region != nullptr);
  const gpu::Marker done = context_.fill(stream, to, static_cast<std::byte>(arguments[2]), size);
  return region->on_gpu || stream != gpu::Streams::kDefault ? nullptr : done;
}

Answer Device::load(Address list, std::uint64_t size, bool is_kernel) {
  require(size <= kLongestList);
  std::string text(size, '\0');
  require(process_.space().read(list, std::as_writable_bytes(std::span(text))));
  if (const auto known = loaded_.find(text); known != loaded_.end()) return {known->second};

  std::vector<std::string> names;
  std::istringstream stream(text);
  for (std::string name; std::getline(stream, name, '\0');) names.push_back(name);
  require(names.size() > 3);
  gpu::Loader*& loader = loaders_[names[0]];
  if (loader == nullptr) {
    for (const std::filesystem::path& folder : process_.ptx_folders()) process_.journal().note_ptx(folder);
    process_.journal().note_ptx(names[0] + ".ptx");
    loader = &context_.load({process_.ptx_cache(), {names[0], names[1]}, process_.ptx_folders()});
  }
  const std::string& name = names[2];
  const gpu::ptx::Module& module = loader->library().find(name, {names.begin() + 3, names.end()});
  if (const std::string warning = loader->library().staleness(module); !warning.empty()) {
    process_.report(Problem::kWarning, warning);
  }
  if (is_kernel) {
    kernels_.push_back(&loader->kernel(module, name));
    return {loaded_[text] = result(kernels_.size() - 1, kernels_.back()->shared_bytes).reply};
  }
  const gpu::Definition variable = loader->resolve(module, name).value_or(gpu::Definition{});
  require(variable.variable != nullptr);
  return {loaded_[text] = result(loader->address_of(variable), variable.variable->size).reply};
}

Answer Device::occupancy(const Arguments& arguments) const {
  const auto [kernel, threads, shared, unused, spare] = arguments;
  require(kernel < kernels_.size() && threads > 0 && threads <= UINT32_MAX && shared <= UINT32_MAX);
  const gpu::Shape shape{
      {1, 1, 1}, {static_cast<std::uint32_t>(threads), 1, 1}, static_cast<std::uint32_t>(shared)};
  return result(
      context_.can_launch(*kernels_[kernel], shape) ? context_.gpu().occupancy(*kernels_[kernel], shape) : 0);
}

// Arguments come as bare pointers: their sizes are known only from the PTX.
Answer Device::launch(const Arguments& arguments, const Caller& caller) {
  const gpu::Streams::Id id = stream(arguments[0], caller.thread);
  const memory::AddressSpace& space = process_.space();
  protocol::LaunchShape wanted{};
  require(arguments[1] < kernels_.size() && space.load(arguments[2], wanted) &&
          wanted.dynamic_shared <= UINT32_MAX);
  const gpu::Program& program = *kernels_[arguments[1]];
  const gpu::Shape shape{wanted.grid, wanted.block, static_cast<std::uint32_t>(wanted.dynamic_shared),
                         wanted.cooperative != 0};
  require(context_.can_launch(program, shape), protocol::kInvalidConfiguration);
  gpu::Placement placement = placements_.of(id, caller.context);
  if (wanted.has_priority != 0)
    placement.priority = std::clamp(wanted.priority, protocol::kGreatestPriority, 0);
  require(!shape.cooperative ||
              shape.blocks() <= context_.gpu().occupancy(program, shape) * placement.multiprocessors.count(),
          protocol::kCooperativeLaunchTooLarge);
  std::vector<std::byte> parameters(program.parameter_bytes);
  for (std::size_t index = 0; index < program.parameters.size(); ++index) {
    const gpu::Extent& extent = program.parameters[index];
    Address value = 0;
    require(space.load(arguments[3] + index * sizeof value, value) &&
            space.read(value, std::span(parameters).subspan(extent.offset, extent.size)));
  }
  context_.launch(id, program, shape, std::move(parameters), placement);
  return {};
}

}  // namespace verbatim::process::cuda
