// One virtual GPU with one context, for tests that run PTX without a CUDA program. The address space belongs
// to no process, so a wild address in a kernel cannot reach the test's own memory.
#pragma once

#include "emu/gpu/context.hpp"

namespace verbatim::test {

struct OneGpu {
  static constexpr gpu::VirtualMemory::Range kHeap{.address = 1 << 30, .size = std::uint64_t{1} << 40};

  std::shared_ptr<gpu::Loader> make_loader(std::shared_ptr<const gpu::ptx::Module> module) {
    const auto library = std::make_shared<gpu::ptx::Library>(std::move(module));
    return std::make_shared<gpu::Loader>(library, memory_, gpu_);
  }

  // Loads the kernel `name`, and decodes and links it as a launch would. Throws ptx::Error.
  std::shared_ptr<gpu::LoadedKernel> load_kernel(std::shared_ptr<const gpu::ptx::Module> module,
                                                 std::string_view name) {
    const std::shared_ptr<gpu::Loader> loader = make_loader(std::move(module));
    const gpu::ptx::Definition definition = loader->library().find(name);
    if (definition.function == nullptr || !definition.function->is_kernel)
      throw gpu::ptx::Error(std::string(name) + " is not a kernel.");
    std::shared_ptr<gpu::LoadedKernel> kernel = loader->load_kernel(definition);
    kernel->link(definition);
    return kernel;
  }

  gpu::Address allocate(std::uint64_t size) { return memory_.allocate(gpu_, size)->address; }

  sim::Scheduler scheduler_{/*seed=*/1};
  gpu::Gpu gpu_{scheduler_, /*id=*/0, gpu::Profile{}};
  memory::AddressSpace space_;
  gpu::VirtualMemory memory_{space_, kHeap};
  std::string printf_output_;
  gpu::Context context_{gpu_, memory_, printf_output_};
};

}  // namespace verbatim::test
