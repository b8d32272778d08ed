// `verbatim build`, on builds that know nothing of Verbatim.
#include "tests/support/command.hpp"

namespace verbatim::test {
namespace {

class Build : public CommandTest {
 protected:
  void SetUp() override { REQUIRE_CUDA(); }

  Outcome build(const std::string& command) const {
    return shell("PATH=$(dirname '" VERBATIM_NVCC "'):$PATH verbatim build -- " + command);
  }
  // A source whose function runs a static kernel. All such kernels have one name.
  void write_part(const std::string& file, const std::string& function, int value) const {
    write(file, "static __global__ void kernel(int* out) { *out = " + std::to_string(value) + "; }\nint " +
                    function +
                    "() {\n  int* out; int value = 0; cudaMalloc(&out, 4); kernel<<<1, 1>>>(out);\n"
                    "  cudaMemcpy(&value, out, 4, cudaMemcpyDefault); return value;\n}\n");
  }
};

TEST_F(Build, KeepsEachObjectsPtxApartThroughArchivesAndSharedLibraries) {
  write_part("a/part.cu", "one", 1);
  write_part("b/part.cu", "two", 2);
  write_part("c/part.cu", "three", 3);
  write("main.cpp",
        "#include <cstdio>\nint one(), two(), three();\nint main() { printf(\"%d %d %d\\n\", one(), two(), "
        "three()); }\n");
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
  // For hardware it still has its device code, and finds NVIDIA's runtime.
  EXPECT_THAT(shell("readelf -SW moved/app").out, HasSubstr(".nv_fatbin"));
  EXPECT_THAT(shell("ldd moved/app").out, AllOf(HasSubstr("libcudart.so"), Not(HasSubstr("not found"))));
}

TEST_F(Build, ReplacesAStaticRuntimeThatCMakeNamesByItsPath) {
  write_part("one.cu", "one", 1);
  write_part("two.cu", "two", 2);
  write("main.cpp",
        "#include <cstdio>\nint one(), two();\nint main() { printf(\"%d %d\\n\", one(), two()); }\n");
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

// NCCL has such stubs, for runtimes that lack those calls.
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

// NCCL's kernels and its device functions share one such array.
TEST_F(Build, ModulesThatAreLinkedShareOneSharedArray) {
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

TEST_F(Build, ReturnsItsCommandsStatus) {
  EXPECT_EQ(build("sh -c 'exit 7'").status, 7);
  const Outcome missing = build("no-such-make");
  EXPECT_EQ(missing.status, 127);
  EXPECT_THAT(missing.err, HasSubstr("cannot run no-such-make"));
}

}  // namespace
}  // namespace verbatim::test
