// The driver API's streams, events, host functions and stream memory operations.
#include <pthread.h>

#include <csignal>

#include "emu/preload/cuda/driver/driver.hpp"

namespace verbatim::preload::driver {
namespace {

// The body of the thread that calls the program's host functions, in the order that the simulator gives.
void* call_host_functions(void* /*unused*/) {
  cuda::GetNextHostFunction request{};
  while (send_request(request) == CUDA_SUCCESS) {
    const cuda::HostFunction& next = request.function;
    void* const user_data = cast_to<void*>(next.user_data);
    if (next.is_stream_callback != 0) {
      const auto callback = cast_to<CUstreamCallback>(next.function);
      callback(cast_to<CUstream>(next.stream), static_cast<CUresult>(next.status), user_data);
    } else {
      cast_to<CUhostFn>(next.function)(user_data);
    }
  }
  return nullptr;
}

// The thread starts with all signals blocked, so that it never receives one that is meant for the program.
CUresult start_thread() {
  sigset_t all_signals;
  sigset_t previous_mask;
  sigfillset(&all_signals);
  pthread_sigmask(SIG_SETMASK, &all_signals, &previous_mask);
  pthread_t thread{};
  const int error = pthread_create(&thread, nullptr, &call_host_functions, nullptr);
  pthread_sigmask(SIG_SETMASK, &previous_mask, nullptr);
  return error == 0 && pthread_detach(thread) == 0 ? CUDA_SUCCESS : CUDA_ERROR_OPERATING_SYSTEM;
}

template <class T, class Field>
CUresult get_stream_property(T* result, CUstream stream, Field cuda::DescribeStream::*field) {
  return send_for_result(result, cuda::DescribeStream{stream_handle(stream)}, field);
}

CUresult wait_value(CUstream stream, CUdeviceptr address, std::uint64_t value, std::uint32_t size,
                    unsigned flags) {
  // CUDA allows this flag only if the device has the attribute CAN_FLUSH_REMOTE_WRITES, which the virtual GPU
  // lacks.
  if ((flags & CU_STREAM_WAIT_VALUE_FLUSH) != 0) return CUDA_ERROR_NOT_SUPPORTED;
  return send_request(cuda::WaitValue{stream_target(stream), address, value, size, flags});
}

CUresult write_value(CUstream stream, CUdeviceptr address, std::uint64_t value, std::uint32_t size,
                     unsigned flags) {
  if (flags > CU_STREAM_WRITE_VALUE_NO_MEMORY_BARRIER) return CUDA_ERROR_INVALID_VALUE;
  return send_request(cuda::WriteValue{stream_target(stream), address, value, size});
}

CUresult submit_batch_operation(CUstream stream, const CUstreamBatchMemOpParams& params) {
  const auto& wait = params.waitValue;
  const auto& write = params.writeValue;
  switch (params.operation) {
    case CU_STREAM_MEM_OP_WAIT_VALUE_32:
      return wait_value(stream, wait.address, wait.value, sizeof wait.value, wait.flags);
    case CU_STREAM_MEM_OP_WAIT_VALUE_64:
      return wait_value(stream, wait.address, wait.value64, sizeof wait.value64, wait.flags);
    case CU_STREAM_MEM_OP_WRITE_VALUE_32:
      return write_value(stream, write.address, write.value, sizeof write.value, write.flags);
    case CU_STREAM_MEM_OP_WRITE_VALUE_64:
      return write_value(stream, write.address, write.value64, sizeof write.value64, write.flags);
    case CU_STREAM_MEM_OP_BARRIER: return CUDA_SUCCESS;  // Operations stay in order anyway.
    case CU_STREAM_MEM_OP_FLUSH_REMOTE_WRITES: return CUDA_ERROR_NOT_SUPPORTED;
    default: return CUDA_ERROR_INVALID_VALUE;
  }
}

}  // namespace

CUresult start_host_function_thread() {
  if (const CUresult status = check_initialized()) return status;
  static const CUresult status = start_thread();
  return status;
}

}  // namespace verbatim::preload::driver

using namespace verbatim::preload;
using namespace verbatim::preload::driver;

extern "C" {

CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned flags, int priority) {
  if (flags > CU_STREAM_NON_BLOCKING) return CUDA_ERROR_INVALID_VALUE;
  return send_for_result(stream,
                         cuda::CreateStream{.context = cuda::kCurrentContext,
                                            .is_blocking = cuda::to_flag(flags == CU_STREAM_DEFAULT),
                                            .priority = priority},
                         &cuda::CreateStream::stream);
}
CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return cuStreamCreateWithPriority(stream, flags, cuda::kLowestPriority);
}
CUresult cuStreamDestroy_v2(CUstream stream) { return send_request(cuda::DestroyStream{to_integer(stream)}); }
VERBATIM_ALIAS(cuStreamDestroy, cuStreamDestroy_v2);

CUresult cuStreamGetPriority(CUstream stream, int* priority) {
  return get_stream_property(priority, stream, &cuda::DescribeStream::priority);
}
CUresult cuStreamGetId(CUstream stream, unsigned long long* id) {
  return get_stream_property(id, stream, &cuda::DescribeStream::id);
}
CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  return get_stream_property(context, stream, &cuda::DescribeStream::context);
}
CUresult cuStreamGetFlags(CUstream stream, unsigned* flags) {
  cuda::Flag is_blocking = 0;
  const CUresult status = get_stream_property(&is_blocking, stream, &cuda::DescribeStream::is_blocking);
  return set_result(flags, is_blocking != 0 ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING, status);
}
CUresult cuStreamGetDevice(CUstream stream, CUdevice* device) {
  Handle context = 0;
  const CUresult status = get_stream_property(&context, stream, &cuda::DescribeStream::context);
  return set_result(device, cuda::device_of(context), status);
}

