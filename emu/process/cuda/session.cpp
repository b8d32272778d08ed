#include "emu/process/cuda/session.hpp"

#include <algorithm>
#include <charconv>
#include <sstream>

#include "emu/process/process.hpp"

namespace verbatim::process::cuda {
namespace {

using memory::Address;
using protocol::Call;

// A loop of queries must let the clock move. The real call takes about as long.
constexpr Time kQueryTime = 2us;
constexpr std::uint64_t kUsualWorkQueues = 8;

}  // namespace

std::vector<std::uint32_t> visible_gpus(const std::string& list, std::uint32_t gpus) {
  std::vector<std::uint32_t> indexes;
  std::istringstream stream(list);
  for (std::string entry; std::getline(stream >> std::ws, entry, ',');) {
    std::uint32_t index = gpus;
    std::from_chars(entry.data(), entry.data() + entry.size(), index);
    if (index >= gpus || std::ranges::count(indexes, index) > 0) break;
    indexes.push_back(index);
  }
  return indexes;
}

Session::Session(Process& process, const Arguments& arguments)
    : process_(process),
      base_(arguments[0]),
      range_(arguments[1]),
      work_queues_(static_cast<std::uint32_t>(
          arguments[4] - 1 < gpu::WorkQueues().size() ? arguments[4] : kUsualWorkQueues)) {
  const std::uint32_t gpus = process.cluster().host().gpus;
  for (std::uint32_t index = 0; index < gpus; ++index) visible_.push_back(index);
  if (arguments[2] != 0) visible_ = visible_gpus(process.read_text(arguments[2], arguments[3]), gpus);
  for (std::uint32_t& index : visible_) index += process.host() * gpus;
  devices_.resize(visible_.size());
}

Session::~Session() {
  devices_.clear();
  for (const auto& [address, registration] : registrations_) process_.space().unmap(address);
}

bool Session::has_output() const {
  return std::ranges::any_of(
      devices_, [](const auto& device) { return device && !device->context().output().empty(); });
}

gpu::Gpu& Session::hardware(std::uint64_t ordinal) {
  require(ordinal < visible_.size(), protocol::kInvalidDevice);
  return process_.cluster().gpu(visible_[ordinal]);
}

Device& Session::device(std::uint64_t ordinal) {
  gpu::Gpu& gpu = hardware(ordinal);
  if (devices_[ordinal]) return *devices_[ordinal];
  const std::uint64_t share = range_ / devices_.size();
  const auto progress = [this, ordinal] {
    process_.call_attention();
    // A stream may be waiting for another device's event.
    for (std::size_t other = 0; other < devices_.size(); ++other) {
      if (other != ordinal && devices_[other]) devices_[other]->streams().look_again();
    }
  };
  const Device::Setup setup{static_cast<std::uint32_t>(ordinal), base_ + ordinal * share, share,
                            work_queues_};
  return *(devices_[ordinal] = std::make_unique<Device>(process_, gpu, setup, progress));
}

void Session::reset(std::uint32_t ordinal) {
  devices_[ordinal].reset();
  std::erase_if(events_, [&](const auto& entry) { return entry.second.ordinal == ordinal; });
  std::erase_if(registrations_, [&](const auto& entry) {
    if (entry.second.ordinal == ordinal) process_.space().unmap(entry.first);
    return entry.second.ordinal == ordinal;
  });
}

// A green context that has been destroyed leaves its device current.
std::uint64_t Session::current_context(pid_t thread) {
  const std::uint64_t context = current_.try_emplace(thread, protocol::primary_context(0)).first->second;
  const std::uint32_t ordinal = protocol::ordinal_of(context);
  return devices_[ordinal] && devices_[ordinal]->placements().exists(context)
             ? context
             : protocol::primary_context(ordinal);
}

std::uint32_t Session::ordinal_of(std::uint64_t handle, pid_t thread) {
  constexpr std::uint64_t kLastDefaultStream = 2;
  const std::uint32_t ordinal =
      protocol::ordinal_of(handle <= kLastDefaultStream ? current_context(thread) : handle);
  require(ordinal < devices_.size(), protocol::kInvalidHandle);
  return ordinal;
}

Answer Session::await(std::uint32_t ordinal, std::vector<gpu::Marker> markers, bool only_ask) {
  if (only_ask && !std::ranges::all_of(markers, gpu::reached))
    return {
        .reply = {protocol::kNotReady}, .not_before = hardware(ordinal).now() + kQueryTime, .polls = true};
  return {.markers = std::move(markers),
          .finish = [this, ordinal] { return device(ordinal).sticky_status(); }};
}

Session::Event& Session::event(std::uint64_t handle) {
  const auto found = events_.find(handle);
  require(found != events_.end(), protocol::kInvalidHandle);
  return found->second;
}

Answer Session::serve(const protocol::Request& request, pid_t thread) {
  const Arguments& in = request.arguments;
  try {
    require(!devices_.empty(), protocol::kNoDevice);
    const std::uint32_t ordinal = ordinal_of(0, thread);
    switch (request.call) {
      case Call::kProperties: return describe(in[0], in[1] == protocol::kCurrentDevice ? ordinal : in[1]);
      case Call::kTakeOutput: return take_output(in[0], in[1]);
      case Call::kGetContext: return result(current_context(thread));
      case Call::kSetContext:
        require(device(protocol::ordinal_of(in[0])).placements().exists(in[0]), protocol::kInvalidContext);
        current_[thread] = in[0];
        return {};
      case Call::kResetDevice:
        return {.markers = device(ordinal).streams().pending(),
                .finish = [this, ordinal] { return reset(ordinal), protocol::Reply{}; }};
      default:
        return device(ordinal).context().fault() ? Answer{device(ordinal).sticky_status()}
                                                 : dispatch(request, thread);
    }
  } catch (const Refusal& refusal) {
    return {{refusal.status}};
  } catch (const gpu::ptx::Error& error) {
    process_.report(Problem::kBadInput, error.what());
    return {{protocol::kNoKernelImage}};
  }
}

Answer Session::dispatch(const protocol::Request& request, pid_t thread) {
  const Arguments& in = request.arguments;
  const std::uint32_t ordinal = ordinal_of(0, thread);
  switch (request.call) {
    case Call::kLoadKernel:
    case Call::kLoadVariable: return device(ordinal).load(in[0], in[1], request.call == Call::kLoadKernel);
    case Call::kOccupancy: return device(ordinal).occupancy(in);
    case Call::kLaunch: return device(ordinal).launch(in, {thread, current_context(thread)});
    case Call::kAwaitDevice: return await(ordinal, device(ordinal).streams().pending());
    case Call::kCreateContext: {
      protocol::ContextResources wanted{};
      require(process_.space().load(in[0], wanted));
      const std::uint64_t context = device(in[1]).placements().create(wanted);
      require(context != 0);
      return result(context);
    }
    default: break;
  }
  if (request.call >= Call::kCreateStream) return serve_context(request, thread);
  if (request.call >= Call::kCreateEvent) return serve_event(request, thread);
  return request.call >= Call::kCopy ? serve_stream(request, thread) : serve_memory(request, ordinal);
}

Answer Session::serve_stream(const protocol::Request& request, pid_t thread) {
  const Arguments& in = request.arguments;
  const std::uint32_t ordinal = ordinal_of(in[0], thread);
  Device& owner = device(ordinal);
  const gpu::Streams::Id stream = owner.stream(in[0], thread);
  switch (request.call) {
    case Call::kCopy: return await(ordinal, {owner.copy(stream, in)});
    case Call::kFill: return await(ordinal, {owner.fill(stream, in)});
    case Call::kDestroyStream: return owner.destroy_stream(in[0], thread);
    case Call::kAwaitStream: return await(ordinal, owner.streams().pending(stream), in[1] != 0);
    case Call::kDescribeStream:
      return result(owner.placements().context_of(stream, current_context(thread)),
                    static_cast<std::uint64_t>(owner.placements().of(stream, 0).priority));
    case Call::kRecordEvent: {
      Event& recorded = event(in[1]);
      require(recorded.ordinal == ordinal, protocol::kInvalidHandle);
      recorded.marker = owner.streams().enqueue(stream, Time{});
      return {};
    }
    case Call::kStreamWaitEvent: owner.streams().enqueue(stream, Time{}, {}, event(in[1]).marker); return {};
    default: return {{protocol::kNotSupported}};
  }
}

Answer Session::serve_event(const protocol::Request& request, pid_t thread) {
  const Arguments& in = request.arguments;
  if (request.call == Call::kCreateEvent) {
    events_.emplace(next_event_, Event{ordinal_of(0, thread), in[0] != 0});
    return result(next_event_++);
  }
  const Event& start = event(in[0]);
  if (request.call == Call::kAwaitEvent) return await(start.ordinal, {start.marker}, in[1] != 0);
  if (request.call == Call::kDestroyEvent) {
    events_.erase(in[0]);
    return {};
  }
  const Event& end = event(in[1]);
  require(start.timed && end.timed && start.marker && end.marker && start.ordinal == end.ordinal,
          protocol::kInvalidHandle);
  require(gpu::reached(start.marker) && gpu::reached(end.marker), protocol::kNotReady);
  return result(static_cast<std::uint64_t>((*end.marker - *start.marker).count()));
}

Answer Session::serve_context(const protocol::Request& request, pid_t thread) {
  const Arguments& in = request.arguments;
  const std::uint64_t context = in[0] != 0 ? in[0] : current_context(thread);
  const std::uint32_t ordinal = protocol::ordinal_of(context);
  Device& owner = device(ordinal);
  gpu::Streams& streams = owner.streams();
  require(owner.placements().exists(context), protocol::kInvalidContext);
  const auto pending = [&] {
    std::vector<gpu::Marker> markers;
    for (const gpu::Streams::Id stream : owner.streams_of(context))
      std::ranges::move(streams.pending(stream), std::back_inserter(markers));
    return markers;
  };
  switch (request.call) {
    case Call::kCreateStream:
      return owner.create_stream(in[1] != 0, static_cast<std::int32_t>(in[2]), context);
    case Call::kDestroyContext:
      require(owner.placements().destroy(context), protocol::kInvalidContext);
      return {};
    case Call::kDescribeContext:
      require(process_.space().store(in[1], owner.placements().describe(context)));
      return result(ordinal);
    case Call::kAwaitContext: return await(ordinal, pending());
    case Call::kContextRecordEvent: {
      Event& recorded = event(in[1]);
      const std::vector<gpu::Marker> markers = pending();
      const gpu::Streams::Id collector = streams.create(false);
      for (const gpu::Marker& marker : markers) streams.enqueue(collector, Time{}, {}, marker);
      recorded.marker = streams.enqueue(collector, Time{});
      streams.destroy(collector);
      return {};
    }
    case Call::kContextWaitEvent:
      owner.placements().awaited(context).push_back(event(in[1]).marker);
      for (const gpu::Streams::Id stream : owner.streams_of(context))
        streams.enqueue(stream, Time{}, {}, event(in[1]).marker);
      return {};
    default: return {{protocol::kNotSupported}};
  }
}

Answer Session::describe(Address properties, std::uint64_t ordinal) {
  const gpu::Gpu& gpu = hardware(ordinal);
  const gpu::Profile& profile = gpu.profile();
  const machine::HostSpec& host = process_.cluster().host();
  const auto narrow = [](auto value) { return static_cast<std::int32_t>(value); };
  protocol::GpuProperties answer{
      {},
      profile.memory,
      profile.memory - (devices_[ordinal] ? devices_[ordinal]->context().heap().used() : 0),
      narrow(profile.compute_capability),
      narrow(profile.multiprocessors),
      narrow(profile.threads_per_multiprocessor),
      narrow(profile.threads_per_block),
      narrow(profile.shared_per_block),
      narrow(profile.shared_per_multiprocessor),
      narrow(1ms / profile.cycle),
      narrow(machine::HostSpec::bus_of_gpu(gpu.id() % host.gpus)),
      narrow(gpu.id()),
      narrow(devices_.size()),
      narrow(host.peer_access),
      narrow(host.dma_buf)};
  std::string_view(profile.name).copy(answer.name.data(), answer.name.size() - 1);
  require(process_.space().store(properties, answer));
  return {};
}

Answer Session::take_output(Address buffer, std::uint64_t size) {
  std::string text;
  for (const auto& owner : devices_) {
    if (!owner || !text.empty()) continue;
    text = owner->context().output().substr(0, size);
    owner->context().output().erase(0, text.size());
  }
  require(process_.space().write(buffer, std::as_bytes(std::span(text))));
  return result(text.size());
}

}  // namespace verbatim::process::cuda
