// Verbatim's replacement for NVML (libnvidia-ml). It answers what communication libraries ask about a host's
// GPUs and their links. The CUDA toolkit need not include nvml.h, so the constants and struct layouts are
// written out here.
#include <algorithm>
#include <atomic>
#include <cstdio>
#include <span>

#include "emu/preload/cuda/pci_address.hpp"
#include "emu/preload/cuda/requests.hpp"

using namespace verbatim::preload;

namespace {

// NOLINTNEXTLINE(performance-enum-size): nvmlReturn_t
enum Result : int {
  kSuccess = 0,
  kUninitialized = 1,
  kInvalidArgument = 2,
  kNotSupported = 3,
  kNotFound = 6,
  kInsufficientSize = 7,
  kDriverNotLoaded = 9,
};

using Device =
    std::uintptr_t;  // nvmlDevice_t: the GPU's index in its host, plus one so that it is never null.
using Gpu = cuda::GpuProperties;

// nvmlPciInfo_t
struct PciInfo {
  std::array<char, 16> legacy_address;
  unsigned domain;
  unsigned bus;
  unsigned device;
  unsigned device_id;
  unsigned subsystem_id;
  std::array<char, 32> address;
};

// nvmlMemory_t
struct Memory {
  unsigned long long total;
  unsigned long long free;
  unsigned long long used;
};

// nvmlGpuFabricInfo_t
struct FabricInfo {
  std::array<unsigned char, 16> cluster;
  Result status;
  unsigned clique;
  unsigned char state;
};

// nvmlFieldValue_t
struct FieldValue {
  unsigned field;
  unsigned scope;
  long long timestamp;
  long long latency;
  int type;
  Result result;
  unsigned long long value;
};

// The links of an H100. Each NVLink carries an equal share of the GPU's NVLink rate.
constexpr unsigned kNvlinksPerGpu = 18;
constexpr unsigned kNvlinkVersion = 4;
constexpr unsigned kPcieGeneration = 5;
constexpr unsigned kPcieLanes = 16;

constexpr Device kFirstDevice = 1;

std::atomic<int> init_count = 0;

// Checks a device handle, and then returns the result of calling `answer` with the GPU's properties.
template <class Answer>
Result with_gpu(Device device, Answer answer) {
  if (init_count == 0) return kUninitialized;
  const Device index = device - kFirstDevice;
  // This rejects a null handle, whose index has wrapped around, and any that the cast below would truncate.
  if (index > UINT16_MAX) return kInvalidArgument;
  cuda::DescribeGpu gpu{static_cast<std::uint32_t>(index)};
  return send_without_context(gpu) == cuda::kSuccess ? answer(gpu.properties) : kInvalidArgument;
}

// Like with_gpu, but also checks that the GPU has the NVLink with that number.
template <class Answer>
Result with_link(Device device, unsigned link, Answer answer) {
  return with_gpu(device, [&](const Gpu& gpu) {
    if (gpu.nvlink_gbps == 0) return kNotSupported;
    return link < kNvlinksPerGpu ? answer() : kInvalidArgument;
  });
}

template <class T, class Value>
Result set_result(T* result, Value value) {
  if (result == nullptr) return kInvalidArgument;
  *result = static_cast<T>(value);
  return kSuccess;
}

Result copy_text(char* text, unsigned size, const char* from) {
  if (text == nullptr) return kInvalidArgument;
  return static_cast<unsigned>(std::snprintf(text, size, "%s", from)) < size ? kSuccess : kInsufficientSize;
}

template <class Value>
Result set_result_for_device(Device device, unsigned* result, Value value) {
  return with_gpu(device, [&](const Gpu& /*gpu*/) { return set_result(result, value); });
}

auto uuid_text(const Gpu& gpu) { return verbatim::protocol::uuid_text("GPU-", gpu.uuid); }

template <class Predicate>
Result find_device(Device* device, Predicate is_match) {
  Result result = kNotFound;
  for (Device candidate = kFirstDevice; result == kNotFound; ++candidate) {
    result = with_gpu(
        candidate, [&](const Gpu& gpu) { return is_match(gpu) ? set_result(device, candidate) : kNotFound; });
    // An invalid handle means that there are no more GPUs.
    if (result == kInvalidArgument && device != nullptr) return kNotFound;
  }
  return result;
}

void fill_field_value(FieldValue& field, const Gpu& gpu) {
  constexpr int kUnsignedInt = 1;  // NVML_VALUE_TYPE_UNSIGNED_INT
  // Values of NVML_FI_DEV_*. The last three are about the one link that `field.scope` names.
  constexpr unsigned kCommonSpeed = 90;
  constexpr unsigned kLinkCount = 91;
  constexpr unsigned kLinksToSwitches = 147;
  constexpr unsigned kSpeed = 164;
  constexpr unsigned kState = 165;
  constexpr unsigned kVersion = 166;
  constexpr unsigned kMegabytesPerGigabit = 125;
  const unsigned links = gpu.nvlink_gbps > 0 ? kNvlinksPerGpu : 0;
  field = {.field = field.field, .scope = field.scope, .type = kUnsignedInt, .result = kSuccess};
  switch (field.field) {
    case kLinkCount:
    case kLinksToSwitches: field.value = links; return;
    case kCommonSpeed:
    case kSpeed:
      field.value = static_cast<unsigned>(gpu.nvlink_gbps) * kMegabytesPerGigabit / kNvlinksPerGpu;
      break;
    case kState: field.value = 1; break;  // The link is up.
    case kVersion: field.value = kNvlinkVersion; break;
    default: field.result = kNotSupported;
  }
  const bool names_missing_link = field.field != kCommonSpeed && field.scope >= links;
  if (links == 0 || names_missing_link) field.result = kNotSupported;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): NVML's names

extern "C" {

Result nvmlInit_v2() {
  if (send_without_context(cuda::DescribeGpu{}) != 0) return kDriverNotLoaded;
  ++init_count;
  return kSuccess;
}
VERBATIM_ALIAS(nvmlInit, nvmlInit_v2);
Result nvmlInitWithFlags(unsigned /*flags*/) { return nvmlInit_v2(); }

Result nvmlShutdown() {
  for (int count = init_count; count > 0;) {
    if (init_count.compare_exchange_weak(count, count - 1)) return kSuccess;
  }
  return kUninitialized;
}

const char* nvmlErrorString(Result result) {
  switch (result) {
    case kSuccess: return "Success";
    case kUninitialized: return "Uninitialized";
    case kInvalidArgument: return "Invalid Argument";
    case kNotSupported: return "Not Supported";
    case kNotFound: return "Not Found";
    case kInsufficientSize: return "Insufficient Size";
    case kDriverNotLoaded: return "Driver Not Loaded";
  }
  return "Unknown Error";
}

Result nvmlSystemGetCudaDriverVersion_v2(int* version) { return set_result(version, VERBATIM_CUDA_VERSION); }
VERBATIM_ALIAS(nvmlSystemGetCudaDriverVersion, nvmlSystemGetCudaDriverVersion_v2);

Result nvmlDeviceGetCount_v2(unsigned* count) {
  return with_gpu(kFirstDevice, [&](const Gpu& gpu) { return set_result(count, gpu.gpus_in_host); });
}
VERBATIM_ALIAS(nvmlDeviceGetCount, nvmlDeviceGetCount_v2);

Result nvmlDeviceGetHandleByIndex_v2(unsigned index, Device* device) {
  return with_gpu(Device{index} + kFirstDevice,
                  [&](const Gpu& /*gpu*/) { return set_result(device, index + kFirstDevice); });
}
VERBATIM_ALIAS(nvmlDeviceGetHandleByIndex, nvmlDeviceGetHandleByIndex_v2);

Result nvmlDeviceGetHandleByPciBusId_v2(const char* address, Device* device) {
  if (address == nullptr) return kInvalidArgument;
  return find_device(device, [&](const Gpu& gpu) { return gpu.pci_bus == parse_pci_bus(address); });
}
VERBATIM_ALIAS(nvmlDeviceGetHandleByPciBusId, nvmlDeviceGetHandleByPciBusId_v2);

Result nvmlDeviceGetHandleByUUID(const char* uuid, Device* device) {
  if (uuid == nullptr) return kInvalidArgument;
  return find_device(device, [&](const Gpu& gpu) { return std::strcmp(uuid, uuid_text(gpu).data()) == 0; });
}

Result nvmlDeviceGetIndex(Device device, unsigned* index) {
  return set_result_for_device(device, index, device - kFirstDevice);
}
Result nvmlDeviceGetMinorNumber(Device device, unsigned* minor) {
  return set_result_for_device(device, minor, device - kFirstDevice);
}
Result nvmlDeviceGetName(Device device, char* name, unsigned size) {
  return with_gpu(device, [&](const Gpu& gpu) { return copy_text(name, size, gpu.name.data()); });
}
Result nvmlDeviceGetUUID(Device device, char* uuid, unsigned size) {
  return with_gpu(device, [&](const Gpu& gpu) { return copy_text(uuid, size, uuid_text(gpu).data()); });
}
Result nvmlDeviceGetMemoryInfo(Device device, Memory* memory) {
  return with_gpu(device, [&](const Gpu& gpu) {
    return set_result(
        memory, Memory{gpu.memory_bytes, gpu.free_memory_bytes, gpu.memory_bytes - gpu.free_memory_bytes});
  });
}
Result nvmlDeviceGetCudaComputeCapability(Device device, int* major, int* minor) {
  return with_gpu(device, [&](const Gpu& gpu) {
    // kSuccess is 0, so the maximum is a failure if either result is.
    return std::max(set_result(major, gpu.compute_capability / 10),
                    set_result(minor, gpu.compute_capability % 10));
  });
}

Result nvmlDeviceGetPciInfo_v3(Device device, PciInfo* result) {
  return with_gpu(device, [&](const Gpu& gpu) {
    PciInfo pci{.bus = static_cast<std::uint8_t>(gpu.pci_bus),
                .device_id = kPciDeviceId,
                .subsystem_id = kPciSubsystemId};
    std::snprintf(pci.legacy_address.data(), pci.legacy_address.size(), "0000:%02X:00.0", pci.bus);
    std::snprintf(pci.address.data(), pci.address.size(), "00000000:%02X:00.0", pci.bus);
    return set_result(result, pci);
  });
}
// The struct of this version ends before the field `address`.
Result nvmlDeviceGetPciInfo_v2(Device device, void* result) {
  PciInfo pci{};
  const Result status = result != nullptr ? nvmlDeviceGetPciInfo_v3(device, &pci) : kInvalidArgument;
  if (status == kSuccess) std::memcpy(result, &pci, offsetof(PciInfo, address));
  return status;
}
VERBATIM_ALIAS(nvmlDeviceGetPciInfo, nvmlDeviceGetPciInfo_v2);

Result nvmlDeviceGetCurrPcieLinkGeneration(Device device, unsigned* generation) {
  return set_result_for_device(device, generation, kPcieGeneration);
}
Result nvmlDeviceGetMaxPcieLinkGeneration(Device device, unsigned* generation) {
  return set_result_for_device(device, generation, kPcieGeneration);
}
Result nvmlDeviceGetCurrPcieLinkWidth(Device device, unsigned* lanes) {
  return set_result_for_device(device, lanes, kPcieLanes);
}
Result nvmlDeviceGetMaxPcieLinkWidth(Device device, unsigned* lanes) {
  return set_result_for_device(device, lanes, kPcieLanes);
}

Result nvmlDeviceGetP2PStatus(Device device, Device peer, int capability, int* status) {
  constexpr int kOverNvlink = 2;          // NVML_P2P_CAPS_INDEX_NVLINK
  constexpr int kAtomics = 3;             // NVML_P2P_CAPS_INDEX_ATOMICS
  constexpr int kStatusOk = 0;            // NVML_P2P_STATUS_OK
  constexpr int kStatusNotSupported = 5;  // NVML_P2P_STATUS_NOT_SUPPORTED
  return with_gpu(peer, [&](const Gpu& /*other*/) {
    return with_gpu(device, [&](const Gpu& gpu) {
      const bool needs_nvlink = capability == kOverNvlink || capability == kAtomics;
      const bool is_supported = gpu.has_peer_access != 0 && (!needs_nvlink || gpu.nvlink_gbps > 0);
      return set_result(status, device == peer || is_supported ? kStatusOk : kStatusNotSupported);
    });
  });
}

Result nvmlDeviceGetNvLinkState(Device device, unsigned link, int* is_active) {
  return with_link(device, link, [&] { return set_result(is_active, 1); });
}

Result nvmlDeviceGetNvLinkCapability(Device device, unsigned link, int capability, unsigned* has_capability) {
  // Values of nvmlNvLinkCapability_t.
  constexpr int kPeerAccess = 0;
  constexpr int kPeerAtomics = 2;
  constexpr int kValid = 5;
  const bool is_supported = capability == kPeerAccess || capability == kPeerAtomics || capability == kValid;
  return with_link(device, link, [&] { return set_result(has_capability, is_supported); });
}

Result nvmlDeviceGetNvLinkRemoteDeviceType(Device device, unsigned link, int* type) {
  constexpr int kSwitch = 2;  // NVML_NVLINK_DEVICE_TYPE_SWITCH
  return with_link(device, link, [&] { return set_result(type, kSwitch); });
}

// The address is all ones, as for an NVSwitch that is not on the host's PCI bus.
Result nvmlDeviceGetNvLinkRemotePciInfo_v2(Device device, unsigned link, PciInfo* result) {
  return with_link(device, link, [&] {
    return set_result(result, PciInfo{.legacy_address = {"FFFFFFFF:FF:FF"},
                                      .domain = UINT32_MAX,
                                      .bus = 0xff,
                                      .device = 0xff,
                                      .device_id = UINT32_MAX,
                                      .address = {"FFFFFFFF:FF:FF.0"}});
  });
}
VERBATIM_ALIAS(nvmlDeviceGetNvLinkRemotePciInfo, nvmlDeviceGetNvLinkRemotePciInfo_v2);

Result nvmlDeviceGetFieldValues(Device device, int count, FieldValue* fields) {
  return with_gpu(device, [&](const Gpu& gpu) {
    if (count < 0 || fields == nullptr) return kInvalidArgument;
    for (FieldValue& field : std::span(fields, static_cast<std::size_t>(count))) fill_field_value(field, gpu);
    return kSuccess;
  });
}

// A zeroed struct says that the GPU is in no multi-node NVLink fabric.
Result nvmlDeviceGetGpuFabricInfo(Device device, FabricInfo* info) {
  return with_gpu(device, [&](const Gpu& /*gpu*/) { return set_result(info, FabricInfo{}); });
}
Result nvmlDeviceGetGpuFabricInfoV(Device device, unsigned* versioned) {
  return with_gpu(device, [&](const Gpu& /*gpu*/) {
    // A versioned struct starts with a word whose low 24 bits are the struct's size.
    const std::size_t words = versioned != nullptr ? (*versioned & 0xffffff) / sizeof(unsigned) : 0;
    if (words <= sizeof(FabricInfo) / sizeof(unsigned)) return kInvalidArgument;
    std::fill_n(versioned + 1, words - 1, 0);
    return kSuccess;
  });
}
Result nvmlDeviceGetPlatformInfo(Device /*device*/, void* /*result*/) { return kNotSupported; }
// The virtual GPU has no confidential computing.
Result nvmlSystemGetConfComputeState(void* /*result*/) { return kNotSupported; }
Result nvmlSystemGetConfComputeSettings(void* /*result*/) { return kNotSupported; }
}
// NOLINTEND(readability-identifier-naming)