CUresult cuStreamSynchronize(CUstream stream) {
  return send_request(cuda::SynchronizeStream{stream_handle(stream)});
}
CUresult cuStreamQuery(CUstream stream) {
  return send_request(cuda::SynchronizeStream{.stream = stream_handle(stream), .is_query = 1});
}
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  if (flags > CU_EVENT_WAIT_EXTERNAL) return CUDA_ERROR_INVALID_VALUE;
  return send_request(
      cuda::WaitForEvent{.target = stream_target(stream), .event = to_integer(event), .is_external = flags});
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* data) {
  if (const CUresult status = start_host_function_thread()) return status;
  return send_request(
      cuda::LaunchHostFunction{stream_target(stream), {cast_to<std::uint64_t>(function), to_integer(data)}});
}
CUresult cuStreamAddCallback(CUstream stream, CUstreamCallback function, void* data, unsigned flags) {
  if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
  if (const CUresult status = start_host_function_thread()) return status;
  const cuda::HostFunction callback{.function = cast_to<std::uint64_t>(function),
                                    .user_data = to_integer(data),
                                    .is_stream_callback = 1,
                                    .stream = to_integer(stream)};
  return send_request(cuda::LaunchHostFunction{stream_target(stream), callback});
}

CUresult cuStreamWaitValue32_v2(CUstream stream, CUdeviceptr address, cuuint32_t value, unsigned flags) {
  return wait_value(stream, address, value, sizeof value, flags);
}
CUresult cuStreamWaitValue64_v2(CUstream stream, CUdeviceptr address, cuuint64_t value, unsigned flags) {
  return wait_value(stream, address, value, sizeof value, flags);
}
CUresult cuStreamWriteValue32_v2(CUstream stream, CUdeviceptr address, cuuint32_t value, unsigned flags) {
  return write_value(stream, address, value, sizeof value, flags);
}
CUresult cuStreamWriteValue64_v2(CUstream stream, CUdeviceptr address, cuuint64_t value, unsigned flags) {
  return write_value(stream, address, value, sizeof value, flags);
}
CUresult cuStreamBatchMemOp_v2(CUstream stream, unsigned count, CUstreamBatchMemOpParams* operations,
                               unsigned flags) {
  constexpr unsigned kMaxOperations = 256;  // CUDA documents that the count must be less than this.
  if (operations == nullptr || count > kMaxOperations || flags != 0) return CUDA_ERROR_INVALID_VALUE;
  for (const CUstreamBatchMemOpParams& operation : std::span(operations, count)) {
    if (const CUresult status = submit_batch_operation(stream, operation)) return status;
  }
  return CUDA_SUCCESS;
}
VERBATIM_ALIAS(cuStreamWaitValue32, cuStreamWaitValue32_v2);
VERBATIM_ALIAS(cuStreamWaitValue64, cuStreamWaitValue64_v2);
VERBATIM_ALIAS(cuStreamWriteValue32, cuStreamWriteValue32_v2);
VERBATIM_ALIAS(cuStreamWriteValue64, cuStreamWriteValue64_v2);
VERBATIM_ALIAS(cuStreamBatchMemOp, cuStreamBatchMemOp_v2);

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  if (flags > (CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING | CU_EVENT_INTERPROCESS))
    return CUDA_ERROR_INVALID_VALUE;
  const cuda::CreateEvent request{.has_timing = cuda::to_flag((flags & CU_EVENT_DISABLE_TIMING) == 0),
                                  .is_interprocess = flags & CU_EVENT_INTERPROCESS};
  return send_for_result(event, request, &cuda::CreateEvent::event);
}
CUresult cuEventDestroy_v2(CUevent event) { return send_request(cuda::DestroyEvent{to_integer(event)}); }
VERBATIM_ALIAS(cuEventDestroy, cuEventDestroy_v2);
CUresult cuEventRecordWithFlags(CUevent event, CUstream stream, unsigned flags) {
  if (flags > CU_EVENT_RECORD_EXTERNAL) return CUDA_ERROR_INVALID_VALUE;
  return send_request(
      cuda::RecordEvent{.target = stream_target(stream), .event = to_integer(event), .is_external = flags});
}
CUresult cuEventRecord(CUevent event, CUstream stream) {
  return cuEventRecordWithFlags(event, stream, CU_EVENT_RECORD_DEFAULT);
}
CUresult cuEventSynchronize(CUevent event) { return send_request(cuda::SynchronizeEvent{to_integer(event)}); }
CUresult cuEventQuery(CUevent event) {
  return send_request(cuda::SynchronizeEvent{.event = to_integer(event), .is_query = 1});
}
CUresult cuEventElapsedTime_v2(float* milliseconds, CUevent start, CUevent end) {
  constexpr double kPicosecondsPerMillisecond = 1e9;
  cuda::GetElapsedTime elapsed{to_integer(start), to_integer(end)};
  const CUresult status = send_request(elapsed);
  return set_result(milliseconds, static_cast<double>(elapsed.picoseconds) / kPicosecondsPerMillisecond,
                    status);
}
VERBATIM_ALIAS(cuEventElapsedTime, cuEventElapsedTime_v2);
}
