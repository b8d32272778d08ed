// Modules and libraries. Only PTX text is loaded: for a cubin or a fatbinary that is named by its path, the
// PTX is the file beside it.
#include <unistd.h>

#include <cctype>
#include <cstdio>
#include <string>
#include <utility>

#include "emu/preload/cuda/driver/driver.hpp"

using namespace verbatim::preload;
using namespace verbatim::preload::driver;

namespace {

struct JitOptions {
  unsigned count = 0;
  CUjit_option* names = nullptr;
  void** values = nullptr;

  // Null unless the program has given it.
  void** find(CUjit_option name) const {
    for (unsigned at = 0; names != nullptr && values != nullptr && at < count; ++at) {
      if (names[at] == name) return &values[at];
    }
    return nullptr;
  }
  // Empties the log. Its size is 0 if there is none.
  cuda::Span clear_log(CUjit_option buffer, CUjit_option size) const {
    if (find(buffer) == nullptr || find(size) == nullptr || *find(buffer) == nullptr) return {};
    const cuda::Span log{word(*find(buffer)), word(std::exchange(*find(size), nullptr)) & UINT32_MAX};
    if (log.size > 0) *as<char*>(log.address) = '\0';
    return log;
  }
};

CUresult refuse_binary(const std::string& what) {
  const std::string message =
      "the program loads " + what +
      ", and the virtual GPU runs only PTX text. Load the PTX; or load the cubin by its path, "
      "with its PTX beside it as NAME.ptx.";
  ask(cuda::ReportBadBuild{span_of(message.c_str())});
  return CUDA_ERROR_NO_BINARY_FOR_GPU;
}

// PTX begins with a blank, a comment or a directive, and no binary does.
bool is_text(const char* image) {
  return std::isspace(static_cast<unsigned char>(*image)) != 0 || *image == '/' || *image == '.';
}

template <class Library>
CUresult load_text(Library* library, const char* name, const void* image, const JitOptions& options) {
  if (library == nullptr || image == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (!is_text(static_cast<const char*>(image))) return refuse_binary("compiled device code from memory");
  options.clear_log(CU_JIT_INFO_LOG_BUFFER, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES);
  cuda::LoadPtx message{span_of(name), span_of(static_cast<const char*>(image)),
                        flag(std::is_same_v<Library, CUmodule>),
                        options.clear_log(CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)};
  const CUresult status = send(message);
  if (status == CUDA_ERROR_INVALID_PTX)
    offer(options.find(CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES), message.error_log.size);
  return give(library, message.library, status);
}

template <class Library>
CUresult load_file(Library* library, const char* path, const JitOptions& options) {
  if (path == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (access(path, R_OK) != 0) return CUDA_ERROR_FILE_NOT_FOUND;
  std::string name = path;
  if (name.ends_with(".cubin") || name.ends_with(".fatbin"))
    name.replace(name.rfind('.'), name.size(), ".ptx");
  std::FILE* const file = std::fopen(name.c_str(), "rbe");
  if (file == nullptr) return refuse_binary(path);
  std::string text;
  std::array<char, 1 << 16> block;
  // Of a binary it reads only the first byte.
  for (std::size_t wanted = 1; std::feof(file) == 0 && std::ferror(file) == 0; wanted = block.size()) {
    text.append(block.data(), std::fread(block.data(), 1, wanted, file));
    if (!is_text(text.c_str())) break;
  }
  std::fclose(file);
  return is_text(text.c_str()) ? load_text(library, name.c_str(), text.c_str(), options)
                               : refuse_binary(path);
}

template <class Kernel>
CUresult find_kernel(Kernel* kernel, const void* library, const char* name) {
  if (name == nullptr) return CUDA_ERROR_INVALID_VALUE;
  return fetch(kernel, cuda::FindKernel{word(library), span_of(name)}, &cuda::FindKernel::kernel);
}

CUresult find_variable(CUdeviceptr* address, std::size_t* size, const void* library, const char* name) {
  if (name == nullptr || (address == nullptr && size == nullptr)) return CUDA_ERROR_INVALID_VALUE;
  cuda::FindVariable message{word(library), span_of(name)};
  if (const CUresult status = send(message)) return status;
  offer(address, message.variable.address);
  offer(size, message.variable.size);
  return CUDA_SUCCESS;
}

constexpr const char* kTextName = "PTX from memory";

}  // namespace

extern "C" {

CUresult verbatim_load_binary(CUlibrary* library, const char* description, std::size_t size,
                              std::uint64_t registration) {
  return fetch(library, cuda::LoadBinary{{word(description), size}, registration},
               &cuda::LoadBinary::library);
}

CUresult cuModuleLoad(CUmodule* module, const char* path) { return load_file(module, path, {}); }
CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return load_text(module, kTextName, image, {});
}
CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned count, CUjit_option* options,
                            void** values) {
  return load_text(module, kTextName, image, {count, options, values});
}
CUresult cuModuleUnload(CUmodule module) { return send(cuda::UnloadLibrary{word(module)}); }
CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return find_kernel(function, module, name);
}
CUresult cuModuleGetGlobal_v2(CUdeviceptr* address, std::size_t* size, CUmodule module, const char* name) {
  return find_variable(address, size, module, name);
}
CUresult cuModuleGetLoadingMode(CUmoduleLoadingMode* mode) { return give(mode, CU_MODULE_LAZY_LOADING); }

CUresult cuLibraryLoadData(CUlibrary* library, const void* image, CUjit_option* options, void** values,
                           unsigned count, CUlibraryOption* /*hints*/, void** /*hint_values*/,
                           unsigned /*hint_count*/) {
  return load_text(library, kTextName, image, {count, options, values});
}
CUresult cuLibraryLoadFromFile(CUlibrary* library, const char* path, CUjit_option* options, void** values,
                               unsigned count, CUlibraryOption* /*hints*/, void** /*hint_values*/,
                               unsigned /*hint_count*/) {
  return load_file(library, path, {count, options, values});
}
CUresult cuLibraryUnload(CUlibrary library) { return send(cuda::UnloadLibrary{word(library)}); }
CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char* name) {
  return find_kernel(kernel, library, name);
}
CUresult cuLibraryGetGlobal(CUdeviceptr* address, std::size_t* size, CUlibrary library, const char* name) {
  return find_variable(address, size, library, name);
}
// A library's handle serves as a module's in any context.
CUresult cuLibraryGetModule(CUmodule* module, CUlibrary library) {
  return give(module, library, send(cuda::DescribeContext{}));
}
CUresult cuKernelGetFunction(CUfunction* function, CUkernel kernel) {
  return fetch(function, cuda::BindKernel{word(kernel)}, &cuda::BindKernel::kernel);
}
}
