// A program that links the CUDA runtime statically, which Verbatim must refuse with a remedy.
#include <cuda_runtime_api.h>

int main() {
  void* memory = nullptr;
  return cudaMalloc(&memory, 8) == cudaSuccess ? 0 : 7;
}
