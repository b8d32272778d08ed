// The CUDA runtime: the calls that nvcc generates to register and launch kernels. The fatbinary is never
// read. Its address tells which binary it belongs to, and the names registered with it are looked up in PTX
// files.
#include <elf.h>
#include <link.h>
#include <unistd.h>

#include <climits>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "emu/preload/cuda/runtime.hpp"

using namespace verbatim::preload;
using verbatim::protocol::LaunchShape;

namespace {

// One source file's device code.
struct Module {
  const void* fatbinary;
  std::string names;  // each ended by a zero
};

struct Symbol {
  const Module* module = nullptr;
  std::string name;
  bool is_kernel = false;
  int dynamic_shared_limit = -1;  // as set by cudaFuncSetAttribute
};

// Never destroyed: programs unregister their modules from exit handlers.
struct Registry {
  std::mutex mutex;
  std::map<const void*, Symbol> symbols;  // by the address of the host's stub or shadow variable
};

Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

struct Configuration {
  dim3 grid;
  dim3 block;
  std::size_t shared;
  cudaStream_t stream;
};

// A launch's arguments may launch kernels themselves.
constinit thread_local std::array<Configuration, 16> configurations{};
thread_local std::size_t pending_configurations = 0;

std::string build_id(const dl_phdr_info& object) {
  for (const ElfW(Phdr) & segment : std::span(object.dlpi_phdr, object.dlpi_phnum)) {
    const auto padded = [&](std::size_t size) {
      return (size + segment.p_align - 1) & ~(segment.p_align - 1);
    };
    for (std::size_t at = 0; segment.p_type == PT_NOTE && at + sizeof(ElfW(Nhdr)) <= segment.p_memsz;) {
      const auto* const bytes = std::bit_cast<const unsigned char*>(object.dlpi_addr + segment.p_vaddr + at);
      const auto* const note = reinterpret_cast<const ElfW(Nhdr)*>(bytes);
      const std::size_t content = padded(sizeof *note + note->n_namesz);
      at += content + padded(note->n_descsz);
      if (note->n_type != NT_GNU_BUILD_ID) continue;
      std::string text;
      for (const unsigned byte : std::span(bytes + content, note->n_descsz)) {
        text += {"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
      }
      return text;
    }
  }
  return {};
}

// The path and build id of the binary that holds `address`, each ended by a zero.
std::string describe_binary(const void* address) {
  std::pair<std::uintptr_t, std::string> search{std::bit_cast<std::uintptr_t>(address), std::string(2, '\0')};
  dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t /*size*/, void* data) {
        auto& [wanted, found] = *static_cast<decltype(search)*>(data);
        for (const ElfW(Phdr) & segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
          if (segment.p_type != PT_LOAD || wanted - object->dlpi_addr - segment.p_vaddr >= segment.p_memsz)
            continue;
          std::array<char, PATH_MAX> path{};
          const char* name = *object->dlpi_name != '\0' ? object->dlpi_name : "/proc/self/exe";
          found = std::string(realpath(name, path.data()) != nullptr ? path.data() : name) + '\0' +
                  build_id(*object) + '\0';
          return 1;
        }
        return 0;
      },
      &search);
  return search.second;
}

void add_symbol(void** handle, const void* address, const char* name, bool is_kernel) {
  const std::scoped_lock lock(registry().mutex);
  auto* const module = reinterpret_cast<Module*>(handle);
  module->names.append(name, std::strlen(name) + 1);
  registry().symbols[address] = {module, name, is_kernel};
}

// The simulator keeps what it has loaded, so asking again is cheap, and stays right across a device reset.
Reply load(const void* address, bool is_kernel, int* dynamic_shared_limit = nullptr) {
  std::unique_lock lock(registry().mutex);
  const auto found = registry().symbols.find(address);
  if (found == registry().symbols.end() || found->second.is_kernel != is_kernel) {
    return {is_kernel ? cudaErrorInvalidDeviceFunction : cudaErrorInvalidSymbol};
  }
  const Symbol& symbol = found->second;
  if (dynamic_shared_limit != nullptr) *dynamic_shared_limit = symbol.dynamic_shared_limit;
  const std::string list =
      describe_binary(symbol.module->fatbinary) + symbol.name + '\0' + symbol.module->names;
  lock.unlock();
  return cuda_call(is_kernel ? Call::kLoadKernel : Call::kLoadVariable, list.data(), list.size());
}

LaunchShape shape_of(dim3 grid, dim3 block, std::size_t shared) {
  return {{grid.x, grid.y, grid.z}, {block.x, block.y, block.z}, shared, 0, 0, 0};
}

cudaError_t launch(const void* stub, const LaunchShape& shape, void** arguments, cudaStream_t stream) {
  int limit = 0;
  const Reply kernel = load(stub, true, &limit);
  if (kernel.status != cudaSuccess) return finish(kernel.status);
  if (limit < 0 ? shape.dynamic_shared + kernel.values[1] > kDefaultSharedLimit
                : shape.dynamic_shared > static_cast<std::size_t>(limit)) {
    return finish(cudaErrorInvalidValue);
  }
  return forward(Call::kLaunch, stream, kernel.values[0], &shape, arguments);
}

