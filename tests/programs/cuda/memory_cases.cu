// Virtual memory, pools and memory that processes share. What is expected comes from the CUDA manuals.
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
  for (std::size_t at = threadIdx.x; at < count; at += blockDim.x) words[at] = {};
}

namespace {

constexpr std::size_t kGranule = std::size_t{2} << 20;
constexpr std::size_t kGibibyte = std::size_t{1} << 30;

CUmemGenericAllocationHandle create(std::size_t size, CUmemLocationType where = CU_MEM_LOCATION_TYPE_DEVICE) {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = where;
  properties.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
  std::size_t granularity = 0;
  SUCCEEDS(cuMemGetAllocationGranularity(&granularity, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
  CHECK(granularity == kGranule);
  CUmemGenericAllocationHandle handle = 0;
  CHECK(cuMemCreate(&handle, size + 1, &properties, 0) == CUDA_ERROR_INVALID_VALUE);
  SUCCEEDS(cuMemCreate(&handle, size, &properties, 0));
  return handle;
}

void allow(CUdeviceptr address, std::size_t size,
           CUmemAccess_flags flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
           CUmemLocationType who = CU_MEM_LOCATION_TYPE_DEVICE) {
  const CUmemAccessDesc access{{who, 0}, flags};
  SUCCEEDS(cuMemSetAccess(address, size, &access, 1));
}

CUdeviceptr map(CUmemGenericAllocationHandle handle, std::size_t size) {
  CUdeviceptr address = 0;
  SUCCEEDS(cuMemAddressReserve(&address, size, 0, 0, 0));
  SUCCEEDS(cuMemMap(address, size, 0, handle, 0));
  return address;
}

void aliases() {
  SUCCEEDS(cudaFree(nullptr));
  const CUmemGenericAllocationHandle handle = create(kGranule);
  CUdeviceptr base = 0;
  SUCCEEDS(cuMemAddressReserve(&base, 640 * kGibibyte, 0, 0, 0));
  for (const CUdeviceptr place : {base, base + kGranule}) SUCCEEDS(cuMemMap(place, kGranule, 0, handle, 0));
  CHECK(cuMemMap(base, kGranule, 0, handle, 0) != CUDA_SUCCESS);
  allow(base, 2 * kGranule);
  set_word<<<1, 1>>>(pointer_to<int>(base + 8), 7);
  CHECK(word_at(pointer_to<int>(base + kGranule + 8)) == 7);

  // A copy may run from one mapping into the next, which here is the start of the same memory.
  const std::array<int, 2> pair{1, 2};
  SUCCEEDS(cuMemcpyHtoD(base + kGranule - sizeof(int), pair.data(), sizeof pair));
  CHECK(word_at(pointer_to<int>(base)) == 2);

  CUmemGenericAllocationHandle retained = 0;
  SUCCEEDS(cuMemRetainAllocationHandle(&retained, pointer_to<void>(base + 100)));
  CHECK(retained == handle);
  SUCCEEDS(cuMemRelease(retained));
  SUCCEEDS(cuMemRelease(handle));

  // The memory lives until its last mapping goes.
  std::size_t before = 0;
  std::size_t after = 0;
  std::size_t total = 0;
  SUCCEEDS(cuMemUnmap(base, kGranule));
  CHECK(word_at(pointer_to<int>(base + kGranule + 8)) == 7);
  SUCCEEDS(cuMemGetInfo(&before, &total));
  // NVSHMEM unmaps more than is mapped.
  SUCCEEDS(cuMemUnmap(base + kGranule, 8 * kGranule));
  SUCCEEDS(cuMemGetInfo(&after, &total));
  CHECK(after == before + kGranule);
  SUCCEEDS(cuMemAddressFree(base, 640 * kGibibyte));
}

void read_only_mapping() {
  SUCCEEDS(cudaFree(nullptr));
  const CUdeviceptr address = map(create(kGranule), kGranule);
  allow(address, kGranule, CU_MEM_ACCESS_FLAGS_PROT_READ);
  set_word<<<1, 1>>>(pointer_to<int>(address), 7);
  CHECK(cudaDeviceSynchronize() == cudaErrorIllegalAddress);
}

void host_allocation() {
  SUCCEEDS(cudaFree(nullptr));
  const CUdeviceptr address = map(create(kGranule, CU_MEM_LOCATION_TYPE_HOST_NUMA), kGranule);
  allow(address, kGranule);
  allow(address, kGranule, CU_MEM_ACCESS_FLAGS_PROT_READWRITE, CU_MEM_LOCATION_TYPE_HOST_NUMA);
  set_word<<<1, 1>>>(pointer_to<int>(address), 7);
  SUCCEEDS(cudaDeviceSynchronize());
  CHECK(*pointer_to<int>(address) == 7);
}

// Each side gets its end of a socket. Neither has used CUDA before the fork.
void in_two_processes(void (*owner)(int), void (*guest)(int)) {
  std::array<int, 2> ends{};
  CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()) == 0);
  const pid_t child = fork();
  close(ends[child == 0 ? 0 : 1]);
  SUCCEEDS(cudaFree(nullptr));
  if (child == 0) {
    guest(ends[1]);
    std::exit(0);
  }
  owner(ends[0]);
  int status = -1;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

template <class T>
void tell(int socket, const T& value) {
  CHECK(write(socket, &value, sizeof value) == sizeof value);
}

template <class T>
T hear(int socket) {
  T value{};
  CHECK(read(socket, &value, sizeof value) == sizeof value);
  return value;
}

// Sends the descriptor, or with -1 receives one.
int pass_descriptor(int socket, int descriptor) {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof descriptor)> room{};
  msghdr message{nullptr, 0, &data, 1, room.data(), room.size(), 0};
  cmsghdr* const header = CMSG_FIRSTHDR(&message);
  header->cmsg_len = CMSG_LEN(sizeof descriptor);
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(header), &descriptor, sizeof descriptor);
  CHECK((descriptor >= 0 ? sendmsg(socket, &message, 0) : recvmsg(socket, &message, 0)) == 1);
  std::memcpy(&descriptor, CMSG_DATA(header), sizeof descriptor);
  return descriptor;
}

