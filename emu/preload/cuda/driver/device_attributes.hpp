// The values that cuDeviceGetAttribute reports for a virtual GPU.
#pragma once

#include <optional>

#include "emu/preload/cuda/requests.hpp"

namespace verbatim::preload::driver {

// `attribute` is a CUdevice_attribute. Returns nothing if there is no such attribute.
std::optional<int> device_attribute(const cuda::GpuProperties& gpu, int attribute);

}  // namespace verbatim::preload::driver
