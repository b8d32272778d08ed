// The start of the driver, its connection to the simulator, and the look-up of its functions.
#include <pthread.h>
#include <sys/mman.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "emu/preload/cuda/driver/driver.hpp"

namespace verbatim::preload::driver {
namespace {

constexpr std::size_t kHeapPerGpu = std::size_t{1} << 38;

pthread_once_t initialization = PTHREAD_ONCE_INIT;
std::atomic<CUresult> initialization_status = CUDA_ERROR_NOT_INITIALIZED;
cuda::Initialize devices{};
std::array<cuda::GpuProperties, cuda::Initialize{}.indexes.size()> properties{};
thread_local bool per_thread_default = false;

CUresult attach() {
  cuda::DescribeGpu gpu{};
  if (const int status = ask(gpu); status != 0) return static_cast<CUresult>(status);
  void* heap = nullptr;
  std::size_t size = static_cast<std::size_t>(gpu.properties.gpus) * kHeapPerGpu;
  // Under a limit on its address space, a program gets what there is.
  while (size > 0 && (heap = reserve_addresses(size, 1)) == nullptr) size /= 2;
  const char* connections = std::getenv("CUDA_DEVICE_MAX_CONNECTIONS");
  devices = {{word(heap), size},
             span_of(std::getenv("CUDA_VISIBLE_DEVICES")),
             connections != nullptr ? std::strtoull(connections, nullptr, 10) : 0};
  verbatim_note_hardware_use();
  if (const int status = ask(devices); status != 0) return static_cast<CUresult>(status);
  for (std::uint32_t device = 0; device < devices.devices; ++device) {
    gpu.index = devices.indexes.at(device);
    ask(gpu);
    properties.at(device) = gpu.properties;
  }
  // As with NVIDIA's driver, a forked child cannot use what its parent has initialized.
  pthread_atfork(nullptr, nullptr, [] { initialization_status = CUDA_ERROR_NOT_INITIALIZED; });
  return CUDA_SUCCESS;
}

void print_kernels_output() {
  std::array<char, 4096> text;
  for (cuda::TakeOutput chunk{{word(text.data()), text.size()}};
       chunk.buffer.size == text.size() && ask(chunk) == 0;)
    std::fwrite(text.data(), 1, chunk.buffer.size, stdout);
  std::fflush(stdout);
}

}  // namespace

CUresult check_device(CUdevice device) {
  if (initialization_status != CUDA_SUCCESS) return CUDA_ERROR_NOT_INITIALIZED;
  return device >= 0 && device < device_count() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

int device_count() { return static_cast<int>(devices.devices); }
const cuda::GpuProperties& properties_of(CUdevice device) {
  return properties.at(static_cast<std::size_t>(device));
}
std::uint32_t index_in_host(CUdevice device) { return devices.indexes.at(static_cast<std::size_t>(device)); }

CUresult send_bytes(std::uint64_t id, void* message, int* descriptor) {
  if (initialization_status != CUDA_SUCCESS) return CUDA_ERROR_NOT_INITIALIZED;
  const Reply reply = call(request(Call::kCuda, id, message, current_context(), capture_mode()), descriptor);
  if (reply.has_output) print_kernels_output();
  return static_cast<CUresult>(reply.status);
}

}  // namespace verbatim::preload::driver

using namespace verbatim::preload;
using namespace verbatim::preload::driver;

extern "C" {

bool* verbatim_per_thread_default() { return &per_thread_default; }
int verbatim_refuse(const char* name) { return refuse(name); }

CUresult cuInit(unsigned flags) {
  if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
  pthread_once(&initialization, [] { initialization_status = attach(); });
  return initialization_status;
}

CUresult cuDriverGetVersion(int* version) { return give(version, CUDA_VERSION); }

// Only NVIDIA's own libraries call this. Its tables are private, and are not imitated.
CUresult cuGetExportTable(const void** /*table*/, const CUuuid* /*id*/) {
  return static_cast<CUresult>(ask(cuda::ReportBadBuild{span_of(
      "the program, or one of its libraries, links the CUDA runtime statically. Build it from clean with "
      "`verbatim build -- COMMAND`, or link it with `-cudart shared`.")}));
}

// Every documented function is found, if only to refuse when it is called.
CUresult cuGetProcAddress_v2(const char* name, void** function, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult* result) {
  if (name == nullptr || function == nullptr || flags > CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM)
    return CUDA_ERROR_INVALID_VALUE;
  *function = nullptr;
  CUdriverProcAddressQueryResult outcome = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  for (const Symbol& symbol : driver_symbols()) {
    if (std::string_view(name) != symbol.name) continue;
    const bool twin = flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM && symbol.per_thread != nullptr;
    if (symbol.version <= version) *function = twin ? symbol.per_thread : symbol.function;
    outcome = *function != nullptr ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
  }
  offer(result, outcome);
  return CUDA_SUCCESS;
}

CUresult cuGetProcAddress(const char* name, void** function, int version, cuuint64_t flags) {
  const CUresult status = cuGetProcAddress_v2(name, function, version, flags, nullptr);
  return status == CUDA_SUCCESS && *function == nullptr ? CUDA_ERROR_NOT_FOUND : status;
}

// With no profiler attached they do nothing.
CUresult cuProfilerStart() { return CUDA_SUCCESS; }
CUresult cuProfilerStop() { return CUDA_SUCCESS; }
}
