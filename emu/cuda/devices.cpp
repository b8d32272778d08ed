// Serves cuInit and the queries about a process's GPUs. It also passes a process's reports of problems to the
// user, and hands the process what its kernels have printed.
//
// The structs are requests that a process sends to the simulator. See handlers.hpp for how they are served.
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <sstream>

#include "emu/cuda/handlers.hpp"

namespace verbatim::protocol::cuda {

struct GpuProperties {
  std::array<char, 64> name;
  Uuid uuid;
  std::uint64_t memory_bytes;
  std::uint64_t free_memory_bytes;
  std::int32_t compute_capability;  // 90 means 9.0.
  std::int32_t multiprocessors;
  std::int32_t threads_per_multiprocessor;
  std::int32_t threads_per_block;
  std::int32_t shared_bytes_per_block;
  std::int32_t shared_bytes_per_multiprocessor;
  std::int32_t reserved_shared_bytes_per_block;
  std::int32_t clock_khz;
  std::int32_t pci_bus;
  // The remaining fields describe the GPU's host.
  std::int32_t gpus_in_host;
  std::int32_t has_peer_access;
  std::int32_t has_dma_buf;
  std::int32_t nvlink_gbps;  // The rate of one GPU in each direction, or 0 without NVLink.
};
struct DescribeGpu {
  std::uint32_t index_in_host;
  GpuProperties properties;  // out
};
struct Initialize {
  Span heap;                      // Addresses that the process has reserved for GPU memory.
  Span visible_devices;           // The text of CUDA_VISIBLE_DEVICES, or null if it is not set.
  std::uint64_t max_connections;  // The value of CUDA_DEVICE_MAX_CONNECTIONS, or 0.
  std::uint32_t device_count;     // out
  std::array<std::uint32_t, kMaxDevices> indexes_in_host;  // out, by device ordinal
};
// Reports a call or feature that Verbatim lacks. The request always fails with kNotSupported.
struct ReportUnimplemented {
  Span feature_name;
};
// Reports a mistake in how the program was built. The request always fails with kNotSupported.
struct ReportBadBuild {
  Span message;
};
// Moves what kernels have printed into the buffer, and sets the buffer's size to the number of bytes moved.
struct ReadPrintfOutput {
  Span buffer;
};

}  // namespace verbatim::protocol::cuda

