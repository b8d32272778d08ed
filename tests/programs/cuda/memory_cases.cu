// Test cases for virtual memory management, memory pools, and memory that processes share. The program's
// argument names the case to run; see tests/emu/gpu/cuda_api_test.cpp. The expected results come from the
// CUDA manuals.
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <numeric>

#include "tests/programs/cuda/cuda_checks.cuh"

namespace verbatim::test {

__global__ void set_word(int* word, int value) { *word = value; }

__global__ void clear(ulonglong2* words, std::size_t count) {
  for (std::size_t i = threadIdx.x; i < count; i += blockDim.x) words[i] = {};
}

namespace {

constexpr std::size_t kGranularity = std::size_t{2} << 20;
constexpr std::size_t kGibibyte = std::size_t{1} << 30;

// Freeing null is the usual way to make the runtime create its context.
void create_context() { CHECK_CUDA(cudaFree(nullptr)); }

CUmemGenericAllocationHandle create_allocation(std::size_t size,
                                               CUmemLocationType location = CU_MEM_LOCATION_TYPE_DEVICE) {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = location;
  properties.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
  std::size_t granularity = 0;
  CHECK_CUDA(cuMemGetAllocationGranularity(&granularity, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
  CHECK(granularity == kGranularity);
  CUmemGenericAllocationHandle handle = 0;
  CHECK(cuMemCreate(&handle, size + 1, &properties, 0) == CUDA_ERROR_INVALID_VALUE);
  CHECK_CUDA(cuMemCreate(&handle, size, &properties, 0));
  return handle;
}

void set_access(CUdeviceptr address, std::size_t size,
                CUmemAccess_flags flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
                CUmemLocationType accessor = CU_MEM_LOCATION_TYPE_DEVICE) {
  const CUmemAccessDesc access{{accessor, 0}, flags};
  CHECK_CUDA(cuMemSetAccess(address, size, &access, 1));
}

CUdeviceptr reserve_and_map(CUmemGenericAllocationHandle handle, std::size_t size) {
  CUdeviceptr address = 0;
  CHECK_CUDA(cuMemAddressReserve(&address, size, 0, 0, 0));
  CHECK_CUDA(cuMemMap(address, size, 0, handle, 0));
  return address;
}

// Maps one allocation at two addresses.
void aliased_mappings() {
  create_context();
  const CUmemGenericAllocationHandle handle = create_allocation(kGranularity);
  CUdeviceptr base = 0;
  CHECK_CUDA(cuMemAddressReserve(&base, 640 * kGibibyte, 0, 0, 0));
  for (const CUdeviceptr address : {base, base + kGranularity})
    CHECK_CUDA(cuMemMap(address, kGranularity, 0, handle, 0));
  CHECK(cuMemMap(base, kGranularity, 0, handle, 0) != CUDA_SUCCESS);
  set_access(base, 2 * kGranularity);
  set_word<<<1, 1>>>(pointer_to<int>(base + 8), 7);
  CHECK(read_int(pointer_to<int>(base + kGranularity + 8)) == 7);

  // A copy may continue from one mapping into the next, which here maps the start of the same memory.
  const std::array<int, 2> pair{1, 2};
  CHECK_CUDA(cuMemcpyHtoD(base + kGranularity - sizeof(int), pair.data(), sizeof pair));
  CHECK(read_int(pointer_to<int>(base)) == 2);

  CUmemGenericAllocationHandle retained = 0;
  CHECK_CUDA(cuMemRetainAllocationHandle(&retained, pointer_to<void>(base + 100)));
  CHECK(retained == handle);
  CHECK_CUDA(cuMemRelease(retained));
  CHECK_CUDA(cuMemRelease(handle));

  // The memory is freed only when its last mapping is removed.
  std::size_t before = 0;
  std::size_t after = 0;
  std::size_t total = 0;
  CHECK_CUDA(cuMemUnmap(base, kGranularity));
  CHECK(read_int(pointer_to<int>(base + kGranularity + 8)) == 7);
  CHECK_CUDA(cuMemGetInfo(&before, &total));
  // The range to unmap may be larger than what is mapped. NVSHMEM passes such ranges.
  CHECK_CUDA(cuMemUnmap(base + kGranularity, 8 * kGranularity));
  CHECK_CUDA(cuMemGetInfo(&after, &total));
  CHECK(after == before + kGranularity);
  CHECK_CUDA(cuMemAddressFree(base, 640 * kGibibyte));
}

void read_only_mapping() {
  create_context();
  const CUdeviceptr address = reserve_and_map(create_allocation(kGranularity), kGranularity);
  set_access(address, kGranularity, CU_MEM_ACCESS_FLAGS_PROT_READ);
  set_word<<<1, 1>>>(pointer_to<int>(address), 7);
  CHECK(cudaDeviceSynchronize() == cudaErrorIllegalAddress);
}

void host_allocation() {
  create_context();
  const CUdeviceptr address =
      reserve_and_map(create_allocation(kGranularity, CU_MEM_LOCATION_TYPE_HOST_NUMA), kGranularity);
  set_access(address, kGranularity);
  set_access(address, kGranularity, CU_MEM_ACCESS_FLAGS_PROT_READWRITE, CU_MEM_LOCATION_TYPE_HOST_NUMA);
  set_word<<<1, 1>>>(pointer_to<int>(address), 7);
  CHECK_CUDA(cudaDeviceSynchronize());
  CHECK(*pointer_to<int>(address) == 7);
}

// Runs two functions in two processes, each with its end of a socket. Neither process uses CUDA before the
// fork.
void in_two_processes(void (*exporter)(int), void (*importer)(int)) {
  std::array<int, 2> ends{};
  CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()) == 0);
  const pid_t child = fork();
  close(ends[child == 0 ? 0 : 1]);
  create_context();
  if (child == 0) {
    importer(ends[1]);
    std::exit(0);
  }
  exporter(ends[0]);
  int status = -1;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

template <class T>
void send_value(int socket, const T& value) {
  CHECK(write(socket, &value, sizeof value) == sizeof value);
}

template <class T>
T receive_value(int socket) {
  T value{};
  CHECK(read(socket, &value, sizeof value) == sizeof value);
  return value;
}

// Sends a file descriptor over the socket, or receives one if `descriptor` is -1. Returns the file descriptor
// that was sent or received.
int pass_descriptor(int socket, int descriptor) {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof descriptor)> control{};
  msghdr message{};
  message.msg_iov = &data;
  message.msg_iovlen = 1;
  message.msg_control = control.data();
  message.msg_controllen = control.size();
  cmsghdr* const header = CMSG_FIRSTHDR(&message);
  header->cmsg_len = CMSG_LEN(sizeof descriptor);
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(header), &descriptor, sizeof descriptor);
  CHECK((descriptor >= 0 ? sendmsg(socket, &message, 0) : recvmsg(socket, &message, 0)) == 1);
  std::memcpy(&descriptor, CMSG_DATA(header), sizeof descriptor);
  return descriptor;
}

// One process exports an allocation as a file descriptor, and sees what another process writes to it.
void shared_handle() {
  in_two_processes(
      [](int socket) {
        const CUmemGenericAllocationHandle handle = create_allocation(kGranularity);
        const CUdeviceptr address = reserve_and_map(handle, kGranularity);
        set_access(address, kGranularity);
        int descriptor = -1;
        CHECK_CUDA(
            cuMemExportToShareableHandle(&descriptor, handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0));
        close(pass_descriptor(socket, descriptor));
        receive_value<bool>(socket);
        CHECK(read_int(pointer_to<int>(address)) == 9);
      },
      [](int socket) {
        CUmemGenericAllocationHandle handle = 0;
        CHECK_CUDA(cuMemImportFromShareableHandle(&handle, pointer_to<void>(pass_descriptor(socket, -1)),
                                                  CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR));
        const CUdeviceptr address = reserve_and_map(handle, kGranularity);
        set_access(address, kGranularity);
        set_word<<<1, 1>>>(pointer_to<int>(address), 9);
        CHECK_CUDA(cudaDeviceSynchronize());
        send_value(socket, true);
      });
}

// Two processes share memory and an event through IPC handles.
void ipc() {
  in_two_processes(
      [](int socket) {
        const GpuArray<int> word(1);
        cudaIpcMemHandle_t handle{};
        CHECK_CUDA(cudaIpcGetMemHandle(&handle, word.get()));
        send_value(socket, handle);
        cudaEvent_t written = nullptr;
        CHECK_CUDA(cudaIpcOpenEventHandle(&written, receive_value<cudaIpcEventHandle_t>(socket)));
        CHECK_CUDA(cudaStreamWaitEvent(nullptr, written));
        CHECK(word.read()[0] == 9);
        send_value(socket, true);
      },
      [](int socket) {
        const auto handle = receive_value<cudaIpcMemHandle_t>(socket);
        // NVSHMEM passes a handle's first int to close(), so that int must not be an open file descriptor.
        int first = 0;
        std::memcpy(&first, &handle, sizeof first);
        CHECK(fcntl(first, F_GETFD) == -1);
        void* word = nullptr;
        CHECK_CUDA(cudaIpcOpenMemHandle(&word, handle, cudaIpcMemLazyEnablePeerAccess));
        cudaEvent_t written = nullptr;
        cudaIpcEventHandle_t event{};
        CHECK_CUDA(cudaEventCreateWithFlags(&written, cudaEventInterprocess | cudaEventDisableTiming));
        CHECK_CUDA(cudaIpcGetEventHandle(&event, written));
        set_word<<<1, 1>>>(static_cast<int*>(word), 9);
        CHECK_CUDA(cudaEventRecord(written));
        send_value(socket, event);
        receive_value<bool>(socket);
        CHECK_CUDA(cudaIpcCloseMemHandle(word));
      });
}

void pools() {
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  cudaMemPool_t pool = nullptr;
  CHECK_CUDA(cudaMemPoolCreate(&pool, &properties));
  const auto used = [&] {
    std::uint64_t bytes = 1;
    CHECK_CUDA(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &bytes));
    return bytes;
  };
  cudaStream_t stream = create_non_blocking_stream();
  int* word = nullptr;
  const GpuArray<int> copy(1);
  CHECK_CUDA(cudaMallocFromPoolAsync(reinterpret_cast<void**>(&word), 4096, pool, stream));
  CHECK(used() == 4096);
  // cudaFreeAsync takes effect in stream order, and so after the copy.
  set_word<<<1, 1, 0, stream>>>(word, 5);
  CHECK_CUDA(cudaMemcpyAsync(copy.get(), word, sizeof(int), cudaMemcpyDeviceToDevice, stream));
  CHECK_CUDA(cudaFreeAsync(word, stream));
  CHECK_CUDA(cudaStreamSynchronize(stream));
  CHECK(copy.read()[0] == 5 && used() == 0);
  CHECK_CUDA(cudaMemPoolDestroy(pool));
}

