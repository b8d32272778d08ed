#include <cuda_runtime_api.h>

int main() {
  void* memory = nullptr;
  return cudaMalloc(&memory, 8) == cudaSuccess ? 0 : 7;
}