namespace verbatim::cuda {
namespace {

constexpr std::uint32_t kDefaultWorkQueueCount = 8;  // The default of CUDA_DEVICE_MAX_CONNECTIONS.
constexpr std::uint64_t kMaxReportBytes = 1024;      // A longer text is cut off. The limit is arbitrary.
constexpr int kBytesPerMicrosecondAtOneGbps = 125;

gpu::Gpu& gpu_in_host(Session& session, std::uint32_t index) {
  const auto gpus_per_host = session.host_spec().gpus;
  require(index < gpus_per_host, Status::kInvalidDevice);
  return session.shared.cluster.gpu(session.client.host() * gpus_per_host + index);
}

// The UUIDs are hashed so that they differ from the first byte on, because a program may name a GPU by a
// prefix.
protocol::Uuid uuid_of(const gpu::Gpu& gpu) {
  return std::bit_cast<protocol::Uuid>(std::array{sim::mix(gpu.id() + 1), sim::mix(~gpu.id())});
}

void describe_gpu(Call& call, requests::DescribeGpu& request) {
  gpu::Gpu& gpu = gpu_in_host(call.session, request.index_in_host);
  const gpu::Profile& profile = gpu.profile();
  const machine::HostSpec& host = call.session.host_spec();
  const auto to_int32 = [](auto value) { return static_cast<std::int32_t>(value); };
  const bool has_nvlink = gpu.peer_links() != nullptr;
  // Memory that only a closed file descriptor was keeping alive must count as free.
  call.session.shared.release_closed_exports();
  request.properties = {
      .name = {},
      .uuid = uuid_of(gpu),
      .memory_bytes = profile.memory_bytes,
      .free_memory_bytes = gpu.free_memory_bytes(),
      .compute_capability = to_int32(profile.compute_capability),
      .multiprocessors = to_int32(profile.multiprocessor_count),
      .threads_per_multiprocessor = to_int32(profile.max_threads_per_multiprocessor),
      .threads_per_block = to_int32(profile.max_threads_per_block),
      .shared_bytes_per_block = to_int32(profile.max_shared_bytes_per_block),
      .shared_bytes_per_multiprocessor = to_int32(profile.shared_bytes_per_multiprocessor),
      .reserved_shared_bytes_per_block = to_int32(profile.reserved_shared_bytes_per_block),
      .clock_khz = to_int32((1ms / profile.cycle_time) / 1000 * 1000),  // Rounded down to whole MHz.
      .pci_bus = to_int32(host.bus_of_gpu(request.index_in_host)),
      .gpus_in_host = to_int32(host.gpus),
      .has_peer_access = to_int32(host.peer_access),
      .has_dma_buf = to_int32(host.dma_buf),
      .nvlink_gbps =
          has_nvlink ? to_int32(host.nvlink->rate.bytes_in(1us) / kBytesPerMicrosecondAtOneGbps) : 0};
  std::string_view(profile.name).copy(request.properties.name.data(), request.properties.name.size() - 1);
}

void initialize(Call& call, requests::Initialize& request) {
  Session& session = call.session;
  const Span& heap = request.heap;
  // A process initializes only once, and its range of addresses must be neither empty nor wrap around.
  require(!session.memory && heap.address + heap.size > heap.address);
  std::vector<std::string> uuids;
  std::vector<std::uint32_t> indexes;
  for (std::uint32_t index = 0; index < session.host_spec().gpus; ++index) {
    uuids.emplace_back(protocol::uuid_text("GPU-", uuid_of(gpu_in_host(session, index))).data());
    indexes.push_back(index);
  }
  if (request.visible_devices.address != 0)
    indexes = visible_gpus(session.read_text(request.visible_devices), uuids);
  require(!indexes.empty(), Status::kNoDevice);
  for (const std::uint32_t index : indexes) session.devices.push_back({&gpu_in_host(session, index)});
  session.work_queue_count = kDefaultWorkQueueCount;
  if (request.max_connections >= 1 && request.max_connections <= gpu::WorkQueueSet().size())
    session.work_queue_count = static_cast<std::uint32_t>(request.max_connections);
  session.memory.emplace(session.client.space(), gpu::VirtualMemory::Range{heap.address, heap.size});
  request.device_count = static_cast<std::uint32_t>(indexes.size());
  std::ranges::copy(indexes, request.indexes_in_host.begin());
}

std::string read_report_text(const Call& call, const Span& text) {
  return call.session.read_text({text.address, std::min(text.size, kMaxReportBytes)});
}

void report_unimplemented(Call& call, requests::ReportUnimplemented& request) {
  call.session.client.report(Problem::kUnsupported,
                             fmt::format("{} is not implemented. Avoid it in the code under test; "
                                         "docs/cuda-calls.md lists the calls that are implemented.",
                                         read_report_text(call, request.feature_name)));
  throw CallError{Status::kNotSupported};
}

void report_bad_build(Call& call, requests::ReportBadBuild& request) {
  call.session.client.report(Problem::kBadInput, read_report_text(call, request.message));
  throw CallError{Status::kNotSupported};
}

void read_printf_output(Call& call, requests::ReadPrintfOutput& request) {
  std::string& output = call.session.printf_output;
  Span& buffer = request.buffer;
  buffer.size = std::min(buffer.size, output.size());
  require(
      call.session.client.space().write(buffer.address, std::as_bytes(std::span(output).first(buffer.size))));
  output.erase(0, buffer.size);
}

// An entry of CUDA_VISIBLE_DEVICES is an index or the prefix of exactly one UUID. Returns the GPU's index in
// its host. For any other entry, the result is at least the number of GPUs.
std::uint32_t parse_visible_device(const std::string& entry, const std::vector<std::string>& uuids) {
  const auto matches = [&](const std::string& uuid) { return uuid.starts_with(entry); };
  if (entry.starts_with("GPU-") && std::ranges::count_if(uuids, matches) == 1)
    return static_cast<std::uint32_t>(std::ranges::find_if(uuids, matches) - uuids.begin());
  auto index = static_cast<std::uint32_t>(uuids.size());
  std::from_chars(entry.data(), entry.data() + entry.size(), index);
  return index;
}

}  // namespace

std::vector<std::uint32_t> visible_gpus(const std::string& list, const std::vector<std::string>& uuids) {
  std::vector<std::uint32_t> indexes;
  std::istringstream stream(list);
  for (std::string entry; std::getline(stream >> std::ws, entry, ',');) {
    const std::uint32_t index = parse_visible_device(entry, uuids);
    if (index >= uuids.size() || std::ranges::count(indexes, index) > 0) break;
    indexes.push_back(index);
  }
  return indexes;
}

std::vector<Handler> device_handlers() {
  return {
      make_handler(describe_gpu, kAllowedBeforeInit),
      make_handler(initialize, kAllowedBeforeInit),
      make_handler(report_unimplemented, kAllowedBeforeInit),
      make_handler(report_bad_build, kAllowedBeforeInit),
      make_handler(read_printf_output),
  };
}

}  // namespace verbatim::cuda
