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

void throw_on_partition_error(CUresult result) {
  if (result == CUDA_SUCCESS) return;
  const char* text = nullptr;
  GDAKI_DRIVER(cuGetErrorString)(result, &text);
  throw Error(std::string("cannot reserve multiprocessors: ") + (text != nullptr ? text : "unknown error"));
}

// Creates a green context on `multiprocessors`, and returns a stream that keeps the context alive.
std::shared_ptr<CUstream_st> create_green_stream(CUdevice device, const CUdevResource& multiprocessors,
                                                 int priority) {
  std::vector resources{multiprocessors};
#if CUDA_VERSION >= 13010
  // If the driver is new enough, also give the context a hardware work queue of its own.
  CUdevResource work_queues{};
  if (GDAKI_DRIVER(cuDeviceGetDevResource)(device, &work_queues, CU_DEV_RESOURCE_TYPE_WORKQUEUE_CONFIG) ==
      CUDA_SUCCESS) {
    work_queues.wqConfig = {
        .device = device, .wqConcurrencyLimit = 1, .sharingScope = CU_WORKQUEUE_SCOPE_GREEN_CTX_BALANCED};
    resources.push_back(work_queues);
  }
#endif
  CUdevResourceDesc descriptor = nullptr;
  CUgreenCtx context = nullptr;
  CUstream stream = nullptr;
  throw_on_partition_error(GDAKI_DRIVER(cuDevResourceGenerateDesc)(&descriptor, resources.data(),
                                                                   static_cast<unsigned>(resources.size())));
  throw_on_partition_error(
      GDAKI_DRIVER(cuGreenCtxCreate)(&context, descriptor, device, CU_GREEN_CTX_DEFAULT_STREAM));
  const std::shared_ptr<CUgreenCtx_st> context_owner(context, GDAKI_DRIVER(cuGreenCtxDestroy));
  throw_on_partition_error(
      GDAKI_DRIVER(cuGreenCtxStreamCreate)(&stream, context, CU_STREAM_NON_BLOCKING, priority));
  return {stream,
          [context_owner, destroy = GDAKI_DRIVER(cuStreamDestroy)](CUstream owned) { destroy(owned); }};
}

}  // namespace

Partition::Partition(std::uint32_t multiprocessors) {
  CUdevice device = 0;
  CUdevResource all_sms{};
  CUdevResource communication_sms{};
  CUdevResource compute_sms{};
  unsigned group_count = 1;
  throw_on_partition_error(GDAKI_DRIVER(cuDeviceGet)(&device, detail::gpu::current_device().ordinal));
  throw_on_partition_error(GDAKI_DRIVER(cuDeviceGetDevResource)(device, &all_sms, CU_DEV_RESOURCE_TYPE_SM));
  // A request for all multiprocessors skips the split. Both parts then stay empty, and the next test throws.
  if (multiprocessors < all_sms.sm.smCount)
    throw_on_partition_error(GDAKI_DRIVER(cuDevSmResourceSplitByCount)(&communication_sms, &group_count,
                                                                       &all_sms, &compute_sms, /*useFlags=*/0,
                                                                       std::max(multiprocessors, 1U)));
  if (group_count == 0 || communication_sms.sm.smCount == 0 || compute_sms.sm.smCount == 0) {
    throw Error("cannot reserve " + std::to_string(multiprocessors) + " of " +
                std::to_string(all_sms.sm.smCount) +
                " multiprocessors and leave some for computing. Ask for fewer");
  }
  constexpr int kHighestPriority = INT32_MIN;  // CUDA clamps a priority to the device's range.
  constexpr int kDefaultPriority = 0;
  communication_ = create_green_stream(device, communication_sms, kHighestPriority);
  compute_ = create_green_stream(device, compute_sms, kDefaultPriority);
  reserved_ = communication_sms.sm.smCount;
}

}  // namespace gdaki

#else  // This build has no green contexts.

gdaki::Partition::Partition(std::uint32_t /*multiprocessors*/) {
  throw Error("cannot reserve multiprocessors: build gdaki with CUDA 12.5 or later");
}

#endif
