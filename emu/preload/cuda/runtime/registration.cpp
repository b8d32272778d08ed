// The calls that nvcc generates to register a binary's kernels and variables with the runtime. The fatbinary
// is never read. Its address only identifies the binary and the object file, in whose PTX the simulator looks
// up the registered names. A kernel is registered under the address of its stub, and a device variable under
// that of its shadow. Those are the host function and the host variable that nvcc generates for them.
#include <elf.h>
#include <link.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "emu/preload/cuda/runtime/runtime.hpp"

namespace verbatim::preload::runtime {
namespace {

// The device code of one object file, or of all object files that were linked with -rdc=true.
struct Module {
  const void* fatbinary;
  std::string names{};  // The registered names, each followed by a null byte.
  CUlibrary library = nullptr;
};

struct RegisteredSymbol {
  Module* module = nullptr;
  std::string name;
  bool is_kernel = false;
  CUkernel kernel = nullptr;
};

// The registry is never destroyed, because programs unregister their modules from exit handlers.
struct Registry {
  std::mutex mutex;
  std::multimap<const void*, RegisteredSymbol> symbols;  // By the address of the stub or shadow.
};

Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

std::string to_hex(std::span<const unsigned char> bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (const unsigned byte : bytes) text += {kDigits[byte >> 4], kDigits[byte & 0xf]};
  return text;
}

// Returns the GNU build id of a loaded ELF object, or an empty string if it has none.
std::string build_id_of(const dl_phdr_info& object) {
  for (const Elf64_Phdr& segment : std::span(object.dlpi_phdr, object.dlpi_phnum)) {
    if (segment.p_type != PT_NOTE) continue;
    const auto align = [&](std::size_t size) {
      return (size + segment.p_align - 1) & ~(segment.p_align - 1);
    };
    for (std::size_t offset = 0; offset + sizeof(Elf64_Nhdr) <= segment.p_memsz;) {
      const auto* const bytes =
          std::bit_cast<const unsigned char*>(object.dlpi_addr + segment.p_vaddr + offset);
      const auto* const note = reinterpret_cast<const Elf64_Nhdr*>(bytes);
      const std::size_t content_offset = align(sizeof *note + note->n_namesz);
      if (note->n_type == NT_GNU_BUILD_ID) return to_hex({bytes + content_offset, note->n_descsz});
      offset += content_offset + align(note->n_descsz);
    }
  }
  return {};
}

bool contains_address(const dl_phdr_info& object, std::uintptr_t address) {
  return std::ranges::any_of(std::span(object.dlpi_phdr, object.dlpi_phnum), [&](const Elf64_Phdr& segment) {
    // For an address below the segment, the unsigned difference wraps around and fails the test.
    return segment.p_type == PT_LOAD && address - (object.dlpi_addr + segment.p_vaddr) < segment.p_memsz;
  });
}

// The executable or shared library that contains an address.
struct Binary {
  std::string path{};
  std::string build_id{};
  std::uintptr_t load_offset = 0;  // An address at run time, less the same address at link time.
};

Binary find_binary_containing(const void* address) {
  struct Search {
    std::uintptr_t address;
    Binary found{};
  } search{to_integer(address)};
  const auto visit = [](dl_phdr_info* object, std::size_t /*size*/, void* data) {
    Search& state = *static_cast<Search*>(data);
    if (!contains_address(*object, state.address)) return 0;
    // The main program's name is empty.
    const char* name = *object->dlpi_name != '\0' ? object->dlpi_name : "/proc/self/exe";
    std::array<char, PATH_MAX> path{};
    state.found = {.path = realpath(name, path.data()) != nullptr ? path.data() : name,
                   .build_id = build_id_of(*object),
                   .load_offset = object->dlpi_addr};
    return 1;  // This ends the iteration.
  };
  dl_iterate_phdr(visit, &search);
  return search.found;
}

void add_symbol(void** handle, const void* address, const char* name, bool is_kernel) {
  const std::scoped_lock lock(registry().mutex);
  auto* const module = reinterpret_cast<Module*>(handle);
  module->names.append(name, std::strlen(name) + 1);
  registry().symbols.emplace(address, RegisteredSymbol{module, name, is_kernel});
}

// Several object files may register the stub of one template kernel. The first registration is used, just as
// the linker keeps the first definition.
RegisteredSymbol* find_registered(const void* address, bool is_kernel) {
  const auto found = registry().symbols.lower_bound(address);
  const bool is_registered =
      found != registry().symbols.end() && found->first == address && found->second.is_kernel == is_kernel;
  return is_registered ? &found->second : nullptr;
}

// Loads a module into the driver on first use. The registry is unlocked while the dynamic loader's list of
// binaries is searched, because a constructor that holds the loader's lock may be waiting for the registry.
CUresult ensure_loaded(Module& module, std::unique_lock<std::mutex>& lock) {
  if (module.library != nullptr) return CUDA_SUCCESS;
  lock.unlock();
  const Binary binary = find_binary_containing(module.fatbinary);
  lock.lock();
  if (module.library != nullptr) return CUDA_SUCCESS;
  const std::string description = binary.path + '\0' + binary.build_id + '\0' + module.names;
  const std::uint64_t link_time_address = to_integer(module.fatbinary) - binary.load_offset;
  return verbatim_load_binary(&module.library, description.data(), description.size(), link_time_address);
}

}  // namespace

int find_kernel(const void* stub, CUkernel* kernel) {
  if (const CUresult status = ensure_context()) return status;
  std::unique_lock lock(registry().mutex);
  RegisteredSymbol* const symbol = find_registered(stub, /*is_kernel=*/true);
  if (symbol == nullptr) {
    // The runtime also accepts a CUkernel or a CUfunction in the place of a stub. Reading an attribute checks
    // the handle.
    int threads = 0;
    *kernel = cast_to<CUkernel>(stub);
    const CUresult status =
        cuFuncGetAttribute(&threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, cast_to<CUfunction>(stub));
    return status == CUDA_ERROR_INVALID_HANDLE ? int{cudaErrorInvalidDeviceFunction} : int{status};
  }
  CUresult status = ensure_loaded(*symbol->module, lock);
  if (status == CUDA_SUCCESS && symbol->kernel == nullptr)
    status = cuLibraryGetKernel(&symbol->kernel, symbol->module->library, symbol->name.c_str());
  return driver::set_result(kernel, symbol->kernel, status);
}

int find_variable(const void* shadow, CUdeviceptr* address, std::size_t* size) {
  if (const CUresult status = ensure_context()) return status;
  std::unique_lock lock(registry().mutex);
  const RegisteredSymbol* const symbol = find_registered(shadow, /*is_kernel=*/false);
  if (symbol == nullptr) return cudaErrorInvalidSymbol;
  if (const CUresult status = ensure_loaded(*symbol->module, lock)) return status;
  return cuLibraryGetGlobal(address, size, symbol->module->library, symbol->name.c_str());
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

// nvcc passes further arguments to these two. They are ignored, because the PTX has the same information.
void __cudaRegisterFunction(void** handle, const char* stub, char* /*device*/, const char* name) {
  add_symbol(handle, stub, name, /*is_kernel=*/true);
}
void __cudaRegisterVar(void** handle, char* shadow, char* /*device*/, const char* name) {
  add_symbol(handle, shadow, name, /*is_kernel=*/false);
}

// __managed__ variables are not implemented. That is reported only when the host uses one, at which point
// nvcc's code calls __cudaInitModule.
void __cudaRegisterManagedVar() {}
char __cudaInitModule(void** /*handle*/) {
  driver::report_unimplemented("A __managed__ variable");
  return 0;
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

cudaError_t cudaGetSymbolAddress(void** address, const void* symbol) {
  return record_error(find_variable(symbol, cast_to<CUdeviceptr*>(address), nullptr));
}
cudaError_t cudaGetSymbolSize(std::size_t* size, const void* symbol) {
  return record_error(find_variable(symbol, nullptr, size));
}
}