void shared_handle() {
  in_two_processes(
      [](int socket) {
        const CUmemGenericAllocationHandle handle = create(kGranule);
        const CUdeviceptr address = map(handle, kGranule);
        allow(address, kGranule);
        int descriptor = -1;
        SUCCEEDS(
            cuMemExportToShareableHandle(&descriptor, handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0));
        close(pass_descriptor(socket, descriptor));
        hear<bool>(socket);
        CHECK(word_at(pointer_to<int>(address)) == 9);
      },
      [](int socket) {
        CUmemGenericAllocationHandle handle = 0;
        SUCCEEDS(cuMemImportFromShareableHandle(&handle, pointer_to<void>(pass_descriptor(socket, -1)),
                                                CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR));
        const CUdeviceptr address = map(handle, kGranule);
        allow(address, kGranule);
        set_word<<<1, 1>>>(pointer_to<int>(address), 9);
        SUCCEEDS(cudaDeviceSynchronize());
        tell(socket, true);
      });
}

void ipc() {
  in_two_processes(
      [](int socket) {
        const GpuArray<int> word(1);
        cudaIpcMemHandle_t handle{};
        SUCCEEDS(cudaIpcGetMemHandle(&handle, word.get()));
        tell(socket, handle);
        cudaEvent_t written = nullptr;
        SUCCEEDS(cudaIpcOpenEventHandle(&written, hear<cudaIpcEventHandle_t>(socket)));
        SUCCEEDS(cudaStreamWaitEvent(nullptr, written));
        CHECK(word.read()[0] == 9);
        tell(socket, true);
      },
      [](int socket) {
        const auto handle = hear<cudaIpcMemHandle_t>(socket);
        // NVSHMEM closes the first word as if it were a descriptor.
        int first = 0;
        std::memcpy(&first, &handle, sizeof first);
        CHECK(fcntl(first, F_GETFD) == -1);
        void* word = nullptr;
        SUCCEEDS(cudaIpcOpenMemHandle(&word, handle, cudaIpcMemLazyEnablePeerAccess));
        cudaEvent_t written = nullptr;
        cudaIpcEventHandle_t event{};
        SUCCEEDS(cudaEventCreateWithFlags(&written, cudaEventInterprocess | cudaEventDisableTiming));
        SUCCEEDS(cudaIpcGetEventHandle(&event, written));
        set_word<<<1, 1>>>(static_cast<int*>(word), 9);
        SUCCEEDS(cudaEventRecord(written));
        tell(socket, event);
        hear<bool>(socket);
        SUCCEEDS(cudaIpcCloseMemHandle(word));
      });
}