void pointers_and_copies() {
  std::vector<int> values(12);
  std::iota(values.begin(), values.end(), 0);
  const GpuArray<int> from(values);
  const GpuArray<int> to(4);
  // The source is 3 rows of 4 ints. This copies the 2 by 2 block that starts at row 1, column 1.
  CHECK_CUDA(cudaMemcpy2DAsync(to.get(), 8, from.get() + 5, 16, 8, 2, cudaMemcpyDefault));
  CHECK(to.read() == (std::vector{5, 6, 9, 10}));

  CUdeviceptr base = 0;
  std::size_t size = 0;
  CHECK_CUDA(cuMemGetAddressRange(&base, &size, address_of(from.get() + 3)));
  CHECK(base == address_of(from.get()) && size == 48);
  CUmemorytype type{};
  CHECK_CUDA(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, base));
  CHECK(type == CU_MEMORYTYPE_DEVICE);
  const CUdeviceptr host = address_of(values.data());
  CHECK(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, host) == CUDA_ERROR_INVALID_VALUE);
  CHECK_CUDA(cuMemHostRegister(values.data(), 48, CU_MEMHOSTREGISTER_DEVICEMAP));
  CHECK_CUDA(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, host));
  CHECK(type == CU_MEMORYTYPE_HOST);
  CHECK_CUDA(cuMemHostUnregister(values.data()));
}

