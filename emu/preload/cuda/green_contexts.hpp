// Green contexts, which confine kernels to some multiprocessors and work queues. The runtime's resources have
// the layout of the driver's, so both use these functions. Each returns a status.
#pragma once

#include "emu/preload/cuda/common.hpp"

#if CUDA_VERSION >= 12050

namespace verbatim::preload::green {

int resource_of_context(std::uint64_t context, CUdevResource* resource, int type);
int resource_of_device(int device, CUdevResource* resource, int type);
int resource_of_stream(CUstream stream, CUdevResource* resource, int type);

int split_by_count(CUdevResource* result, unsigned* groups, const CUdevResource* input,
                   CUdevResource* remainder, unsigned flags, unsigned least);
#if CUDA_VERSION >= 13010
int split(CUdevResource* result, unsigned groups, const CUdevResource* input, CUdevResource* remainder,
          unsigned flags, CU_DEV_SM_RESOURCE_GROUP_PARAMS* parameters);
#endif

int generate_descriptor(CUdevResourceDesc* descriptor, const CUdevResource* resources, unsigned count);
int create_context(CUgreenCtx* context, CUdevResourceDesc descriptor, int device);

}  // namespace verbatim::preload::green

#endif
