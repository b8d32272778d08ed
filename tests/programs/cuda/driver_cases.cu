// Test cases for contexts, function look-up, modules, attributes and NVML. The program's argument names the
// case to run; see tests/emu/gpu/cuda_api_test.cpp. The expected results come from the CUDA manuals, and from
// what deviceQuery prints for an H100 SXM.
#include <cuda_fp8.h>
#include <dlfcn.h>

#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <thread>

#include "tests/programs/cuda/cuda_checks.cuh"

namespace verbatim::test {

// NOLINTNEXTLINE(misc-no-recursion): recursion is what this tests
__noinline__ __host__ __device__ int ackermann(int m, int n) {
  if (m == 0) return n + 1;
  return ackermann(m - 1, n == 0 ? 1 : ackermann(m, n - 1));
}

__global__ void recurse(int* results, int m) {
  results[threadIdx.x] = ackermann(m, static_cast<int>(threadIdx.x % 5));
}

__global__ void __launch_bounds__(64) limited_to_64_threads() {}

// Converts two floats to FP8, then to half precision and back, and combines all intermediate results. On the
// host the conversions are the toolkit's own code, and in a kernel they are cvt instructions.
__host__ __device__ unsigned checksum_fp8_round_trip(float value, __nv_fp8_interpretation_t format) {
  const __nv_fp8x2_storage_t pair = __nv_cvt_float2_to_fp8x2({value, -0.3F * value}, __NV_SATFINITE, format);
  const __half2_raw halves = __nv_cvt_fp8x2_to_halfraw2(pair, format);
  const unsigned converted_back = __nv_cvt_halfraw2_to_fp8x2(halves, __NV_SATFINITE, format);
  return ((converted_back << 16) | pair) ^ (halves.x * 3U) ^ halves.y;
}

__global__ void convert(const float* values, unsigned* results, __nv_fp8_interpretation_t format) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  results[i] = checksum_fp8_round_trip(values[i], format);
}

namespace {

void contexts() {
  CUdevice device = -1;
  CUcontext primary = nullptr;
  CUcontext current = nullptr;
  int count = 0;
  CHECK(cuDeviceGetCount(&count) == CUDA_ERROR_NOT_INITIALIZED);
  CHECK_CUDA(cuInit(0));
  CHECK(cuCtxGetDevice(&device) == CUDA_ERROR_INVALID_CONTEXT);
  const auto is_active = [] {
    unsigned flags = 0;
    int active = -1;
    CHECK_CUDA(cuDevicePrimaryCtxGetState(0, &flags, &active));
    return active == 1;
  };
  CHECK(!is_active());
  CHECK_CUDA(cudaSetDevice(0));
  CHECK_CUDA(cuDevicePrimaryCtxRetain(&primary, 0));
  CHECK(is_active() && cuCtxGetCurrent(&current) == CUDA_SUCCESS && current == primary);
  std::thread([] {
    CUcontext other_thread_context = nullptr;
    CHECK(cuCtxGetCurrent(&other_thread_context) == CUDA_SUCCESS && other_thread_context == nullptr);
  }).join();

  // Destroying a context frees its memory.
  CUcontext second = nullptr;
#if CUDA_VERSION >= 13000
  CHECK_CUDA(cuCtxCreate(&second, nullptr, 0, 0));
#else
  CHECK_CUDA(cuCtxCreate(&second, 0, 0));
#endif
  CUdeviceptr memory = 0;
  CHECK_CUDA(cuMemAlloc(&memory, 64));
  CHECK_CUDA(cuPointerGetAttribute(static_cast<void*>(&current), CU_POINTER_ATTRIBUTE_CONTEXT, memory));
  CHECK(current == second);
  CHECK(cuCtxPopCurrent(&current) == CUDA_SUCCESS && current == second);
  CHECK(cuCtxGetCurrent(&current) == CUDA_SUCCESS && current == primary);
  CHECK_CUDA(cuCtxDestroy(second));
  CHECK(cuMemsetD8(memory, 0, 64) == CUDA_ERROR_INVALID_VALUE);
}

void get_proc_address() {
  const auto find = [](const char* name, int version, cuuint64_t flags,
                       CUdriverProcAddressQueryResult expected) {
    void* function = nullptr;
    CUdriverProcAddressQueryResult result{};
    cuGetProcAddress(name, &function, version, flags, &result);
    CHECK(result == expected);
    return function;
  };
  void* const driver = dlopen("libcuda.so", RTLD_NOW);
  CHECK(driver != nullptr);
  constexpr auto kFound = CU_GET_PROC_ADDRESS_SUCCESS;
  // A version is 1000 * major + 10 * minor, so 11030 is CUDA 11.3.
  CHECK(find("cuCtxCreate", 11030, 0, kFound) == dlsym(driver, "cuCtxCreate_v2"));
  CHECK(find("cuCtxCreate", 11040, 0, kFound) == dlsym(driver, "cuCtxCreate_v3"));
  CHECK(find("cuMemcpyAsync", 12000, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, kFound) ==
        dlsym(driver, "cuMemcpyAsync_ptsz"));
  CHECK(find("cuMemCreate", 10010, 0, CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT) == nullptr);
  CHECK(find("cuNoSuchCall", 12000, 0, CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND) == nullptr);
}

constexpr const char* kScalePtx = R"(.version 8.0
.target sm_90
.address_size 64
.visible .global .align 4 .u32 factor = 6;
.visible .entry scale(.param .u64 out, .param .u32 value) {
  .reg .b64 %out; .reg .b32 %a, %b;
  ld.param.u64 %out, [out]; ld.param.u32 %a, [value]; ld.global.u32 %b, [factor];
  mul.lo.u32 %a, %a, %b; st.u32 [%out], %a; ret;
})";

