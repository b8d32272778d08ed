// The stand-in for NVML: what libraries ask of it about a host's GPUs and their links. The toolkit need not
// have nvml.h, so the numbers and layouts are written out here.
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

using Device = std::uintptr_t;  // its index, plus one
using Gpu = cuda::GpuProperties;

struct PciInfo {
  std::array<char, 16> legacy_address;
  unsigned domain;
  unsigned bus;
  unsigned device;
  unsigned device_id;
  unsigned subsystem_id;
  std::array<char, 32> address;
};

struct Memory {
  unsigned long long total;
  unsigned long long free;
  unsigned long long used;
};

struct FabricInfo {
  std::array<unsigned char, 16> cluster;
  Result status;
  unsigned clique;
  unsigned char state;
};

struct FieldValue {
  unsigned field;
  unsigned scope;
  long long timestamp;
  long long latency;
  int type;
  Result result;
  unsigned long long value;
};

// An H100's. Each carries an equal part of the host's rate.
constexpr unsigned kNvlinks = 18;

std::atomic<int> users = 0;

template <class Use>
Result with_gpu(Device device, Use use) {
  if (users == 0) return kUninitialized;
  cuda::DescribeGpu gpu{static_cast<std::uint32_t>(device - 1)};
  return device - 1 <= UINT16_MAX && ask(gpu) == 0 ? use(gpu.properties) : kInvalidArgument;
}

template <class Use>
Result with_link(Device device, unsigned link, Use use) {
  return with_gpu(device, [&](const Gpu& gpu) {
    if (gpu.nvlink_gbps == 0) return kNotSupported;
    return link < kNvlinks ? use() : kInvalidArgument;
  });
}

template <class T, class Value>
Result give(T* result, Value value) {
  if (result == nullptr) return kInvalidArgument;
  *result = static_cast<T>(value);
  return kSuccess;
}

Result give_text(char* text, unsigned size, const char* from) {
  if (text == nullptr) return kInvalidArgument;
  return static_cast<unsigned>(std::snprintf(text, size, "%s", from)) < size ? kSuccess : kInsufficientSize;
}

template <class Value>
Result give_for(Device device, unsigned* result, Value value) {
  return with_gpu(device, [&](const Gpu& /*gpu*/) { return give(result, value); });
}

auto uuid_text(const Gpu& gpu) { return verbatim::protocol::uuid_text("GPU-", gpu.uuid); }

template <class Test>
Result find_device(Device* device, Test test) {
  Result result = kNotFound;
  for (Device each = 1; result == kNotFound; ++each) {
    result = with_gpu(each, [&](const Gpu& gpu) { return test(gpu) ? give(device, each) : kNotFound; });
    if (result == kInvalidArgument && device != nullptr) return kNotFound;
  }
  return result;
}

void fill_in(FieldValue& field, const Gpu& gpu) {
  constexpr int kUnsignedInt = 1;
  constexpr unsigned kCommonSpeed = 90;
  constexpr unsigned kLinkCount = 91;
  constexpr unsigned kLinksToSwitches = 147;
  constexpr unsigned kSpeed = 164;
  constexpr unsigned kState = 165;
  constexpr unsigned kVersion = 166;
  const unsigned links = gpu.nvlink_gbps > 0 ? kNvlinks : 0;
  field = {field.field, field.scope, 0, 0, kUnsignedInt, kSuccess, 0};
  switch (field.field) {
    case kLinkCount:
    case kLinksToSwitches: field.value = links; return;
    case kCommonSpeed:
    case kSpeed: field.value = static_cast<unsigned>(gpu.nvlink_gbps) * 125 / kNvlinks; break;
    case kState: field.value = 1; break;
    case kVersion: field.value = 4; break;
    default: field.result = kNotSupported;
  }
  if (links == 0 || (field.field != kCommonSpeed && field.scope >= links)) field.result = kNotSupported;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): NVML's names
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares that name
#define VERBATIM_ALSO(older, newer) decltype(newer) older __attribute__((alias(#newer)))

