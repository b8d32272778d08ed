// cuInit, the sending of requests to the simulator, and the look-up of driver functions by name and version.
#include <pthread.h>
#include <sys/mman.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "emu/preload/cuda/driver/driver.hpp"

namespace verbatim::preload::driver {
namespace {

// The heap is the range of addresses from which the simulator allocates GPU memory. A process reserves this
// much for each GPU of its host. The size, 256 GiB, is arbitrary, but well above the memory of an H100.
constexpr std::size_t kHeapBytesPerGpu = std::size_t{1} << 38;

pthread_once_t initialized = PTHREAD_ONCE_INIT;
std::atomic<CUresult> initialization_status = CUDA_ERROR_NOT_INITIALIZED;
// The request that cuInit has sent. Its results list the process's devices.
cuda::Initialize init_request{};
std::array<cuda::GpuProperties, cuda::kMaxDevices> device_properties{};
thread_local bool uses_per_thread_default = false;

// If the process has a limit on its address space, it gets a smaller heap.
cuda::Span reserve_heap(std::size_t gpus) {
  for (std::size_t size = gpus * kHeapBytesPerGpu; size > 0; size /= 2) {
    if (void* heap = reserve_addresses(size)) return {to_integer(heap), size};
  }
  return {};
}

CUresult initialize() {
  cuda::DescribeGpu gpu{.index_in_host = 0};
  if (const int status = send_without_context(gpu); status != 0) return static_cast<CUresult>(status);
  const char* connections = std::getenv("CUDA_DEVICE_MAX_CONNECTIONS");
  init_request = {.heap = reserve_heap(static_cast<std::size_t>(gpu.properties.gpus_in_host)),
                  .visible_devices = span_of(std::getenv("CUDA_VISIBLE_DEVICES")),
                  .max_connections = connections != nullptr ? std::strtoull(connections, nullptr, 10) : 0};
  verbatim_note_hardware_use();
  if (const int status = send_without_context(init_request); status != 0)
    return static_cast<CUresult>(status);
  for (std::uint32_t device = 0; device < init_request.device_count; ++device) {
    gpu.index_in_host = init_request.indexes_in_host.at(device);
    send_without_context(gpu);
    device_properties.at(device) = gpu.properties;
  }
  // As with NVIDIA's driver, a forked child cannot use what its parent has initialized.
  pthread_atfork(nullptr, nullptr, [] { initialization_status = CUDA_ERROR_NOT_INITIALIZED; });
  return CUDA_SUCCESS;
}

// Fetches what kernels have printed, and writes it to the process's standard output.
void print_kernel_output() {
  std::array<char, 4096> chunk;
  cuda::ReadPrintfOutput request{.buffer = {to_integer(chunk.data()), chunk.size()}};
  while (send_without_context(request) == cuda::kSuccess) {
    std::fwrite(chunk.data(), 1, request.buffer.size, stdout);
    if (request.buffer.size < chunk.size()) break;
  }
  std::fflush(stdout);
}

}  // namespace

CUresult check_initialized() {
  return initialization_status == CUDA_SUCCESS ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult check_device(CUdevice device) {
  if (const CUresult status = check_initialized()) return status;
  return device >= 0 && device < device_count() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

int device_count() { return static_cast<int>(init_request.device_count); }
const cuda::GpuProperties& properties_of(CUdevice device) { return device_properties.at(ordinal_of(device)); }
std::uint32_t index_in_host(CUdevice device) { return init_request.indexes_in_host.at(ordinal_of(device)); }

CUresult send_untyped_request(std::uint64_t request_id, void* request, int* descriptor) {
  if (const CUresult status = check_initialized()) return status;
  const Reply reply = call_simulator(
      make_request(Call::kCuda, request_id, request, current_context(), capture_mode()), descriptor);
  if (reply.has_printf_output) print_kernel_output();
  return static_cast<CUresult>(reply.status);
}

}  // namespace verbatim::preload::driver

using namespace verbatim::preload;
using namespace verbatim::preload::driver;

extern "C" {

bool* verbatim_per_thread_default() { return &uses_per_thread_default; }
int verbatim_report_unimplemented(const char* name) { return report_unimplemented(name); }

CUresult cuInit(unsigned flags) {
  if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
  pthread_once(&initialized, [] { initialization_status = initialize(); });
  return initialization_status;
}

CUresult cuDriverGetVersion(int* version) { return set_result(version, CUDA_VERSION); }

// Only NVIDIA's own libraries call this, so the call shows that the program contains NVIDIA's CUDA runtime.
// The tables are private to NVIDIA, and Verbatim does not imitate them.
CUresult cuGetExportTable(const void** /*table*/, const CUuuid* /*id*/) {
  return static_cast<CUresult>(send_without_context(cuda::ReportBadBuild{span_of(
      "the program, or one of its libraries, links the CUDA runtime statically. Build it from clean with "
      "`verbatim build -- COMMAND`, or link it with `-cudart shared`.")}));
}

// Every documented function is found. One that is not implemented reports that when it is called. The newest
// version that is not newer than `version` is returned.
CUresult cuGetProcAddress_v2(const char* name, void** function, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult* result) {
  if (name == nullptr || function == nullptr || flags > CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM)
    return CUDA_ERROR_INVALID_VALUE;
  *function = nullptr;
  CUdriverProcAddressQueryResult outcome = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  for (const DriverSymbol& symbol : driver_symbols()) {
    if (std::string_view(name) != symbol.name) continue;
    const bool use_per_thread =
        flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM && symbol.per_thread_function != nullptr;
    if (symbol.version <= version) *function = use_per_thread ? symbol.per_thread_function : symbol.function;
    outcome = *function != nullptr ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
  }
  set_optional_result(result, outcome);
  return CUDA_SUCCESS;
}

CUresult cuGetProcAddress(const char* name, void** function, int version, cuuint64_t flags) {
  const CUresult status = cuGetProcAddress_v2(name, function, version, flags, nullptr);
  return status == CUDA_SUCCESS && *function == nullptr ? CUDA_ERROR_NOT_FOUND : status;
}

// These do nothing, as in CUDA when no profiler is attached.
CUresult cuProfilerStart() { return CUDA_SUCCESS; }
CUresult cuProfilerStop() { return CUDA_SUCCESS; }
}
