// The driver API's modules and libraries. Only PTX text can be loaded. If the program loads a cubin or a
// fatbinary by its path, the PTX file beside that file is loaded instead.
#include <unistd.h>

#include <cctype>
#include <cstdio>
#include <string>

#include "emu/preload/cuda/driver/driver.hpp"

using namespace verbatim::preload;
using namespace verbatim::preload::driver;

namespace {

// The options of a load call, which come as two parallel arrays.
struct JitOptions {
  unsigned count = 0;
  CUjit_option* names = nullptr;
  void** values = nullptr;

  // Returns the place of an option's value, or null if the program has not given that option.
  void** find(CUjit_option name) const {
    for (unsigned i = 0; names != nullptr && values != nullptr && i < count; ++i) {
      if (names[i] == name) return &values[i];
    }
    return nullptr;
  }
  // Empties a log buffer, and sets the option for its size to 0 bytes used. Returns the buffer with its
  // capacity, or an empty span if the program has given none.
  cuda::Span clear_log(CUjit_option buffer_option, CUjit_option size_option) const {
    void** const buffer = find(buffer_option);
    void** const size = find(size_option);
    if (buffer == nullptr || size == nullptr || *buffer == nullptr) return {};
    // The size is an unsigned int, stored in the place of a pointer.
    const std::uint64_t capacity = to_integer(*size) & UINT32_MAX;
    *size = nullptr;
    if (capacity > 0) *static_cast<char*>(*buffer) = '\0';
    return {to_integer(*buffer), capacity};
  }
};

// Tells the user that compiled device code cannot be run, and returns the status for that.
CUresult report_binary_code(const std::string& description) {
  const std::string message =
      "the program loads " + description +
      ", and the virtual GPU runs only PTX text. Load the PTX; or load the cubin by its path, "
      "with its PTX beside it as NAME.ptx.";
  send_without_context(cuda::ReportBadBuild{span_of(message.c_str())});
  return CUDA_ERROR_NO_BINARY_FOR_GPU;
}

// PTX begins with white space, a comment or a directive. No binary format does.
bool is_ptx_text(const char* image) {
  return std::isspace(static_cast<unsigned char>(*image)) != 0 || *image == '/' || *image == '.';
}

template <class Library>
CUresult load_ptx(Library* library, const char* name, const void* image, const JitOptions& options) {
  if (library == nullptr || image == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (!is_ptx_text(static_cast<const char*>(image)))
    return report_binary_code("compiled device code from memory");
  options.clear_log(CU_JIT_INFO_LOG_BUFFER, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES);
  cuda::LoadPtx request{
      .name = span_of(name),
      .text = span_of(static_cast<const char*>(image)),
      .is_module = cuda::to_flag(std::is_same_v<Library, CUmodule>),
      .error_log = options.clear_log(CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)};
  const CUresult status = send_request(request);
  if (status == CUDA_ERROR_INVALID_PTX)
    set_optional_result(options.find(CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES), request.error_log.size);
  return set_result(library, request.library, status);
}

template <class Library>
CUresult load_file(Library* library, const char* path, const JitOptions& options) {
  if (path == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (access(path, R_OK) != 0) return CUDA_ERROR_FILE_NOT_FOUND;
  std::string name = path;
  if (name.ends_with(".cubin") || name.ends_with(".fatbin"))
    name.replace(name.rfind('.'), name.size(), ".ptx");
  std::FILE* const file = std::fopen(name.c_str(), "rbe");
  if (file == nullptr) return report_binary_code(path);
  std::string text;
  std::array<char, 1 << 16> chunk;
  // The first byte is read by itself, because it tells PTX from compiled device code, and Verbatim's rule is
  // never to read the latter.
  for (std::size_t bytes_to_read = 1; std::feof(file) == 0 && std::ferror(file) == 0;
       bytes_to_read = chunk.size()) {
    text.append(chunk.data(), std::fread(chunk.data(), 1, bytes_to_read, file));
    if (!is_ptx_text(text.c_str())) break;
  }
  std::fclose(file);
  return is_ptx_text(text.c_str()) ? load_ptx(library, name.c_str(), text.c_str(), options)
                                   : report_binary_code(path);
}

template <class Kernel>
CUresult find_kernel(Kernel* kernel, const void* library, const char* name) {
  if (name == nullptr) return CUDA_ERROR_INVALID_VALUE;
  return send_for_result(kernel, cuda::FindKernel{to_integer(library), span_of(name)},
                         &cuda::FindKernel::kernel);
}

CUresult find_variable(CUdeviceptr* address, std::size_t* size, const void* library, const char* name) {
  if (name == nullptr || (address == nullptr && size == nullptr)) return CUDA_ERROR_INVALID_VALUE;
  cuda::FindVariable request{to_integer(library), span_of(name)};
  if (const CUresult status = send_request(request)) return status;
  set_optional_result(address, request.variable.address);
  set_optional_result(size, request.variable.size);
  return CUDA_SUCCESS;
}

constexpr const char* kInMemoryPtxName = "PTX from memory";

}  // namespace

extern "C" {

CUresult verbatim_load_binary(CUlibrary* library, const char* description, std::size_t size,
                              std::uint64_t registration) {
  return send_for_result(library, cuda::LoadBinary{{to_integer(description), size}, registration},
                         &cuda::LoadBinary::library);
}

CUresult cuModuleLoad(CUmodule* module, const char* path) { return load_file(module, path, {}); }
CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return load_ptx(module, kInMemoryPtxName, image, {});
}
CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned count, CUjit_option* options,
                            void** values) {
  return load_ptx(module, kInMemoryPtxName, image, {count, options, values});
}
CUresult cuModuleUnload(CUmodule module) { return send_request(cuda::UnloadLibrary{to_integer(module)}); }
CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return find_kernel(function, module, name);
}
CUresult cuModuleGetGlobal_v2(CUdeviceptr* address, std::size_t* size, CUmodule module, const char* name) {
  return find_variable(address, size, module, name);
}
CUresult cuModuleGetLoadingMode(CUmoduleLoadingMode* mode) {
  return set_result(mode, CU_MODULE_LAZY_LOADING);
}

CUresult cuLibraryLoadData(CUlibrary* library, const void* image, CUjit_option* options, void** values,
                           unsigned count, CUlibraryOption* /*hints*/, void** /*hint_values*/,
                           unsigned /*hint_count*/) {
  return load_ptx(library, kInMemoryPtxName, image, {count, options, values});
}
CUresult cuLibraryLoadFromFile(CUlibrary* library, const char* path, CUjit_option* options, void** values,
                               unsigned count, CUlibraryOption* /*hints*/, void** /*hint_values*/,
                               unsigned /*hint_count*/) {
  return load_file(library, path, {count, options, values});
}
CUresult cuLibraryUnload(CUlibrary library) { return send_request(cuda::UnloadLibrary{to_integer(library)}); }
CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char* name) {
  return find_kernel(kernel, library, name);
}
CUresult cuLibraryGetGlobal(CUdeviceptr* address, std::size_t* size, CUlibrary library, const char* name) {
  return find_variable(address, size, library, name);
}
// A library's handle also serves as the handle of its module, in any context.
CUresult cuLibraryGetModule(CUmodule* module, CUlibrary library) {
  return set_result(module, library, check_current_context());
}
CUresult cuKernelGetFunction(CUfunction* function, CUkernel kernel) {
  return send_for_result(function, cuda::GetKernelFunction{to_integer(kernel)},
                         &cuda::GetKernelFunction::function);
}
}
