#include "emu/preload/cuda/common.hpp"

#include <strings.h>

#include <cstdio>
#include <cstring>
#include <utility>

namespace verbatim::preload {

namespace {

int answer(int status, int* result, int value) {
  if (result == nullptr) return protocol::kInvalidValue;
  if (status == protocol::kSuccess) *result = value;
  return status;
}

}  // namespace

int attribute_of(const protocol::GpuProperties& gpu, int attribute) {
  const std::initializer_list<std::pair<int, int>> known{
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, gpu.threads_per_block},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X, 1024},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y, 1024},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z, 64},
      {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, INT32_MAX},
      {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, 65535},
      {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, 65535},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, kDefaultSharedLimit},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, gpu.shared_per_block},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, gpu.shared_per_multiprocessor},
      {CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY, 65536},
      {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK, 65536},
      {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR, 65536},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR, 32},
      {CU_DEVICE_ATTRIBUTE_WARP_SIZE, 32},
      {CU_DEVICE_ATTRIBUTE_CLOCK_RATE, gpu.clock_khz},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, gpu.multiprocessors},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, gpu.threads_per_multiprocessor},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, gpu.compute_capability / 10},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, gpu.compute_capability % 10},
      {CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, gpu.pci_bus},
      {CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY, 1},
      {CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS, 1},
      {CU_DEVICE_ATTRIBUTE_STREAM_PRIORITIES_SUPPORTED, 1},
      {CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, 1},
      {CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED, 1},
      {CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, 1},
      {CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED, 1},
      {CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING, CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER},
      {CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED, gpu.dma_buf},
      {CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH, 1},
  };
  for (const auto& [name, value] : known) {
    if (name == attribute) return value;
  }
  return 0;  // a feature that this GPU does not have
}

int device_attribute(int* value, int attribute, int device) {
  if (attribute < 1 || attribute >= CU_DEVICE_ATTRIBUTE_MAX) return protocol::kInvalidValue;
  const Properties gpu = properties(device);
  return answer(gpu.status, value, attribute_of(gpu, attribute));
}

int count_devices(int* count) {
  const Properties gpu = properties(0);
  if (count != nullptr) *count = 0;
  return answer(gpu.status, count, gpu.devices);
}

int current_device(int* device) {
  const Reply reply = cuda_call(Call::kGetContext);
  return answer(reply.status, device, device_of(reply.values[0]));
}

int can_access_peer(int* can, int device, int peer) {
  const Properties gpu = properties(device);
  return answer(gpu.status != protocol::kSuccess ? gpu.status : check_device(peer), can,
                device != peer ? gpu.peer_access : 0);
}

int stream_priority(CUstream stream, int* priority) {
  const Reply reply = cuda_call(Call::kDescribeStream, stream);
  return answer(reply.status, priority, static_cast<int>(reply.values[1]));
}

CUuuid uuid_of(const protocol::GpuProperties& gpu) {
  CUuuid uuid{"verbatim-gpu"};
  std::memcpy(uuid.bytes + sizeof uuid - sizeof gpu.serial, &gpu.serial, sizeof gpu.serial);
  return uuid;
}

int write_pci_bus_id(char* text, int size, int device) {
  if (text == nullptr || size <= 0) return protocol::kInvalidValue;
  const Properties gpu = properties(device);
  std::snprintf(text, static_cast<std::size_t>(size), "0000:%02X:00.0", static_cast<unsigned>(gpu.pci_bus));
  return gpu.status;
}

// CUDA accepts domain:bus:device.function, and the same without its domain or without its function.
int find_pci_bus_id(int* device, const char* text) {
  if (text == nullptr) return protocol::kInvalidValue;
  while (std::strncmp(text, "00000", 5) == 0) ++text;  // nvidia-smi pads the domain
  for (int ordinal = 0;; ++ordinal) {
    std::array<char, 16> own{};
    const int status = write_pci_bus_id(own.data(), static_cast<int>(own.size()), ordinal);
    if (status != protocol::kSuccess || strcasecmp(text, own.data()) == 0 ||
        strcasecmp(text, own.data() + 5) == 0 ||
        (std::strlen(text) == 10 && strncasecmp(text, own.data(), 10) == 0)) {
      return answer(status, device, ordinal);
    }
  }
}