void pools() {
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  cudaMemPool_t pool = nullptr;
  SUCCEEDS(cudaMemPoolCreate(&pool, &properties));
  const auto used = [&] {
    std::uint64_t bytes = 1;
    SUCCEEDS(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &bytes));
    return bytes;
  };
  cudaStream_t stream = new_stream();
  int* word = nullptr;
  const GpuArray<int> copy(1);
  SUCCEEDS(cudaMallocFromPoolAsync(reinterpret_cast<void**>(&word), 4096, pool, stream));
  CHECK(used() == 4096);
  // The memory goes in the stream's order, and so after its last use.
  set_word<<<1, 1, 0, stream>>>(word, 5);
  SUCCEEDS(cudaMemcpyAsync(copy.get(), word, sizeof(int), cudaMemcpyDeviceToDevice, stream));
  SUCCEEDS(cudaFreeAsync(word, stream));
  SUCCEEDS(cudaStreamSynchronize(stream));
  CHECK(copy.read()[0] == 5 && used() == 0);
  SUCCEEDS(cudaMemPoolDestroy(pool));
}

void pointers_and_copies() {
  std::vector<int> values(12);
  std::iota(values.begin(), values.end(), 0);
  const GpuArray<int> from(values);
  const GpuArray<int> to(4);
  SUCCEEDS(cudaMemcpy2DAsync(to.get(), 8, from.get() + 5, 16, 8, 2, cudaMemcpyDefault));
  CHECK(to.read() == (std::vector{5, 6, 9, 10}));

  CUdeviceptr base = 0;
  std::size_t size = 0;
  SUCCEEDS(cuMemGetAddressRange(&base, &size, address_of(from.get() + 3)));
  CHECK(base == address_of(from.get()) && size == 48);
  CUmemorytype type{};
  SUCCEEDS(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, base));
  CHECK(type == CU_MEMORYTYPE_DEVICE);
  const CUdeviceptr host = address_of(values.data());
  CHECK(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, host) == CUDA_ERROR_INVALID_VALUE);
  SUCCEEDS(cuMemHostRegister(values.data(), 48, CU_MEMHOSTREGISTER_DEVICEMAP));
  SUCCEEDS(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, host));
  CHECK(type == CU_MEMORYTYPE_HOST);
  SUCCEEDS(cuMemHostUnregister(values.data()));
}

void exhaustion() {
  std::vector<void*> blocks;
  for (void* block = nullptr; cudaMalloc(&block, 8 * kGibibyte) == cudaSuccess;) blocks.push_back(block);
  CHECK(cudaGetLastError() == cudaErrorMemoryAllocation && blocks.size() >= 9 && blocks.size() <= 10);
  SUCCEEDS(cudaFree(blocks.back()));
  SUCCEEDS(cudaMalloc(&blocks.back(), 8 * kGibibyte));
}

// As a symmetric heap is used: one part filled by CUDA, one by a kernel, and the rest hardly at all.
void heap() {
  constexpr std::size_t kCleared = std::size_t{64} << 20;
  SUCCEEDS(cudaFree(nullptr));
  const CUdeviceptr base = map(create(2 * kGibibyte), 2 * kGibibyte);
  allow(base, 2 * kGibibyte);
  SUCCEEDS(cuMemsetD8(base + kGibibyte, 0x11, kGibibyte));
  clear<<<1, 256>>>(pointer_to<ulonglong2>(base), kCleared / sizeof(ulonglong2));
  set_word<<<1, 1>>>(pointer_to<int>(base + kGibibyte + 4), 3);
  CHECK(word_at(pointer_to<int>(base + kCleared - 4)) == 0);
  CHECK(word_at(pointer_to<int>(base + kGibibyte + 4)) == 3);
  CHECK(word_at(pointer_to<int>(base + kGibibyte + kGranule + 4)) == 0x11111111);
}

}  // namespace
}  // namespace verbatim::test

int main(int argc, char** argv) {
  using namespace verbatim::test;
  return run_case(argc, argv,
                  {{"aliases", aliases},
                   {"read_only_mapping", read_only_mapping},
                   {"host_allocation", host_allocation},
                   {"shared_handle", shared_handle},
                   {"ipc", ipc},
                   {"pools", pools},
                   {"pointers_and_copies", pointers_and_copies},
                   {"exhaustion", exhaustion},
                   {"heap", heap}});
}
