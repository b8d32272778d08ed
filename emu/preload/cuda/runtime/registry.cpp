// The calls that nvcc generates to register a binary's kernels and variables. The fatbinary is never read.
// Its address tells which binary and object file it belongs to, and the names are looked up in their PTX.
#include <elf.h>
#include <link.h>

#include <climits>
#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "emu/preload/cuda/runtime/runtime.hpp"

namespace verbatim::preload::runtime {
namespace {

// One object file's device code, or that of all which were linked with -rdc=true.
struct Module {
  const void* fatbinary;
  std::string names{};  // each ended by a zero
  CUlibrary library = nullptr;
};

struct Registered {
  Module* module = nullptr;
  std::string name;
  bool is_kernel = false;
  CUkernel kernel = nullptr;
};

// Never destroyed: programs unregister their modules from exit handlers.
struct Registry {
  std::mutex mutex;
  std::multimap<const void*, Registered> symbols;  // by the address of the host's stub or shadow variable
};

Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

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

struct Binary {
  std::uintptr_t address;   // in the process, and then as it was at link time
  std::string description;  // its path and build id, each ended by a zero
};

Binary binary_with(const void* address) {
  Binary binary{word(address), std::string(2, '\0')};
  dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t /*size*/, void* data) {
        auto& [wanted, found] = *static_cast<Binary*>(data);
        for (const ElfW(Phdr) & segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
          if (segment.p_type != PT_LOAD || wanted - object->dlpi_addr - segment.p_vaddr >= segment.p_memsz)
            continue;
          std::array<char, PATH_MAX> path{};
          const char* name = *object->dlpi_name != '\0' ? object->dlpi_name : "/proc/self/exe";
          found = std::string(realpath(name, path.data()) != nullptr ? path.data() : name) + '\0' +
                  build_id(*object) + '\0';
          wanted -= object->dlpi_addr;
          return 1;
        }
        return 0;
      },
      &binary);
  return binary;
}

void add_symbol(void** handle, const void* address, const char* name, bool is_kernel) {
  const std::scoped_lock lock(registry().mutex);
  auto* const module = reinterpret_cast<Module*>(handle);
  module->names.append(name, std::strlen(name) + 1);
  registry().symbols.emplace(address, Registered{module, name, is_kernel});
}

// Several object files may register one template's stub. The first is used, as the linker's is.
Registered* find_registered(const void* address, bool is_kernel) {
  const auto found = registry().symbols.lower_bound(address);
  const bool there =
      found != registry().symbols.end() && found->first == address && found->second.is_kernel == is_kernel;
  return there ? &found->second : nullptr;
}

// The lock is let go meanwhile, since a constructor under the loader's own lock may be waiting for it.
CUresult load(Module& module, std::unique_lock<std::mutex>& lock) {
  if (module.library != nullptr) return CUDA_SUCCESS;
  lock.unlock();
  const Binary binary = binary_with(module.fatbinary);
  lock.lock();
  if (module.library != nullptr) return CUDA_SUCCESS;
  const std::string description = binary.description + module.names;
  return verbatim_load_binary(&module.library, description.data(), description.size(), binary.address);
}

}  // namespace

int find_kernel(const void* stub, CUkernel* kernel) {
  if (const CUresult status = enter()) return status;
  std::unique_lock lock(registry().mutex);
  Registered* const known = find_registered(stub, true);
  if (known == nullptr) {
    // The runtime also takes the driver's handles.
    int threads = 0;
    *kernel = as<CUkernel>(stub);
    const CUresult status =
        cuFuncGetAttribute(&threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, as<CUfunction>(stub));
    return status == CUDA_ERROR_INVALID_HANDLE ? int{cudaErrorInvalidDeviceFunction} : int{status};
  }
  CUresult status = load(*known->module, lock);
  if (status == CUDA_SUCCESS && known->kernel == nullptr)
    status = cuLibraryGetKernel(&known->kernel, known->module->library, known->name.c_str());
  return driver::give(kernel, known->kernel, status);
}

int find_variable(const void* shadow, CUdeviceptr* address, std::size_t* size) {
  if (const CUresult status = enter()) return status;
  std::unique_lock lock(registry().mutex);
  const Registered* const known = find_registered(shadow, false);
  if (known == nullptr) return cudaErrorInvalidSymbol;
  const CUresult status = load(*known->module, lock);
  return status != CUDA_SUCCESS
             ? status
             : cuLibraryGetGlobal(address, size, known->module->library, known->name.c_str());
}

}  // namespace verbatim::preload::runtime

using namespace verbatim::preload;
using namespace verbatim::preload::runtime;

extern "C" {

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): nvcc's names
void** __cudaRegisterFatBinary(void* fatbinary) { return reinterpret_cast<void**>(new Module{fatbinary}); }
void __cudaRegisterFatBinaryEnd(void** /*handle*/) {}

void __cudaUnregisterFatBinary(void** handle) {
  const std::unique_ptr<Module> module(reinterpret_cast<Module*>(handle));
  const std::scoped_lock lock(registry().mutex);
  std::erase_if(registry().symbols, [&](const auto& entry) { return entry.second.module == module.get(); });
  if (module->library != nullptr) cuLibraryUnload(module->library);
}

// Both have further parameters, which say nothing that the PTX does not.
void __cudaRegisterFunction(void** handle, const char* stub, char* /*device*/, const char* name) {
  add_symbol(handle, stub, name, true);
}
void __cudaRegisterVar(void** handle, char* shadow, char* /*device*/, const char* name) {
  add_symbol(handle, shadow, name, false);
}

// The host calls the second before it uses a variable of the first.
void __cudaRegisterManagedVar() {}
char __cudaInitModule(void** /*handle*/) {
  driver::refuse("A __managed__ variable");
  return 0;
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

cudaError_t cudaGetSymbolAddress(void** address, const void* symbol) {
  return finish(find_variable(symbol, as<CUdeviceptr*>(address), nullptr));
}
cudaError_t cudaGetSymbolSize(std::size_t* size, const void* symbol) {
  return finish(find_variable(symbol, nullptr, size));
}
}
