#include "emu/process/cuda_session.hpp"

#include <algorithm>
#include <sstream>

#include "emu/process/process.hpp"

namespace verbatim::process {
namespace {

using memory::Address;
using memory::Region;
using protocol::Call;
using protocol::CudaStatus;

constexpr std::uint64_t kLegacyStream = 1;
constexpr std::uint64_t kPerThreadStream = 2;
constexpr std::uint64_t kLongestList = 16 << 20;
// A loop of queries must let the clock move. The real call takes about as long.
constexpr Time kQueryTime = 2us;

struct Refusal {
  CudaStatus status;
};

void require(bool holds, CudaStatus status = protocol::kInvalidValue) {
  if (!holds) throw Refusal{status};
}

Answer result(std::uint64_t first, std::uint64_t second = 0, std::uint64_t third = 0) {
  return {.reply = {.values = {first, second, third}}};
}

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

CudaSession::CudaSession(Process& process, Address base, std::uint64_t range)
    : process_(process), base_(base), range_(range) {
  reset();
}

CudaSession::~CudaSession() { unregister_all(); }

void CudaSession::unregister_all() {
  for (const auto& [address, window] : registrations_) process_.space().unmap(address);
  registrations_.clear();
}

void CudaSession::reset() {
  gpu_.reset();
  unregister_all();
  loaders_.clear();
  loaded_.clear();
  kernels_.clear();
  events_.clear();
  thread_streams_.clear();
  placements_ = Placements(process_.host().gpu.profile().multiprocessors);
  gpu_ = std::make_unique<gpu::Context>(process_.host().gpu, process_.space(), base_, range_,
                                        [this] { process_.call_attention(); });
}

protocol::Reply CudaSession::sticky_status() const {
  const std::optional<gpu::Fault>& fault = gpu_->fault();
  return {fault ? status_of(fault->kind) : protocol::kSuccess};
}

Answer CudaSession::await(std::vector<gpu::Marker> markers, bool only_ask) {
  if (only_ask && !std::ranges::all_of(markers, gpu::reached)) {
    return {
        .reply = {protocol::kNotReady}, .not_before = process_.host().gpu.now() + kQueryTime, .polls = true};
  }
  return {.markers = std::move(markers), .finish = [this] { return sticky_status(); }};
}

gpu::Streams::Id CudaSession::stream(std::uint64_t handle, pid_t thread) {
  if (handle == kLegacyStream) return gpu::Streams::kDefault;
  if (handle == kPerThreadStream) {
    if (!thread_streams_.contains(thread)) thread_streams_[thread] = gpu_->streams().create(true);
    handle = thread_streams_[thread];
  }
  require(gpu_->streams().exists(handle), protocol::kInvalidHandle);
  return handle;
}

CudaSession::Event& CudaSession::event(std::uint64_t handle) {
  require(events_.contains(handle), protocol::kInvalidHandle);
  return events_[handle];
}

Answer CudaSession::serve(const protocol::Request& request, pid_t thread) {
  try {
    if (request.call == Call::kProperties) return describe(request.arguments[0]);
    if (request.call == Call::kTakeOutput) return take_output(request.arguments[0], request.arguments[1]);
    if (request.call == Call::kResetDevice) {
      return {.markers = gpu_->streams().pending(), .finish = [this] { return reset(), protocol::Reply{}; }};
    }
    return gpu_->fault() ? Answer{sticky_status()} : dispatch(request, thread);
  } catch (const Refusal& refusal) {
    return {{refusal.status}};
  } catch (const gpu::ptx::Error& error) {
    process_.report(Problem::kBadInput, error.what());
    return {{protocol::kNoKernelImage}};
  }
}

Answer CudaSession::dispatch(const protocol::Request& request, pid_t thread) {
  const Arguments& in = request.arguments;
  gpu::Streams& streams = gpu_->streams();
  switch (request.call) {
    case Call::kAllocate: {
      const std::optional<Address> address = in[0] == 0 ? 0 : gpu_->heap().allocate(in[0]);
      return address ? result(*address) : Answer{{protocol::kOutOfMemory}};
    }
    case Call::kFree: return free(in[0]);
    case Call::kRegisterHost: return register_host(in[0], in[1], in[2] != 0);
    case Call::kUnregisterHost: return unregister_host(in[0]);
    case Call::kClassify: return classify(in[0]);
    case Call::kCopy: return copy(stream(in[0], thread), in);
    case Call::kFill: return fill(stream(in[0], thread), in);
    case Call::kLoadKernel:
    case Call::kLoadVariable: return load(in[0], in[1], request.call == Call::kLoadKernel);
    case Call::kLaunch: return launch(stream(in[0], thread), in, thread);
    case Call::kCreateStream: return create_stream(in, thread);
    case Call::kDestroyStream:
      require(in[0] > kPerThreadStream, protocol::kInvalidHandle);
      streams.destroy(stream(in[0], thread));
      placements_.remove_stream(in[0]);
      return {};
    case Call::kAwaitStream: return await(streams.pending(stream(in[0], thread)), in[1] != 0);
    case Call::kAwaitDevice: return await(streams.pending());
    case Call::kCreateEvent: events_[next_event_].timed = in[0] != 0; return result(next_event_++);
    case Call::kDestroyEvent: require(events_.erase(in[0]) > 0, protocol::kInvalidHandle); return {};
    case Call::kRecordEvent: {
      Event& recorded = event(in[1]);
      recorded.marker = streams.enqueue(stream(in[0], thread), Time{});
      return {};
    }
    case Call::kAwaitEvent: return await({event(in[0]).marker}, in[1] != 0);
    case Call::kStreamWaitEvent:
      streams.enqueue(stream(in[0], thread), Time{}, {}, event(in[1]).marker);
      return {};
    case Call::kElapsedTime: return elapsed_time(event(in[0]), event(in[1]));
    default: return serve_context(request, thread);
  }
}

Answer CudaSession::serve_context(const protocol::Request& request, pid_t thread) {
  const Arguments& in = request.arguments;
  if (request.call == Call::kGetContext) return result(placements_.current(thread));
  if (request.call == Call::kCreateContext) {
    const std::uint64_t context = placements_.create({in[0], in[1], in[2]});
    require(context != 0);
    return result(context);
  }
  require(placements_.exists(in[0]), protocol::kInvalidContext);
  switch (request.call) {
    case Call::kDescribeContext: return {{.values = placements_.describe(in[0])}};
    case Call::kSetContext: placements_.set_current(thread, in[0]); return {};
    case Call::kDestroyContext: require(placements_.destroy(in[0]), protocol::kInvalidContext); return {};
    default: return {{protocol::kNotSupported}};
  }
}

Answer CudaSession::create_stream(const Arguments& arguments, pid_t thread) {
  const std::uint64_t context = arguments[2] != 0 ? arguments[2] : placements_.current(thread);
  require(placements_.exists(context), protocol::kInvalidContext);
  const gpu::Streams::Id stream = gpu_->streams().create(arguments[0] != 0);
  placements_.add_stream(stream, static_cast<std::int32_t>(arguments[1]), context);
  return result(stream);
}

Answer CudaSession::describe(Address properties) {
  const gpu::Profile& profile = gpu_->gpu().profile();
  const auto narrow = [](auto value) { return static_cast<std::int32_t>(value); };
  protocol::GpuProperties answer{{},
                                 profile.memory,
                                 profile.memory - gpu_->heap().used(),
                                 narrow(profile.compute_capability),
                                 narrow(profile.multiprocessors),
                                 narrow(profile.threads_per_multiprocessor),
                                 narrow(profile.threads_per_block),
                                 narrow(profile.shared_per_block),
                                 narrow(profile.shared_per_multiprocessor),
                                 narrow(1ms / profile.cycle),
                                 machine::kGpuPciBus};
  std::string_view(profile.name).copy(answer.name.data(), answer.name.size() - 1);
  require(process_.space().store(properties, answer));
  return {};
}

Answer CudaSession::take_output(Address buffer, std::uint64_t size) {
  const std::string text = gpu_->output().substr(0, size);
  gpu_->output().erase(0, text.size());
  require(process_.space().write(buffer, std::as_bytes(std::span(text))));
  return result(text.size());
}

// As in CUDA, it waits for the whole device first.
Answer CudaSession::free(Address address) {
  if (address == 0) return {};
  return {.markers = gpu_->streams().pending(), .finish = [this, address] {
            return gpu_->heap().free(address) ? sticky_status() : protocol::Reply{protocol::kInvalidValue};
          }};
}

Answer CudaSession::register_host(Address address, std::uint64_t size, bool io) {
  Region region{address, size, Region::Kind::kRemote};
  std::unique_ptr<machine::DoorbellWindow> window;
  require(size > 0);
  if (const std::optional<std::uint32_t> uar = io ? process_.uar_at(address) : std::nullopt) {
    constexpr std::uint64_t kPage = machine::DoorbellWindow::kPageSize;
    // A sender registers eight bytes, and then copies a whole WQE there.
    constexpr std::uint64_t kStride = machine::DoorbellWindow::kRegisterStride;
    region.size = std::min((size + kStride - 1) / kStride * kStride, kPage - address % kPage);
    window = std::make_unique<machine::DoorbellWindow>(process_.host().nic, *uar, address % kPage);
    region.kind = Region::Kind::kMmio;
    region.device = window.get();
  } else {
    require(!io && address - base_ >= range_ && process_.space().reachable(address, size));
  }
  require(process_.space().map(region), protocol::kAlreadyRegistered);
  registrations_[address] = std::move(window);
  return {};
}

Answer CudaSession::unregister_host(Address address) {
  require(registrations_.contains(address), protocol::kNotRegistered);
  process_.space().unmap(address);
  registrations_.erase(address);
  return {};
}

Answer CudaSession::classify(Address address) const {
  const Region* region = process_.space().find(address, 1);
  if (region == nullptr) return result(static_cast<std::uint64_t>(protocol::MemoryType::kUnregistered));
  const auto type = region->on_gpu ? protocol::MemoryType::kDevice : protocol::MemoryType::kHost;
  return result(static_cast<std::uint64_t>(type), region->base, region->size);
}

Answer CudaSession::copy(gpu::Streams::Id stream, const Arguments& arguments) {
  const auto [unused, to, from, size, waits] = arguments;
  const memory::AddressSpace& space = process_.space();
  if (size == 0) return {};
  require(space.reachable(to, size) && space.reachable(from, size));
  const gpu::Marker done = gpu_->copy(stream, to, from, size);
  // Even an asynchronous copy waits when it ends in memory that is not registered.
  return waits != 0 || space.find(to, size) == nullptr ? await({done}) : Answer{};
}

Answer CudaSession::fill(gpu::Streams::Id stream, const Arguments& arguments) {
  const Address to = arguments[1];
  const std::uint64_t size = arguments[3];
  if (size == 0) return {};
  const Region* region = process_.space().find(to, size);
  require(region != nullptr);
  const gpu::Marker done = gpu_->fill(stream, to, static_cast<std::byte>(arguments[2]), size);
  return region->on_gpu || stream != gpu::Streams::kDefault ? Answer{} : await({done});
}

Answer CudaSession::load(Address list, std::uint64_t size, bool is_kernel) {
  require(size <= kLongestList);
  std::string text(size, '\0');
  require(process_.space().read(list, std::as_writable_bytes(std::span(text))));
  if (const auto known = loaded_.find(text); known != loaded_.end()) return {known->second};

  std::vector<std::string> names;
  std::istringstream stream(text);
  for (std::string name; std::getline(stream, name, '\0');) names.push_back(name);
  require(names.size() > 3);
  gpu::Loader*& loader = loaders_[names[0]];
  if (loader == nullptr)
    loader = &gpu_->load({process_.ptx_cache(), {names[0], names[1]}, process_.ptx_folders()});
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

// Arguments come as bare pointers: their sizes are known only from the PTX.
Answer CudaSession::launch(gpu::Streams::Id stream, const Arguments& arguments, pid_t thread) {
  const memory::AddressSpace& space = process_.space();
  protocol::LaunchShape wanted{};
  require(arguments[1] < kernels_.size() && space.load(arguments[2], wanted) &&
          wanted.dynamic_shared <= UINT32_MAX);
  const gpu::Program& program = *kernels_[arguments[1]];
  const gpu::Shape shape{wanted.grid, wanted.block, static_cast<std::uint32_t>(wanted.dynamic_shared)};
  require(gpu_->can_launch(program, shape), protocol::kInvalidConfiguration);
  std::vector<std::byte> parameters(program.parameter_bytes);
  for (std::size_t index = 0; index < program.parameters.size(); ++index) {
    const gpu::Extent& extent = program.parameters[index];
    Address value = 0;
    require(space.load(arguments[3] + index * sizeof value, value) &&
            space.read(value, std::span(parameters).subspan(extent.offset, extent.size)));
  }
  gpu_->launch(stream, program, shape, std::move(parameters), placements_.of(stream, thread));
  return {};
}

Answer CudaSession::elapsed_time(const Event& start, const Event& end) {
  require(start.timed && end.timed && start.marker && end.marker, protocol::kInvalidHandle);
  require(gpu::reached(start.marker) && gpu::reached(end.marker), protocol::kNotReady);
  return result(static_cast<std::uint64_t>((*end.marker - *start.marker).count()));
}

}  // namespace verbatim::process