void modules() {
  const GpuArray<int> word(1);
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  CHECK(cuModuleLoadData(&module, ".version 8.0\n.entry {") == CUDA_ERROR_INVALID_PTX);
  CHECK_CUDA(cuModuleLoadData(&module, kScalePtx));
  CHECK(cuModuleGetFunction(&function, module, "absent") == CUDA_ERROR_NOT_FOUND);
  CHECK_CUDA(cuModuleGetFunction(&function, module, "scale"));
  struct {
    int* out;
    int value;
  } packed{word.get(), 7};
  std::size_t size = sizeof packed.out + sizeof packed.value;
  std::array<void*, 5> extra{CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                             CU_LAUNCH_PARAM_END};
  CHECK_CUDA(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, extra.data()));
  CHECK(word.read()[0] == 42);
  CUdeviceptr factor = 0;
  CHECK_CUDA(cuModuleGetGlobal(&factor, &size, module, "factor"));
  CHECK_CUDA(cuMemsetD32(factor, 2, 1));

  // When the same PTX is loaded again as a library, the library gets its own copy of the variables.
  CUlibrary library = nullptr;
  CUkernel kernel = nullptr;
  CHECK_CUDA(cuLibraryLoadData(&library, kScalePtx, nullptr, nullptr, 0, nullptr, nullptr, 0));
  CHECK_CUDA(cuLibraryGetKernel(&kernel, library, "scale"));
  packed.value = 5;
  std::array<void*, 2> arguments{static_cast<void*>(&packed.out), &packed.value};
  for (const auto& [launched, product] :
       {std::pair{reinterpret_cast<CUfunction>(kernel), 30}, {function, 10}}) {
    CHECK_CUDA(cuLaunchKernel(launched, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments.data(), nullptr));
    CHECK(word.read()[0] == product);
  }
}

void attributes() {
  cudaDeviceProp properties{};
  CHECK_CUDA(cudaGetDeviceProperties(&properties, 0));
  CHECK(properties.major == 9 && properties.multiProcessorCount == 132 && properties.l2CacheSize == 50 << 20);
  CHECK(properties.sharedMemPerBlockOptin == 232'448 && properties.regsPerMultiprocessor == 65'536);
  CHECK(properties.memoryBusWidth == 5120 && properties.totalConstMem == 65'536 &&
        properties.asyncEngineCount > 0);
  for (const auto& [attribute, expected] :
       {std::pair{CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 1},
        {CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED, 1},
        {CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR, 32},
        {CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED, 0}}) {
    int value = -1;
    CHECK(cuDeviceGetAttribute(&value, attribute, 0) == CUDA_SUCCESS && value == expected);
  }
  int value = 0;
  CHECK(cuDeviceGetAttribute(&value, CU_DEVICE_ATTRIBUTE_MAX, 0) == CUDA_ERROR_INVALID_VALUE);

  cudaFuncAttributes limits{};
  CHECK_CUDA(cudaFuncGetAttributes(&limits, limited_to_64_threads));
  CHECK(limits.maxThreadsPerBlock == 64);
  limited_to_64_threads<<<1, 65>>>();
  CHECK(cudaGetLastError() != cudaSuccess);
}

