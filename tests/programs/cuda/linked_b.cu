// The second half of the program in linked_a.cu.
__device__ int shared_total = 100;
__device__ __noinline__ int add_to_total(int value) { return shared_total += value; }

namespace {
__global__ void same_name() { add_to_total(30); }
}  // namespace

void launch_other() { same_name<<<1, 1>>>(); }
