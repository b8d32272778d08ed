// Parses the text, links each of its kernels, and runs them for a while.
#include <cstring>

#include "tests/support/one_gpu.hpp"

namespace verbatim::fuzz {
namespace {

void run(const std::shared_ptr<const gpu::ptx::Module>& module, std::string_view kernel) {
  test::OneGpu one;
  const std::shared_ptr<gpu::Program> program = one.kernel(module, kernel);
  const gpu::Shape shape{.block = {34, 1, 1}, .dynamic_shared = 64};
  if (!one.context_.can_launch(*program, shape)) return;
  // The first parameter points to some memory.
  const memory::Address buffer = one.allocate(4096);
  std::vector<std::byte> parameters(program->parameter_bytes);
  if (parameters.size() >= sizeof buffer) std::memcpy(parameters.data(), &buffer, sizeof buffer);
  one.context_.submit(gpu::RunKernel{program, shape, std::move(parameters)});
  for (int events = 0; events < 100 && one.gpu_.counters().instructions < 10'000 && one.scheduler_.run(1);)
    ++events;
  one.gpu_.stuck();
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) try {
  const std::shared_ptr<const gpu::ptx::Module> module = gpu::ptx::parse("fuzz.ptx", {data, data + size});
  for (const auto& [name, function] : module->functions) {
    if (function.kernel) run(module, name);
  }
  return 0;
} catch (const gpu::ptx::Error&) {
  return 0;
}

}  // namespace verbatim::fuzz
