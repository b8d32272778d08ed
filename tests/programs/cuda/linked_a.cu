// This file and linked_b.cu are built with -rdc=true. A kernel here uses a function and a variable from
// there. Both files have a private kernel called same_name, and the two must not be confused.
#include "tests/programs/cuda/gpu_array.cuh"

extern __device__ int shared_total;
__device__ int add_to_total(int value);

namespace {
__global__ void same_name(int* result) {
  *result = add_to_total(2);
  *result += shared_total;
}
}  // namespace

void launch_other();

int main() {
  const verbatim::test::GpuArray<int> result(1);
  launch_other();
  same_name<<<1, 1>>>(result.get());
  CHECK(result.read()[0] == 2 * (100 + 30 + 2));
}
