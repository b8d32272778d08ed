// Parses the text, links each of its kernels, and runs them for a while.
#include <cstring>

#include "emu/gpu/context.hpp"

namespace verbatim::fuzz {
namespace {

void run(const gpu::ptx::Module& module, std::string_view kernel) {
  sim::Scheduler scheduler(1);
  gpu::Gpu device(scheduler, 0, {});
  memory::AddressSpace space;  // of no process, so a wild address reaches nothing
  gpu::Context context(device, space, 1 << 30, 1 << 30, [] {});
  const gpu::Program& program = context.load(gpu::ptx::Library({&module})).kernel(module, kernel);
  const gpu::Shape shape{.block = {34, 1, 1}, .dynamic_shared = 64};
  if (!context.can_launch(program, shape)) return;
  // The first parameter points to some memory.
  const memory::Address buffer = context.heap().allocate(4096).value_or(0);
  std::vector<std::byte> parameters(program.parameter_bytes);
  if (parameters.size() >= sizeof buffer) std::memcpy(parameters.data(), &buffer, sizeof buffer);
  context.launch(0, program, shape, std::move(parameters));
  for (int events = 0; events < 100 && device.counters().instructions < 10'000 && scheduler.run(1);) ++events;
  device.stuck();
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) try {
  const auto module = gpu::ptx::parse("fuzz.ptx", {data, data + size});
  for (const auto& [name, function] : module->functions) {
    if (function.kernel) run(*module, name);
  }
  return 0;
} catch (const gpu::ptx::Error&) {
  return 0;
}

}  // namespace verbatim::fuzz
