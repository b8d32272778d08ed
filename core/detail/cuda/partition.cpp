#include "core/partition.hpp"

#include "core/error.hpp"

#ifdef GDAKI_WITH_CUDA
#include <cuda.h>
#endif

#if defined(GDAKI_WITH_CUDA) && CUDA_VERSION >= 12050

#include <algorithm>
#include <string>
#include <vector>

#include "core/detail/cuda/cuda_libraries.hpp"
#include "core/detail/cuda/gpu.hpp"

namespace gdaki {
namespace {

void check(CUresult result) {
  const char* text = "unknown error";
  if (result == CUDA_SUCCESS) return;
  GDAKI_DRIVER(cuGetErrorString)(result, &text);
  throw Error(std::string("cannot reserve multiprocessors: ") + (text != nullptr ? text : "unknown error"));
}

std::shared_ptr<CUstream_st> stream_on(CUdevice device, const CUdevResource& multiprocessors, int priority) {
  std::vector resources{multiprocessors};
#if CUDA_VERSION >= 13010
  // A work queue of its own too, if the driver is new enough.
  CUdevResource queues{};
  if (GDAKI_DRIVER(cuDeviceGetDevResource)(device, &queues, CU_DEV_RESOURCE_TYPE_WORKQUEUE_CONFIG) ==
      CUDA_SUCCESS) {
    queues.wqConfig = {device, 1, CU_WORKQUEUE_SCOPE_GREEN_CTX_BALANCED};
    resources.push_back(queues);
  }
#endif
  CUdevResourceDesc descriptor = nullptr;
  CUgreenCtx context = nullptr;
  CUstream stream = nullptr;
  check(GDAKI_DRIVER(cuDevResourceGenerateDesc)(&descriptor, resources.data(),
                                                static_cast<unsigned>(resources.size())));
  check(GDAKI_DRIVER(cuGreenCtxCreate)(&context, descriptor, device, CU_GREEN_CTX_DEFAULT_STREAM));
  const std::shared_ptr<CUgreenCtx_st> owner(context, GDAKI_DRIVER(cuGreenCtxDestroy));
  check(GDAKI_DRIVER(cuGreenCtxStreamCreate)(&stream, context, CU_STREAM_NON_BLOCKING, priority));
  return {stream, [owner, destroy = GDAKI_DRIVER(cuStreamDestroy)](CUstream old) { destroy(old); }};
}

}  // namespace

Partition::Partition(std::uint32_t multiprocessors) {
  CUdevice device = 0;
  CUdevResource all{};
  CUdevResource part{};
  CUdevResource rest{};
  unsigned parts = 1;
  check(GDAKI_DRIVER(cuDeviceGet)(&device, detail::gpu::current().ordinal));
  check(GDAKI_DRIVER(cuDeviceGetDevResource)(device, &all, CU_DEV_RESOURCE_TYPE_SM));
  if (multiprocessors < all.sm.smCount)
    check(GDAKI_DRIVER(cuDevSmResourceSplitByCount)(&part, &parts, &all, &rest, 0,
                                                    std::max(multiprocessors, 1U)));
  if (parts == 0 || part.sm.smCount == 0 || rest.sm.smCount == 0) {
    throw Error("cannot reserve " + std::to_string(multiprocessors) + " of " +
                std::to_string(all.sm.smCount) +
                " multiprocessors and leave some for computing. Ask for fewer");
  }
  constexpr int kMostUrgent = INT32_MIN;  // CUDA clamps it
  communication_ = stream_on(device, part, kMostUrgent);
  compute_ = stream_on(device, rest, 0);
  reserved_ = part.sm.smCount;
}

}  // namespace gdaki

#else

gdaki::Partition::Partition(std::uint32_t /*multiprocessors*/) {
  throw Error("cannot reserve multiprocessors: build gdaki with CUDA 12.5 or later");
}

#endif
