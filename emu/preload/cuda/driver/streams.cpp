// Streams, events, host functions, and the operations on words of memory.
#include <pthread.h>

#include <csignal>

#include "emu/preload/cuda/driver/driver.hpp"

namespace verbatim::preload::driver {
namespace {

void* call_host_functions(void* /*unused*/) {
  for (cuda::NextHostFunction next{}; send(next) == CUDA_SUCCESS;) {
    const cuda::HostFunction& call = next.call;
    if (call.takes_status != 0) {
      as<CUstreamCallback>(call.function)(as<CUstream>(call.stream), static_cast<CUresult>(call.status),
                                          as<void*>(call.data));
    } else {
      as<CUhostFn>(call.function)(as<void*>(call.data));
    }
  }
  return nullptr;
}

// The program's signals are not for it.
CUresult start_thread() {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread{};
  const int error = pthread_create(&thread, nullptr, &call_host_functions, nullptr);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return error == 0 && pthread_detach(thread) == 0 ? CUDA_SUCCESS : CUDA_ERROR_OPERATING_SYSTEM;
}

template <class T, class Field>
CUresult fetch_of_stream(T* result, CUstream stream, Field cuda::DescribeStream::*field) {
  return fetch(result, cuda::DescribeStream{handle_of(stream)}, field);
}

CUresult wait_value(CUstream stream, CUdeviceptr address, std::uint64_t value, std::uint32_t size,
                    unsigned flags) {
  // As the attribute CAN_FLUSH_REMOTE_WRITES says.
  if ((flags & CU_STREAM_WAIT_VALUE_FLUSH) != 0) return CUDA_ERROR_NOT_SUPPORTED;
  return send(cuda::WaitValue{into(stream), address, value, size, flags});
}

CUresult write_value(CUstream stream, CUdeviceptr address, std::uint64_t value, std::uint32_t size,
                     unsigned flags) {
  if (flags > CU_STREAM_WRITE_VALUE_NO_MEMORY_BARRIER) return CUDA_ERROR_INVALID_VALUE;
  return send(cuda::WriteValue{into(stream), address, value, size});
}

CUresult operate(CUstream stream, const CUstreamBatchMemOpParams& each) {
  const auto& wait = each.waitValue;
  const auto& write = each.writeValue;
  switch (each.operation) {
    case CU_STREAM_MEM_OP_WAIT_VALUE_32: return wait_value(stream, wait.address, wait.value, 4, wait.flags);
    case CU_STREAM_MEM_OP_WAIT_VALUE_64: return wait_value(stream, wait.address, wait.value64, 8, wait.flags);
    case CU_STREAM_MEM_OP_WRITE_VALUE_32:
      return write_value(stream, write.address, write.value, 4, write.flags);
    case CU_STREAM_MEM_OP_WRITE_VALUE_64:
      return write_value(stream, write.address, write.value64, 8, write.flags);
    case CU_STREAM_MEM_OP_BARRIER: return CUDA_SUCCESS;  // they keep their order anyway
    case CU_STREAM_MEM_OP_FLUSH_REMOTE_WRITES: return CUDA_ERROR_NOT_SUPPORTED;
    default: return CUDA_ERROR_INVALID_VALUE;
  }
}

}  // namespace

CUresult start_host_function_thread() {
  if (const CUresult status = check_device(0)) return status;
  static const CUresult status = start_thread();
  return status;
}

}  // namespace verbatim::preload::driver

using namespace verbatim::preload;
using namespace verbatim::preload::driver;

extern "C" {

CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned flags, int priority) {
  if (flags > CU_STREAM_NON_BLOCKING) return CUDA_ERROR_INVALID_VALUE;
  return fetch(stream, cuda::CreateStream{0, flag(flags == CU_STREAM_DEFAULT), priority},
               &cuda::CreateStream::stream);
}
CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return cuStreamCreateWithPriority(stream, flags, 0);
}
CUresult cuStreamDestroy_v2(CUstream stream) { return send(cuda::DestroyStream{word(stream)}); }
VERBATIM_SAME_AS(cuStreamDestroy, cuStreamDestroy_v2);

CUresult cuStreamGetPriority(CUstream stream, int* priority) {
  return fetch_of_stream(priority, stream, &cuda::DescribeStream::priority);
}
CUresult cuStreamGetId(CUstream stream, unsigned long long* id) {
  return fetch_of_stream(id, stream, &cuda::DescribeStream::id);
}
CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  return fetch_of_stream(context, stream, &cuda::DescribeStream::context);
}
CUresult cuStreamGetFlags(CUstream stream, unsigned* flags) {
  cuda::Flag blocking = 0;
  const CUresult status = fetch_of_stream(&blocking, stream, &cuda::DescribeStream::blocking);
  return give(flags, blocking != 0 ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING, status);
}
CUresult cuStreamGetDevice(CUstream stream, CUdevice* device) {
  Handle context = 0;
  const CUresult status = fetch_of_stream(&context, stream, &cuda::DescribeStream::context);
  return give(device, cuda::device_of(context), status);
}