// The virtual GPU has 80 GB.
void out_of_memory() {
  std::vector<void*> blocks;
  for (void* block = nullptr; cudaMalloc(&block, 8 * kGibibyte) == cudaSuccess;) blocks.push_back(block);
  CHECK(cudaGetLastError() == cudaErrorMemoryAllocation && blocks.size() >= 9 && blocks.size() <= 10);
  CHECK_CUDA(cudaFree(blocks.back()));
  CHECK_CUDA(cudaMalloc(&blocks.back(), 8 * kGibibyte));
}

// Uses a large allocation as NVSHMEM uses its symmetric heap: a memset fills one part, a kernel clears
// another, and the rest is hardly touched.
void sparse_heap() {
  constexpr std::size_t kCleared = std::size_t{64} << 20;
  create_context();
  const CUdeviceptr base = reserve_and_map(create_allocation(2 * kGibibyte), 2 * kGibibyte);
  set_access(base, 2 * kGibibyte);
  CHECK_CUDA(cuMemsetD8(base + kGibibyte, 0x11, kGibibyte));
  clear<<<1, 256>>>(pointer_to<ulonglong2>(base), kCleared / sizeof(ulonglong2));
  set_word<<<1, 1>>>(pointer_to<int>(base + kGibibyte + 4), 3);
  CHECK(read_int(pointer_to<int>(base + kCleared - 4)) == 0);
  CHECK(read_int(pointer_to<int>(base + kGibibyte + 4)) == 3);
  CHECK(read_int(pointer_to<int>(base + kGibibyte + kGranularity + 4)) == 0x11111111);
}

}  // namespace
}  // namespace verbatim::test

int main(int argc, char** argv) {
  using namespace verbatim::test;
  return run_case(argc, argv,
                  {{"aliased_mappings", aliased_mappings},
                   {"read_only_mapping", read_only_mapping},
                   {"host_allocation", host_allocation},
                   {"shared_handle", shared_handle},
                   {"ipc", ipc},
                   {"pools", pools},
                   {"pointers_and_copies", pointers_and_copies},
                   {"out_of_memory", out_of_memory},
                   {"sparse_heap", sparse_heap}});
}
