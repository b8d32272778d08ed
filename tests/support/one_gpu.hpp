// A GPU and a context of no process, so that a wild address reaches nothing.
#pragma once

#include "emu/gpu/context.hpp"

namespace verbatim::test {

struct OneGpu {
  std::shared_ptr<gpu::Loader> load(std::shared_ptr<const gpu::ptx::Module> module) {
    return std::make_shared<gpu::Loader>(std::make_shared<gpu::ptx::Library>(std::move(module)), memory_,
                                         gpu_);
  }
  // Decoded, as for a launch.
  std::shared_ptr<gpu::Program> kernel(std::shared_ptr<const gpu::ptx::Module> module,
                                       std::string_view name) {
    const std::shared_ptr<gpu::Loader> loader = load(std::move(module));
    const gpu::ptx::Definition definition = loader->library().find(name);
    if (definition.function == nullptr || !definition.function->kernel)
      throw gpu::ptx::Error("it is no kernel");
    std::shared_ptr<gpu::Program> program = loader->kernel(definition);
    program->link(definition);
    return program;
  }
  gpu::Address allocate(std::uint64_t size) { return memory_.allocate(gpu_, size)->address; }

  sim::Scheduler scheduler_{1};
  gpu::Gpu gpu_{scheduler_, 0, {}};
  memory::AddressSpace space_;
  gpu::VirtualMemory memory_{space_, {1 << 30, std::uint64_t{1} << 40}};
  std::string output_;
  gpu::Context context_{gpu_, memory_, output_};
};

}  // namespace verbatim::test