// NVML and CUDA must agree on each GPU's PCI address. This case needs a host with two GPUs.
void nvml() {
  void* const library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
  CHECK(library != nullptr);
  const auto call = [&]<class... Arguments>(const char* name, Arguments... arguments) {
    return reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name))(arguments...);
  };
  constexpr int kUninitialized = 1;
  unsigned count = 0;
  CHECK(call("nvmlDeviceGetCount_v2", &count) == kUninitialized);
  CHECK_CUDA(call("nvmlInit_v2"));
  CHECK(call("nvmlDeviceGetCount_v2", &count) == 0 && count == 2);
  std::array<void*, 2> gpus{};
  for (unsigned index = 0; index < count; ++index) {
    std::array<char, 32> address{};
    CHECK_CUDA(cudaDeviceGetPCIBusId(address.data(), address.size(), static_cast<int>(index)));
    CHECK_CUDA(call("nvmlDeviceGetHandleByPciBusId_v2", address.data(), &gpus.at(index)));
    unsigned found = 9;
    CHECK(call("nvmlDeviceGetIndex", gpus.at(index), &found) == 0 && found == index);
  }
  constexpr int kNvlinkCapability = 2;
  int status = -1;
  CHECK(call("nvmlDeviceGetP2PStatus", gpus[0], gpus[1], kNvlinkCapability, &status) == 0 && status == 0);
  // An H100 has 18 NVLinks, numbered from 0.
  unsigned active = 0;
  CHECK(call("nvmlDeviceGetNvLinkState", gpus[0], 17U, &active) == 0 && active == 1);
  CHECK(call("nvmlDeviceGetNvLinkState", gpus[0], 18U, &active) != 0);
}

// The lanes of one warp recurse to different depths. ackermann(2, n) is 2n + 3.
void recursion() {
  const GpuArray<int> results(40);
  recurse<<<1, 40>>>(results.get(), 2);
  const std::vector<int> found = results.read();
  for (int thread = 0; thread < 40; ++thread) CHECK(found[thread] == 2 * (thread % 5) + 3);
  CHECK_CUDA(cudaDeviceSetLimit(cudaLimitStackSize, 64 << 10));
  recurse<<<1, 3>>>(results.get(), 3);
  CHECK(results.read()[2] == ackermann(3, 2));
}

void stack_overflow() {
  const GpuArray<int> results(1);
  recurse<<<1, 1>>>(results.get(), 100'000);
  CHECK(cudaDeviceSynchronize() == cudaErrorIllegalAddress);
}

// The inputs are 32 values from each power of two, which covers the ties, the subnormals and the overflows.
void fp8() {
  std::vector<float> values{0, std::numeric_limits<float>::infinity()};
  for (int step = 0; values.size() < 1280; ++step)
    values.push_back(std::ldexp(1 + step % 32 / 32.0F, step / 32 - 20));
  const GpuArray<float> inputs(values);
  const GpuArray<unsigned> outputs(values.size());
  for (const __nv_fp8_interpretation_t format : {__NV_E4M3, __NV_E5M2}) {
    convert<<<10, 128>>>(inputs.get(), outputs.get(), format);
    const std::vector<unsigned> results = outputs.read();
    for (std::size_t i = 0; i < values.size(); ++i) {
      current_step = std::to_string(values[i]);
      CHECK(results[i] == checksum_fp8_round_trip(values[i], format));
    }
  }
}

// Launches a kernel that does nothing, with two blocks if the variable WIDE is set and otherwise with one.
// The test checks that this changes the run's digest, which is a hash of what the emulated hardware did.
void idle_kernel() {
  limited_to_64_threads<<<std::getenv("WIDE") != nullptr ? 2 : 1, 1>>>();
  CHECK_CUDA(cudaDeviceSynchronize());
}

}  // namespace
}  // namespace verbatim::test

int main(int argc, char** argv) {
  using namespace verbatim::test;
  return run_case(argc, argv,
                  {{"contexts", contexts},
                   {"get_proc_address", get_proc_address},
                   {"modules", modules},
                   {"attributes", attributes},
                   {"nvml", nvml},
                   {"recursion", recursion},
                   {"stack_overflow", stack_overflow},
                   {"fp8", fp8},
                   {"idle_kernel", idle_kernel}});
}