template <class Copy>
cudaError_t with_variable(const void* symbol, std::size_t offset, std::size_t size, Copy copy) {
  const Reply variable = load(symbol, false);
  if (variable.status != cudaSuccess) return finish(variable.status);
  if (offset > variable.values[1] || size > variable.values[1] - offset) return finish(cudaErrorInvalidValue);
  return copy(std::bit_cast<char*>(variable.values[0]) + offset);
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): nvcc's names
extern "C" {

void** __cudaRegisterFatBinary(void* fatbinary) {
  return reinterpret_cast<void**>(new Module{fatbinary, {}});
}
void __cudaRegisterFatBinaryEnd(void** /*handle*/) {}
char __cudaInitModule(void** /*handle*/) { return 1; }

void __cudaUnregisterFatBinary(void** handle) {
  const std::unique_ptr<Module> module(reinterpret_cast<Module*>(handle));
  const std::scoped_lock lock(registry().mutex);
  std::erase_if(registry().symbols, [&](const auto& entry) { return entry.second.module == module.get(); });
}

// Both have further parameters, which say nothing that the PTX does not.
void __cudaRegisterFunction(void** handle, const char* stub, char* /*device*/, const char* name) {
  add_symbol(handle, stub, name, true);
}
void __cudaRegisterVar(void** handle, char* shadow, char* /*device*/, const char* name) {
  add_symbol(handle, shadow, name, false);
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, std::size_t shared, cudaStream_t stream) {
  if (pending_configurations == configurations.size()) return finish(cudaErrorInvalidConfiguration);
  configurations[pending_configurations++] = {grid, block, shared, stream};
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, std::size_t* shared, cudaStream_t* stream) {
  if (pending_configurations == 0) return finish(cudaErrorMissingConfiguration);
  const Configuration& top = configurations[--pending_configurations];
  std::tie(*grid, *block, *shared, *stream) = std::tie(top.grid, top.block, top.shared, top.stream);
  return cudaSuccess;
}

// A kernel's handle is the address of its stub.
cudaError_t __cudaGetKernel(const void** kernel, const void* stub) {
  *kernel = stub;
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                               std::size_t shared, cudaStream_t stream) {
  return cudaLaunchKernel(kernel, grid, block, arguments, shared, stream);
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

cudaError_t cudaLaunchKernel(const void* stub, dim3 grid, dim3 block, void** arguments, std::size_t shared,
                             cudaStream_t stream) {
  return launch(stub, shape_of(grid, block, shared), arguments, stream);
}

cudaError_t cudaLaunchCooperativeKernel(const void* stub, dim3 grid, dim3 block, void** arguments,
                                        std::size_t shared, cudaStream_t stream) {
  LaunchShape shape = shape_of(grid, block, shared);
  shape.cooperative = 1;
  return launch(stub, shape, arguments, stream);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* stub, void** arguments) {
  if (config == nullptr) return finish(cudaErrorInvalidValue);
  LaunchShape shape = shape_of(config->gridDim, config->blockDim, config->dynamicSmemBytes);
  for (const cudaLaunchAttribute& attribute : std::span(config->attrs, config->numAttrs)) {
    if (attribute.id == cudaLaunchAttributeCooperative) {
      shape.cooperative = attribute.val.cooperative != 0 ? 1 : 0;
    } else if (attribute.id == cudaLaunchAttributePriority) {
      shape.has_priority = 1;
      shape.priority = attribute.val.priority;
    } else if (attribute.id != cudaLaunchAttributeIgnore) {
      return finish(
          verbatim_unsupported("cudaLaunchKernelEx with attributes other than cooperation and priority"));
    }
  }
  return launch(stub, shape, arguments, config->stream);
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* stub, int threads,
                                                          std::size_t shared) {
  Reply reply = load(stub, true);
  if (reply.status == cudaSuccess) reply = cuda_call(Call::kOccupancy, reply.values[0], threads, shared);
  return reply.status != cudaSuccess ? finish(reply.status) : give(blocks, static_cast<int>(reply.values[0]));
}
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* stub, int threads,
                                                                   std::size_t shared, unsigned /*flags*/) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, stub, threads, shared);
}

// PTX does not say how many registers a kernel takes, so that count stays 0.
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* result, const void* stub) {
  int limit = 0;
  const Reply kernel = load(stub, true, &limit);
  if (kernel.status != cudaSuccess) return finish(kernel.status);
  const Properties gpu = properties();
  cudaFuncAttributes attributes{};
  attributes.sharedSizeBytes = kernel.values[1];
  attributes.maxDynamicSharedSizeBytes =
      limit >= 0 ? limit : kDefaultSharedLimit - static_cast<int>(kernel.values[1]);
  attributes.maxThreadsPerBlock = gpu.threads_per_block;
  attributes.ptxVersion = attributes.binaryVersion = gpu.compute_capability;
  return give(result, attributes);
}

// The other attributes are hints.
cudaError_t cudaFuncSetAttribute(const void* stub, cudaFuncAttribute attribute, int value) {
  const Reply kernel = load(stub, true);
  if (kernel.status != cudaSuccess || attribute != cudaFuncAttributeMaxDynamicSharedMemorySize)
    return finish(kernel.status);
  if (value < 0 || value > properties().shared_per_block - static_cast<int>(kernel.values[1]))
    return finish(cudaErrorInvalidValue);
  const std::scoped_lock lock(registry().mutex);
  registry().symbols[stub].dynamic_shared_limit = value;
  return cudaSuccess;
}

cudaError_t cudaGetSymbolAddress(void** address, const void* symbol) {
  return with_variable(symbol, 0, 0, [&](char* variable) {
    *address = variable;
    return cudaSuccess;
  });
}

cudaError_t cudaMemcpyToSymbol(const void* symbol, const void* from, std::size_t size, std::size_t offset,
                               cudaMemcpyKind kind) {
  return with_variable(symbol, offset, size,
                       [&](char* variable) { return cudaMemcpy(variable, from, size, kind); });
}

cudaError_t cudaMemcpyFromSymbol(void* to, const void* symbol, std::size_t size, std::size_t offset,
                                 cudaMemcpyKind kind) {
  return with_variable(symbol, offset, size,
                       [&](char* variable) { return cudaMemcpy(to, variable, size, kind); });
}
