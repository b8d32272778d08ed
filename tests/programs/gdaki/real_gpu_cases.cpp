// A case for `--gpu real`, with which a program uses the machine's own CUDA libraries, and only the NICs and
// the fabric are emulated. It makes the CUDA calls of a program that builds its own queues, as GPUNetIO does.
// A host thread takes the place of the kernel.
#include <cuda_runtime_api.h>

#include "tests/programs/gdaki/pair.hpp"

namespace verbatim::test {
namespace {

// Memory from cudaMalloc must be reachable by the emulated NIC. That NIC's doorbell is ordinary memory, so
// registering ordinary memory as I/O memory must succeed too.
void own_memory() {
  const gdaki::Device device;
  gdaki::Queue queue(device, gdaki::Location::kHost);
  queue.connect(queue.endpoint());
  void* memory = nullptr;
  CHECK(cudaMalloc(&memory, 16) == cudaSuccess);
  {
    const gdaki::Registration registration(device, memory, 16);
    CHECK(gdaki::put_inline(*queue.handle(), registration.remote(), 42) == gdaki::Status::kOk);
    CHECK(gdaki::flush(*queue.handle()) == gdaki::Status::kOk && *static_cast<int*>(memory) == 42);
  }
  CHECK(cudaFree(memory) == cudaSuccess);
  CHECK(cudaHostRegister(&memory, sizeof memory, cudaHostRegisterIoMemory) == cudaSuccess);
}

}  // namespace
}  // namespace verbatim::test

int main(int argc, char** argv) {
  return verbatim::test::run_case(argc, argv, {{"own_memory", verbatim::test::own_memory}});
}