CUresult cuStreamSynchronize(CUstream stream) { return send(cuda::AwaitStream{handle_of(stream), 0}); }
CUresult cuStreamQuery(CUstream stream) { return send(cuda::AwaitStream{handle_of(stream), 1}); }
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  return flags > CU_EVENT_WAIT_EXTERNAL ? CUDA_ERROR_INVALID_VALUE
                                        : send(cuda::WaitForEvent{into(stream), word(event), flags});
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* data) {
  if (const CUresult status = start_host_function_thread()) return status;
  return send(cuda::CallHost{into(stream), {as<std::uint64_t>(function), word(data)}});
}
CUresult cuStreamAddCallback(CUstream stream, CUstreamCallback function, void* data, unsigned flags) {
  if (const CUresult status = flags == 0 ? start_host_function_thread() : CUDA_ERROR_INVALID_VALUE)
    return status;
  return send(cuda::CallHost{into(stream), {as<std::uint64_t>(function), word(data), 1, word(stream)}});
}

CUresult cuStreamWaitValue32_v2(CUstream stream, CUdeviceptr address, cuuint32_t value, unsigned flags) {
  return wait_value(stream, address, value, 4, flags);
}
CUresult cuStreamWaitValue64_v2(CUstream stream, CUdeviceptr address, cuuint64_t value, unsigned flags) {
  return wait_value(stream, address, value, 8, flags);
}
CUresult cuStreamWriteValue32_v2(CUstream stream, CUdeviceptr address, cuuint32_t value, unsigned flags) {
  return write_value(stream, address, value, 4, flags);
}
CUresult cuStreamWriteValue64_v2(CUstream stream, CUdeviceptr address, cuuint64_t value, unsigned flags) {
  return write_value(stream, address, value, 8, flags);
}
CUresult cuStreamBatchMemOp_v2(CUstream stream, unsigned count, CUstreamBatchMemOpParams* operations,
                               unsigned flags) {
  constexpr unsigned kMaxOperations = 256;
  CUresult status = operations != nullptr && count <= kMaxOperations && flags == 0 ? CUDA_SUCCESS
                                                                                   : CUDA_ERROR_INVALID_VALUE;
  for (unsigned at = 0; at < count && status == CUDA_SUCCESS; ++at) status = operate(stream, operations[at]);
  return status;
}
VERBATIM_SAME_AS(cuStreamWaitValue32, cuStreamWaitValue32_v2);
VERBATIM_SAME_AS(cuStreamWaitValue64, cuStreamWaitValue64_v2);
VERBATIM_SAME_AS(cuStreamWriteValue32, cuStreamWriteValue32_v2);
VERBATIM_SAME_AS(cuStreamWriteValue64, cuStreamWriteValue64_v2);
VERBATIM_SAME_AS(cuStreamBatchMemOp, cuStreamBatchMemOp_v2);

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  if (flags > (CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING | CU_EVENT_INTERPROCESS))
    return CUDA_ERROR_INVALID_VALUE;
  return fetch(event,
               cuda::CreateEvent{flag((flags & CU_EVENT_DISABLE_TIMING) == 0), flags & CU_EVENT_INTERPROCESS},
               &cuda::CreateEvent::event);
}
CUresult cuEventDestroy_v2(CUevent event) { return send(cuda::DestroyEvent{word(event)}); }
VERBATIM_SAME_AS(cuEventDestroy, cuEventDestroy_v2);
CUresult cuEventRecordWithFlags(CUevent event, CUstream stream, unsigned flags) {
  return flags > CU_EVENT_RECORD_EXTERNAL ? CUDA_ERROR_INVALID_VALUE
                                          : send(cuda::RecordEvent{into(stream), word(event), flags});
}
CUresult cuEventRecord(CUevent event, CUstream stream) { return cuEventRecordWithFlags(event, stream, 0); }
CUresult cuEventSynchronize(CUevent event) { return send(cuda::AwaitEvent{word(event), 0}); }
CUresult cuEventQuery(CUevent event) { return send(cuda::AwaitEvent{word(event), 1}); }
CUresult cuEventElapsedTime_v2(float* milliseconds, CUevent start, CUevent end) {
  cuda::ElapsedTime elapsed{word(start), word(end)};
  const CUresult status = send(elapsed);
  return give(milliseconds, static_cast<double>(elapsed.picoseconds) / 1e9, status);
}
VERBATIM_SAME_AS(cuEventElapsedTime, cuEventElapsedTime_v2);
}