const StatusText& text_of(int status) {
  static constexpr std::array<StatusText, 30> kTexts{{
      {0, "cudaSuccess", "CUDA_SUCCESS", "no error"},
      {1, "cudaErrorInvalidValue", "CUDA_ERROR_INVALID_VALUE", "invalid argument"},
      {2, "cudaErrorMemoryAllocation", "CUDA_ERROR_OUT_OF_MEMORY", "out of memory"},
      {3, "cudaErrorInitializationError", "CUDA_ERROR_NOT_INITIALIZED", "initialization error"},
      {9, "cudaErrorInvalidConfiguration", "CUDA_ERROR_INVALID_VALUE", "invalid configuration argument"},
      {13, "cudaErrorInvalidSymbol", "CUDA_ERROR_NOT_FOUND", "invalid device symbol"},
      {52, "cudaErrorMissingConfiguration", "CUDA_ERROR_INVALID_VALUE", "the launch has no configuration"},
      {98, "cudaErrorInvalidDeviceFunction", "CUDA_ERROR_NOT_FOUND", "invalid device function"},
      {100, "cudaErrorNoDevice", "CUDA_ERROR_NO_DEVICE", "no CUDA-capable device is detected"},
      {101, "cudaErrorInvalidDevice", "CUDA_ERROR_INVALID_DEVICE", "invalid device ordinal"},
      {201, "cudaErrorDeviceUninitialized", "CUDA_ERROR_INVALID_CONTEXT", "invalid device context"},
      {209, "cudaErrorNoKernelImageForDevice", "CUDA_ERROR_NO_BINARY_FOR_GPU",
       "no usable PTX was found for the kernel"},
      {217, "cudaErrorPeerAccessUnsupported", "CUDA_ERROR_PEER_ACCESS_UNSUPPORTED",
       "the two devices have no peer access"},
      {400, "cudaErrorInvalidResourceHandle", "CUDA_ERROR_INVALID_HANDLE", "invalid resource handle"},
      {600, "cudaErrorNotReady", "CUDA_ERROR_NOT_READY", "device not ready"},
      {700, "cudaErrorIllegalAddress", "CUDA_ERROR_ILLEGAL_ADDRESS",
       "an illegal memory access was encountered"},
      {704, "cudaErrorPeerAccessAlreadyEnabled", "CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED",
       "peer access is already enabled"},
      {705, "cudaErrorPeerAccessNotEnabled", "CUDA_ERROR_PEER_ACCESS_NOT_ENABLED",
       "peer access has not been enabled"},
      {710, "cudaErrorAssert", "CUDA_ERROR_ASSERT", "device-side assert triggered"},
      {712, "cudaErrorHostMemoryAlreadyRegistered", "CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED",
       "the memory is already registered"},
      {713, "cudaErrorHostMemoryNotRegistered", "CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED",
       "the memory is not registered"},
      {715, "cudaErrorIllegalInstruction", "CUDA_ERROR_ILLEGAL_INSTRUCTION",
       "an illegal instruction was encountered"},
      {716, "cudaErrorMisalignedAddress", "CUDA_ERROR_MISALIGNED_ADDRESS", "misaligned address"},
      {719, "cudaErrorLaunchFailure", "CUDA_ERROR_LAUNCH_FAILED", "unspecified launch failure"},
      {720, "cudaErrorCooperativeLaunchTooLarge", "CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE",
       "too many blocks in cooperative launch"},
      {800, "cudaErrorNotPermitted", "CUDA_ERROR_NOT_PERMITTED", "operation not permitted"},
      {801, "cudaErrorNotSupported", "CUDA_ERROR_NOT_SUPPORTED", "operation not supported"},
      {914, "cudaErrorInvalidResourceType", "CUDA_ERROR_INVALID_RESOURCE_TYPE", "invalid resource type"},
      {915, "cudaErrorInvalidResourceConfiguration", "CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION",
       "invalid resource configuration"},
      {999, "cudaErrorUnknown", "CUDA_ERROR_UNKNOWN", "unknown error"},
  }};
  for (const StatusText& text : kTexts) {
    if (text.status == status) return text;
  }
  return kTexts.back();
}

}  // namespace verbatim::preload
