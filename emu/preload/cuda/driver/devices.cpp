// The driver API's device queries, and the names of its errors.
#include <cstdio>
#include <optional>

#include "emu/preload/cuda/driver/device_attributes.hpp"
#include "emu/preload/cuda/driver/driver.hpp"
#include "emu/preload/cuda/errors.hpp"
#include "emu/preload/cuda/pci_address.hpp"

using namespace verbatim::preload;
using namespace verbatim::preload::driver;

namespace {

CUresult copy_text(char* text, int size, const char* from) {
  if (text == nullptr || size <= 0) return CUDA_ERROR_INVALID_VALUE;
  std::snprintf(text, static_cast<std::size_t>(size), "%s", from);
  return CUDA_SUCCESS;
}

CUresult check_devices(CUdevice device, CUdevice peer) {
  if (const CUresult status = check_device(device)) return status;
  return check_device(peer);
}

CUresult set_error_text(const char** result, CUresult error, const char* StatusText::*field) {
  const StatusText& text = status_text(error);
  const StatusText& unknown_error = kStatusTexts.back();
  return set_result(result, text.driver_name != nullptr ? text.*field : unknown_error.*field);
}

}  // namespace

extern "C" {

CUresult cuGetErrorName(CUresult error, const char** name) {
  return set_error_text(name, error, &StatusText::driver_name);
}
CUresult cuGetErrorString(CUresult error, const char** text) {
  return set_error_text(text, error, &StatusText::description);
}

CUresult cuDeviceGetCount(int* count) { return set_result(count, device_count(), check_initialized()); }
CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return set_result(device, ordinal, check_device(ordinal));
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  if (const CUresult status = check_device(device)) return status;
  const std::optional<int> found = device_attribute(properties_of(device), attribute);
  return found ? set_result(value, *found) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceTotalMem_v2(std::size_t* bytes, CUdevice device) {
  if (const CUresult status = check_device(device)) return status;
  return set_result(bytes, properties_of(device).memory_bytes);
}

CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) {
  if (const CUresult status = check_device(device)) return status;
  return set_result(uuid, properties_of(device).uuid);
}
VERBATIM_ALIAS(cuDeviceGetUuid, cuDeviceGetUuid_v2);

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  if (const CUresult status = check_device(device)) return status;
  return copy_text(name, size, properties_of(device).name.data());
}

CUresult cuDeviceGetPCIBusId(char* text, int size, CUdevice device) {
  if (const CUresult status = check_device(device)) return status;
  std::array<char, 32> address{};
  std::snprintf(address.data(), address.size(), "0000:%02X:00.0",
                static_cast<unsigned>(properties_of(device).pci_bus));
  return copy_text(text, size, address.data());
}

CUresult cuDeviceGetByPCIBusId(CUdevice* device, const char* text) {
  if (text == nullptr) return CUDA_ERROR_INVALID_VALUE;
  CUdevice found = 0;
  while (check_device(found) == CUDA_SUCCESS && properties_of(found).pci_bus != parse_pci_bus(text)) ++found;
  return set_result(device, found, check_device(found));
}

CUresult cuDeviceCanAccessPeer(int* can_access, CUdevice device, CUdevice peer) {
  if (const CUresult status = check_devices(device, peer)) return status;
  return set_result(can_access, device != peer ? properties_of(device).has_peer_access : 0);
}

CUresult cuDeviceGetP2PAttribute(int* value, CUdevice_P2PAttribute attribute, CUdevice device,
                                 CUdevice peer) {
  constexpr int kOnlyPartialNativeAtomicSupported = 5;  // Older toolkits lack this name.
  if (const CUresult status = check_devices(device, peer)) return status;
  if (device == peer) return CUDA_ERROR_INVALID_DEVICE;
  const cuda::GpuProperties& gpu = properties_of(device);
  switch (static_cast<int>(attribute)) {
    case CU_DEVICE_P2P_ATTRIBUTE_PERFORMANCE_RANK:
    case kOnlyPartialNativeAtomicSupported: return set_result(value, 0);
    case CU_DEVICE_P2P_ATTRIBUTE_ACCESS_SUPPORTED:
    case CU_DEVICE_P2P_ATTRIBUTE_CUDA_ARRAY_ACCESS_SUPPORTED: return set_result(value, gpu.has_peer_access);
    case CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED:
      return set_result(value, gpu.has_peer_access != 0 && gpu.nvlink_gbps > 0);
    default: return CUDA_ERROR_INVALID_VALUE;
  }
}

// There is nothing to flush, because a NIC's write is visible to the GPU as soon as it has arrived.
CUresult cuFlushGPUDirectRDMAWrites(CUflushGPUDirectRDMAWritesTarget /*target*/,
                                    CUflushGPUDirectRDMAWritesScope /*scope*/) {
  return check_current_context();
}
}
