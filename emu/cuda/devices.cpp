// The GPUs that a process sees, and what it tells the user.
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <sstream>

#include "emu/cuda/session.hpp"

namespace verbatim::cuda {
namespace {

constexpr std::uint32_t kDefaultWorkQueues = 8;

gpu::Gpu& gpu_in_host(Session& session, std::uint32_t index) {
  require(index < session.host().gpus, request::kInvalidDevice);
  return session.shared.cluster.gpu(session.client.host() * session.host().gpus + index);
}

// They differ from their first byte on, since programs may give only a prefix.
protocol::Uuid uuid_of(const gpu::Gpu& gpu) {
  return std::bit_cast<protocol::Uuid>(std::array{sim::mix(gpu.id() + 1), sim::mix(~gpu.id())});
}

void serve(Caller& caller, request::DescribeGpu& call) {
  gpu::Gpu& gpu = gpu_in_host(caller.session, call.index);
  const gpu::Profile& profile = gpu.profile();
  const machine::HostSpec& host = caller.session.host();
  const auto narrow = [](auto value) { return static_cast<std::int32_t>(value); };
  caller.session.shared.drop_closed_shareables();
  call.properties = {
      .name = {},
      .uuid = uuid_of(gpu),
      .memory = profile.memory,
      .free_memory = gpu.free_memory(),
      .compute_capability = narrow(profile.compute_capability),
      .multiprocessors = narrow(profile.multiprocessors),
      .threads_per_multiprocessor = narrow(profile.threads_per_multiprocessor),
      .threads_per_block = narrow(profile.threads_per_block),
      .shared_per_block = narrow(profile.shared_per_block),
      .shared_per_multiprocessor = narrow(profile.shared_per_multiprocessor),
      .reserved_shared_per_block = narrow(profile.reserved_shared_per_block),
      .clock_khz = narrow((1ms / profile.cycle) / 1000 * 1000),
      .pci_bus = narrow(host.bus_of_gpu(call.index)),
      .gpus = narrow(host.gpus),
      .peer_access = narrow(host.peer_access),
      .dma_buf = narrow(host.dma_buf),
      .nvlink_gbps = gpu.peer_links() != nullptr ? narrow(host.nvlink->rate.bytes_in(1us) / 125) : 0};
  std::string_view(profile.name).copy(call.properties.name.data(), call.properties.name.size() - 1);
}

void serve(Caller& caller, request::Initialize& call) {
  Session& session = caller.session;
  require(!session.memory && call.heap.address + call.heap.size > call.heap.address);
  std::vector<std::string> uuids;
  std::vector<std::uint32_t> indexes;
  for (std::uint32_t index = 0; index < session.host().gpus; ++index) {
    uuids.emplace_back(protocol::uuid_text("GPU-", uuid_of(gpu_in_host(session, index))).data());
    indexes.push_back(index);
  }
  if (call.visible_devices.address != 0)
    indexes = visible_gpus(session.read_text(call.visible_devices), uuids);
  require(!indexes.empty(), request::kNoDevice);
  for (const std::uint32_t index : indexes) session.devices.push_back({&gpu_in_host(session, index)});
  session.work_queues = call.connections - 1 < gpu::WorkQueues().size()
                            ? static_cast<std::uint32_t>(call.connections)
                            : kDefaultWorkQueues;
  session.memory.emplace(session.client.space(),
                         gpu::VirtualMemory::Range{call.heap.address, call.heap.size});
  call.devices = static_cast<std::uint32_t>(indexes.size());
  std::ranges::copy(indexes, call.indexes.begin());
}

std::string short_text(const Caller& caller, const request::Span& text) {
  return caller.session.read_text({text.address, std::min<std::uint64_t>(text.size, 1024)});
}

void serve(Caller& caller, request::Refuse& call) {
  caller.session.client.report(Problem::kUnsupported,
                               fmt::format("{} is not implemented. Keep it off the path under test; "
                                           "docs/cuda-calls.md lists the calls that are.",
                                           short_text(caller, call.what)));
  throw Refusal{request::kNotSupported};
}

void serve(Caller& caller, request::ReportBadBuild& call) {
  caller.session.client.report(Problem::kBadInput, short_text(caller, call.message));
  throw Refusal{request::kNotSupported};
}

void serve(Caller& caller, request::TakeOutput& call) {
  std::string& output = caller.session.output;
  call.buffer.size = std::min(call.buffer.size, output.size());
  require(caller.session.client.space().write(call.buffer.address,
                                              std::as_bytes(std::span(output).first(call.buffer.size))));
  output.erase(0, call.buffer.size);
}

}  // namespace

std::vector<std::uint32_t> visible_gpus(const std::string& list, const std::vector<std::string>& uuids) {
  std::vector<std::uint32_t> indexes;
  std::istringstream stream(list);
  for (std::string entry; std::getline(stream >> std::ws, entry, ',');) {
    auto index = static_cast<std::uint32_t>(uuids.size());
    const auto named = [&](const std::string& uuid) {
      return entry.starts_with("GPU-") && uuid.starts_with(entry);
    };
    if (std::ranges::count_if(uuids, named) == 1)
      index = static_cast<std::uint32_t>(std::ranges::find_if(uuids, named) - uuids.begin());
    std::from_chars(entry.data(), entry.data() + entry.size(), index);
    if (index >= uuids.size() || std::ranges::count(indexes, index) > 0) break;
    indexes.push_back(index);
  }
  return indexes;
}

std::vector<Handler> device_handlers() {
  return {
      handler<request::DescribeGpu>(serve, kNeedsNoDevice),
      handler<request::Initialize>(serve, kNeedsNoDevice),
      handler<request::Refuse>(serve, kNeedsNoDevice),
      handler<request::ReportBadBuild>(serve, kNeedsNoDevice),
      handler<request::TakeOutput>(serve),
  };
}

}  // namespace verbatim::cuda