extern "C" {

Result nvmlInit_v2() {
  if (ask(cuda::DescribeGpu{}) != 0) return kDriverNotLoaded;
  ++users;
  return kSuccess;
}
VERBATIM_ALSO(nvmlInit, nvmlInit_v2);
Result nvmlInitWithFlags(unsigned /*flags*/) { return nvmlInit_v2(); }

Result nvmlShutdown() {
  for (int before = users; before > 0;) {
    if (users.compare_exchange_weak(before, before - 1)) return kSuccess;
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

Result nvmlSystemGetCudaDriverVersion_v2(int* version) { return give(version, VERBATIM_CUDA_VERSION); }
VERBATIM_ALSO(nvmlSystemGetCudaDriverVersion, nvmlSystemGetCudaDriverVersion_v2);

Result nvmlDeviceGetCount_v2(unsigned* count) {
  return with_gpu(1, [&](const Gpu& gpu) { return give(count, gpu.gpus); });
}
VERBATIM_ALSO(nvmlDeviceGetCount, nvmlDeviceGetCount_v2);

Result nvmlDeviceGetHandleByIndex_v2(unsigned index, Device* device) {
  return with_gpu(Device{index} + 1, [&](const Gpu& /*gpu*/) { return give(device, index + 1); });
}
VERBATIM_ALSO(nvmlDeviceGetHandleByIndex, nvmlDeviceGetHandleByIndex_v2);

Result nvmlDeviceGetHandleByPciBusId_v2(const char* address, Device* device) {
  if (address == nullptr) return kInvalidArgument;
  return find_device(device, [&](const Gpu& gpu) { return gpu.pci_bus == pci_bus_of(address); });
}
VERBATIM_ALSO(nvmlDeviceGetHandleByPciBusId, nvmlDeviceGetHandleByPciBusId_v2);

Result nvmlDeviceGetHandleByUUID(const char* uuid, Device* device) {
  if (uuid == nullptr) return kInvalidArgument;
  return find_device(device, [&](const Gpu& gpu) { return std::strcmp(uuid, uuid_text(gpu).data()) == 0; });
}

Result nvmlDeviceGetIndex(Device device, unsigned* index) { return give_for(device, index, device - 1); }
Result nvmlDeviceGetMinorNumber(Device device, unsigned* minor) {
  return give_for(device, minor, device - 1);
}
Result nvmlDeviceGetName(Device device, char* name, unsigned size) {
  return with_gpu(device, [&](const Gpu& gpu) { return give_text(name, size, gpu.name.data()); });
}
Result nvmlDeviceGetUUID(Device device, char* uuid, unsigned size) {
  return with_gpu(device, [&](const Gpu& gpu) { return give_text(uuid, size, uuid_text(gpu).data()); });
}
Result nvmlDeviceGetMemoryInfo(Device device, Memory* memory) {
  return with_gpu(device, [&](const Gpu& gpu) {
    return give(memory, Memory{gpu.memory, gpu.free_memory, gpu.memory - gpu.free_memory});
  });
}
Result nvmlDeviceGetCudaComputeCapability(Device device, int* major, int* minor) {
  return with_gpu(device, [&](const Gpu& gpu) {
    return std::max(give(major, gpu.compute_capability / 10), give(minor, gpu.compute_capability % 10));
  });
}

Result nvmlDeviceGetPciInfo_v3(Device device, PciInfo* result) {
  return with_gpu(device, [&](const Gpu& gpu) {
    PciInfo pci{{}, 0, static_cast<std::uint8_t>(gpu.pci_bus), 0, 0x2330'10de, 0x16c1'10de, {}};
    std::snprintf(pci.legacy_address.data(), pci.legacy_address.size(), "0000:%02X:00.0", pci.bus);
    std::snprintf(pci.address.data(), pci.address.size(), "00000000:%02X:00.0", pci.bus);
    return give(result, pci);
  });
}
// The older struct ends before the longer address.
Result nvmlDeviceGetPciInfo_v2(Device device, void* result) {
  PciInfo pci{};
  const Result status = result != nullptr ? nvmlDeviceGetPciInfo_v3(device, &pci) : kInvalidArgument;
  if (status == kSuccess) std::memcpy(result, &pci, offsetof(PciInfo, address));
  return status;
}
VERBATIM_ALSO(nvmlDeviceGetPciInfo, nvmlDeviceGetPciInfo_v2);

Result nvmlDeviceGetCurrPcieLinkGeneration(Device device, unsigned* generation) {
  return give_for(device, generation, 5);
}
Result nvmlDeviceGetMaxPcieLinkGeneration(Device device, unsigned* generation) {
  return give_for(device, generation, 5);
}
Result nvmlDeviceGetCurrPcieLinkWidth(Device device, unsigned* lanes) { return give_for(device, lanes, 16); }
Result nvmlDeviceGetMaxPcieLinkWidth(Device device, unsigned* lanes) { return give_for(device, lanes, 16); }

Result nvmlDeviceGetP2PStatus(Device device, Device peer, int capability, int* status) {
  constexpr int kOverNvlink = 2;
  constexpr int kAtomics = 3;
  constexpr int kRefused = 5;
  return with_gpu(peer, [&](const Gpu& /*other*/) {
    return with_gpu(device, [&](const Gpu& gpu) {
      const bool needs_nvlink = capability == kOverNvlink || capability == kAtomics;
      return give(status, device == peer || (gpu.peer_access != 0 && (!needs_nvlink || gpu.nvlink_gbps > 0))
                              ? 0
                              : kRefused);
    });
  });
}

Result nvmlDeviceGetNvLinkState(Device device, unsigned link, int* active) {
  return with_link(device, link, [&] { return give(active, 1); });
}

// Of the capabilities, a link has peer access (0) and peer atomics (2), and is valid (5).
Result nvmlDeviceGetNvLinkCapability(Device device, unsigned link, int capability, unsigned* has) {
  return with_link(device, link,
                   [&] { return give(has, capability == 0 || capability == 2 || capability == 5); });
}

Result nvmlDeviceGetNvLinkRemoteDeviceType(Device device, unsigned link, int* type) {
  constexpr int kSwitch = 2;
  return with_link(device, link, [&] { return give(type, kSwitch); });
}

// All ones, as for an NVSwitch that is not on the host's PCI bus.
Result nvmlDeviceGetNvLinkRemotePciInfo_v2(Device device, unsigned link, PciInfo* result) {
  return with_link(device, link, [&] {
    return give(result,
                PciInfo{{"FFFFFFFF:FF:FF"}, UINT32_MAX, 0xff, 0xff, UINT32_MAX, 0, {"FFFFFFFF:FF:FF.0"}});
  });
}
VERBATIM_ALSO(nvmlDeviceGetNvLinkRemotePciInfo, nvmlDeviceGetNvLinkRemotePciInfo_v2);

Result nvmlDeviceGetFieldValues(Device device, int count, FieldValue* fields) {
  return with_gpu(device, [&](const Gpu& gpu) {
    if (count < 0 || fields == nullptr) return kInvalidArgument;
    for (FieldValue& field : std::span(fields, static_cast<std::size_t>(count))) fill_in(field, gpu);
    return kSuccess;
  });
}

// NVLink ends at the host, and there is no confidential computing.
// Zeros say that NVLink ends at the host. A versioned structure begins with its size, in 24 bits.
Result nvmlDeviceGetGpuFabricInfo(Device device, FabricInfo* info) {
  return with_gpu(device, [&](const Gpu& /*gpu*/) { return give(info, FabricInfo{}); });
}
Result nvmlDeviceGetGpuFabricInfoV(Device device, unsigned* versioned) {
  return with_gpu(device, [&](const Gpu& /*gpu*/) {
    const std::size_t words = versioned != nullptr ? (*versioned & 0xffffff) / sizeof(unsigned) : 0;
    if (words <= sizeof(FabricInfo) / sizeof(unsigned)) return kInvalidArgument;
    std::fill_n(versioned + 1, words - 1, 0);
    return kSuccess;
  });
}
Result nvmlDeviceGetPlatformInfo(Device /*device*/, void* /*result*/) { return kNotSupported; }
Result nvmlSystemGetConfComputeState(void* /*result*/) { return kNotSupported; }
Result nvmlSystemGetConfComputeSettings(void* /*result*/) { return kNotSupported; }
}
// NOLINTEND(readability-identifier-naming)
