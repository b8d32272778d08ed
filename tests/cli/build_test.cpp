// Tests `verbatim build` on ordinary builds, which were not written with Verbatim in mind.
#include <fmt/core.h>

#include "tests/support/command.hpp"

namespace verbatim::test {
namespace {

class Build : public CommandTest {
 protected:
  void SetUp() override { REQUIRE_CUDA(); }

  Outcome build(const std::string& command) const {
    return shell("PATH=$(dirname '" VERBATIM_NVCC "'):$PATH verbatim build -- " + command);
  }
  // Writes a source whose `function` gets `value` from a static kernel. The kernel has the same name in every
  // such source.
  void write_cuda_source(const std::string& file, const std::string& function, int value) const {
    write(file, fmt::format(R"(static __global__ void kernel(int* out) {{ *out = {}; }}
int {}() {{
  int* out;
  int value = 0;
  cudaMalloc(&out, 4);
  kernel<<<1, 1>>>(out);
  cudaMemcpy(&value, out, 4, cudaMemcpyDefault);
  return value;
}}
)",
                            value, function));
  }
};

TEST_F(Build, KernelsWithTheSameNameStayDistinctInArchivesAndSharedLibraries) {
  write_cuda_source("a/part.cu", "one", 1);
  write_cuda_source("b/part.cu", "two", 2);
  write_cuda_source("c/part.cu", "three", 3);
  write("main.cpp", R"(#include <cstdio>
int one(), two(), three();
int main() { printf("%d %d %d\n", one(), two(), three()); })");
  write("build.sh", R"(nvcc -arch=sm_90 -c a/part.cu -o a.o
nvcc -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90 -c b/part.cu -o b.o
ar rc libparts.a a.o b.o
nvcc -shared -Xcompiler -fPIC -cudart static c/part.cu -o libthree.so
mkdir moved
nvcc main.cpp -L. -lparts -lthree -Xlinker -rpath='$ORIGIN' -o moved/app
mv libthree.so moved && rm -r a b c *.o *.a)");
  const Outcome built = build("sh -e build.sh");
  ASSERT_EQ(built.status, 0) << built;
  const Outcome outcome = exec("moved/app");
  EXPECT_EQ(outcome.out + outcome.err, "1 2 3\n");
  // The program can still run on hardware: it has its device code, and it finds NVIDIA's runtime.
  EXPECT_THAT(shell("readelf -SW moved/app").out, HasSubstr(".nv_fatbin"));
  EXPECT_THAT(shell("ldd moved/app").out, AllOf(HasSubstr("libcudart.so"), Not(HasSubstr("not found"))));
}

TEST_F(Build, ReplacesAStaticRuntimeThatCMakeNamesByItsPath) {
  write_cuda_source("one.cu", "one", 1);
  write_cuda_source("two.cu", "two", 2);
  write("main.cpp", R"(#include <cstdio>
int one(), two();
int main() { printf("%d %d\n", one(), two()); })");
  write("CMakeLists.txt", R"(cmake_minimum_required(VERSION 3.24)
project(app CXX CUDA)
find_package(CUDAToolkit REQUIRED)
add_executable(app main.cpp one.cu two.cu)
target_link_libraries(app CUDA::cudart_static))");
  const Outcome built = build("sh -c 'cmake -G Ninja -B out -DCMAKE_CUDA_ARCHITECTURES=90 && ninja -C out'");
  ASSERT_EQ(built.status, 0) << built;
  const Outcome outcome = exec("out/app");
  EXPECT_EQ(outcome.out + outcome.err, "1 2\n");
}

// NCCL defines weak stubs of CUDA calls that older runtimes lack. Here a stub returns 34 and the runtime's
// own function returns 0, so the output shows which of the two each call reached.
TEST_F(Build, TheSharedRuntimeOverridesWeakStubsAsTheStaticOneWould) {
  const auto write_stub = [&](const std::string& file, const std::string& name) {
    write(file, "extern \"C\" __attribute__((weak, visibility(\"hidden\"))) int " + name +
                    "(...) { return 34; }\n");
  };
  write_stub("loose.cpp", "cudaSetDevice");
  write_stub("member.cpp", "cudaDeviceSynchronize");
  write_stub("needed.cpp", "cudaOfALaterRelease");
  write("main.cpp", R"(#include <cstdio>
extern "C" int cudaSetDevice(int), cudaDeviceSynchronize(), cudaOfALaterRelease();
int main() { printf("%d %d %d\n", cudaSetDevice(0), cudaDeviceSynchronize(), cudaOfALaterRelease()); })");
  const Outcome built = build(
      "sh -c 'g++ -c *.cpp && ar rc libstubs.a member.o && nvcc main.o loose.o needed.o -L. -lstubs -o app'");
  ASSERT_EQ(built.status, 0) << built;
  EXPECT_EQ(exec("./app", "--allow-idle").out, "0 0 34\n");
}

// NCCL's kernels and device functions are in different modules, and use one __shared__ array in this way.
TEST_F(Build, LinkedModulesSeeTheSameSharedArray) {
  write("user.cu",
        "extern __shared__ int tile[64];\n__device__ int read_tile(int at) { return tile[at]; }\n");
  write("owner.cu", R"(#include <cstdio>
__shared__ int tile[64];
__device__ int read_tile(int at);
__global__ void kernel() { tile[5] = 42; printf("%d\n", read_tile(5)); }
int main() { kernel<<<1, 1>>>(); return cudaDeviceSynchronize(); })");
  const Outcome built = build("nvcc -arch=sm_90 -rdc=true owner.cu user.cu -o app");
  ASSERT_EQ(built.status, 0) << built;
  EXPECT_EQ(exec("./app").out, "42\n");
}

TEST_F(Build, ExitsWithTheStatusOfItsCommand) {
  EXPECT_EQ(build("sh -c 'exit 7'").status, 7);
  const Outcome missing = build("no-such-make");
  // 127 is the status that a shell gives to a command that is not found.
  EXPECT_EQ(missing.status, 127);
  EXPECT_THAT(missing.err, HasSubstr("cannot run no-such-make"));
}

}  // namespace
}  // namespace verbatim::test
