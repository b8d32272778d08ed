// Verbatim as its users get it: installed, packaged, fetched, or built on a clean system.
#include <unistd.h>

#include <regex>

#include "tests/support/stock.hpp"

namespace verbatim::test {
namespace {

std::string quoted_source(const std::string& relative) { return "'" + source_path(relative) + "'"; }

const std::string kInstall = "cmake --install '" + build_path("") + "' --prefix ";
const std::string kCleanRoot = quoted_source("tests/install/clean-root");
const std::string kMode = has_cuda() ? "gather on gpu" : "gather on cpu";

// The compiler of the project's own build, which need not be on PATH.
std::string nvcc_option() {
  std::smatch match;
  const std::string cache = read_text(build_path("CMakeCache.txt"));
  return has_cuda() && std::regex_search(cache, match, std::regex("\nCMAKE_CUDA_COMPILER:[A-Z]+=([^\n]+)"))
             ? " -DCMAKE_CUDA_COMPILER='" + match.str(1) + "'"
             : "";
}

std::string test_project(const std::string& project, const std::string& options) {
  return "cmake -S " + project + " -B project-build -G Ninja " + options +
         "\ncmake --build project-build\nctest --test-dir project-build --output-on-failure "
         "--no-tests=error\n";
}

class Installed : public CommandTest {
 protected:
  // The checkout's files as they are now, committed or not.
  static std::string copy_checkout(const std::string& to) {
    return "mkdir -p " + to + "\ngit -C " + quoted_source("") +
           " ls-files -z --cached --others --exclude-standard | tar -C " + quoted_source("") +
           " --null --ignore-failed-read -T - -c | tar -x -C " + to + "\n";
  }
  static std::string pack(const std::string& kind) {
    return "cpack --config '" + build_path("CPackConfig.cmake") + "' -G " + kind + " -B packages\n";
  }
  // With empty folders in place of the checkout and the build, but for a CUDA toolkit in the checkout.
  Outcome without_checkout(const std::string& script) const {
    write("inner.sh", script);
    return shell("set -e\nexport source=" + quoted_source("") + " build='" + build_path("") + "'\n" + R"(
mkdir toolkit
PATH=${PATH#*:} unshare --map-root-user --mount sh -ec '
  [ ! -d "$source/.cuda" ] || mount --bind "$source/.cuda" toolkit
  mount -t tmpfs none "$build"
  mount -t tmpfs none "$source"
  mkdir "$source/.cuda"
  mount --bind toolkit "$source/.cuda"
  bash -e inner.sh')");
  }
};

TEST_F(Installed, ATreeWorksWhereverItIsMoved) {
  const Outcome outcome = shell(
      "set -e\n" + kInstall +
      "first\nmv first 'a tree'\n'a tree/bin/verbatim' run 'a tree/share/verbatim/scenarios/incast.yaml'\n" +
      "grep -rlF " + quoted_source("") + " 'a tree/lib/cmake' && exit 1\n" +
      "ldd 'a tree'/bin/verbatim 'a tree'/lib/verbatim/verbatim-{rank,info} | grep -v libicudata | grep -i "
      "cuda && exit 1\n'a "
      "tree/bin/verbatim' info\n" +
      test_project("'a tree/share/verbatim/examples/project'",
                   "-DCMAKE_PREFIX_PATH=\"$PWD/a tree\"" + nvcc_option()));
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, AllOf(HasSubstr(kMode), HasSubstr("100% tests passed")));
  for (const char* file : {"share/verbatim/scenarios/schema.json", "share/man/man1/verbatim.1",
                           "share/bash-completion/completions/verbatim"})
    EXPECT_TRUE(exists(folder_ / "a tree" / file)) << file;
}

TEST_F(Installed, TheLibraryLinksWithoutTheEmulator) {
  write("user/main.cpp",
        "#include \"core/gdaki.hpp\"\n#include \"device/gdaki.hpp\"\nint main() { gdaki::Device nic; }\n");
  write("user/CMakeLists.txt", R"(cmake_minimum_required(VERSION 3.25)
project(user CXX)
find_package(verbatim REQUIRED)
add_executable(user main.cpp)
target_link_libraries(user gdaki::gdaki)
)");
  const Outcome outcome =
      shell("set -e\n" + kInstall + "tree --component library\ntest ! -e tree/bin\n" +
            "cmake -S user -B user -G Ninja -DCMAKE_PREFIX_PATH=$PWD/tree\ncmake --build user\n"
            "verbatim exec -- user/user");
  EXPECT_EQ(outcome.status, 0) << outcome;
}

TEST_F(Installed, ATestMayRunAnyCommandAndFailsWithItsScenario) {
  write("user/s.yaml",
        "fabric: {}\nworkloads: [{pattern: incast, size: 1KB, run_on: model}]\nexpect: [drops == 0]\n");
  write("user/CMakeLists.txt", R"(cmake_minimum_required(VERSION 3.25)
project(user CXX)
find_package(verbatim REQUIRED)
enable_testing()
verbatim_add_test(NAME holds SCENARIO s.yaml)
verbatim_add_test(NAME broken SCENARIO s.yaml SET "expect=[drops == 1]")
verbatim_add_test(NAME command SCENARIO s.yaml ARGS --allow-idle COMMAND sh -c "cd /sys/class/infiniband; ls mlx5_0")
)");
  const Outcome outcome = shell(kInstall + "tree\n" + test_project("user", "-DCMAKE_PREFIX_PATH=$PWD/tree"));
  for (const char* line : {"holds \\.+ +Passed", "broken \\.+\\*+Failed", "command \\.+ +Passed"})
    EXPECT_THAT(outcome.out, ::testing::ContainsRegex(line)) << outcome.err;
}

using LongInstalled = Installed;

TEST_F(LongInstalled, FromAMovedTarball) {
  const Outcome packed =
      shell("set -e\n" + pack("TGZ") + "tar -xf packages/*.tar.gz\nmv verbatim-*-linux-* moved");
  ASSERT_EQ(packed.status, 0) << packed;
  const Outcome outcome =
      without_checkout("moved/bin/verbatim run moved/share/verbatim/scenarios/incast.yaml\n" +
                       test_project("moved/share/verbatim/examples/project",
                                    "-DCMAKE_PREFIX_PATH=$PWD/moved" + nvcc_option()));
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, HasSubstr(kMode));
}

TEST_F(LongInstalled, FromAGitUrl) {
  const Outcome copied = shell("set -e\n" + copy_checkout("origin") +
                               "cp -r origin/examples/project .\ncd origin\ngit init -qb main\ngit add .\n"
                               "git -c user.name=test -c user.email=test commit -qm test");
  ASSERT_EQ(copied.status, 0) << copied;
  const Outcome outcome = without_checkout(
      test_project("project", "-DVERBATIM_GIT=file://$PWD/origin" + nvcc_option()) +
      "cd project-build/_deps\nverbatim-build/bin/verbatim run verbatim-src/scenarios/incast.yaml\n");
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, HasSubstr(kMode));
}

class LongCleanRoot : public Installed {
 protected:
  void SetUp() override {
    if (geteuid() != 0) GTEST_SKIP() << "debootstrap needs root";
    REQUIRE_PROGRAM("/usr/sbin/debootstrap");
    const Outcome made = shell(kCleanRoot + " root");
    ASSERT_EQ(made.status, 0) << made;
  }
  Outcome in_root(const std::string& before, const std::string& script) const {
    write("root/script.sh", script);
    return shell("set -e\n" + before + kCleanRoot + " root 'bash -e /script.sh'");
  }
  // A compiler cache from the last time saves minutes, and supplies nothing that the root lacks.
  void follow_the_readme(const std::string& before, const std::string& mode) const {
    const std::string cache = "'" + build_path("clean-root-cache") + "'";
    const Outcome outcome = in_root(
        before + copy_checkout("root/verbatim") + "mkdir -p " + cache + " root/root/.cache\ncp -a " + cache +
            " root/root/.cache/ccache\ntrap \"cp -au root/root/.cache/ccache/. " + cache + "\" EXIT\n",
        "cd /verbatim\nscripts/run\nscripts/test\n");
    EXPECT_EQ(outcome.status, 0) << outcome;
    EXPECT_THAT(outcome.out,
                AllOf(HasSubstr(mode), HasSubstr("verdict: pass"), HasSubstr("100% tests passed")));
    std::cout << outcome.out.substr(std::min(outcome.out.rfind("% tests passed") - 3, outcome.out.size()));
  }
};

// The root has only what the package depends on, and later a compiler.
TEST_F(LongCleanRoot, TheDebBringsItsDependencies) {
  const Outcome outcome =
      in_root(pack("DEB") + "cp packages/*.deb root/\n", R"(export DEBIAN_FRONTEND=noninteractive
apt-get update -qq
apt-get install -y -qq --no-install-recommends /verbatim_*.deb
verbatim run /usr/share/verbatim/scenarios/incast.yaml
verbatim info
apt-get install -y -qq --no-install-recommends g++ cmake ninja-build
)" + test_project("/usr/share/verbatim/examples/project", ""));
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, HasSubstr(kMode));
}

TEST_F(LongCleanRoot, TheReadmeWorksBare) { follow_the_readme("", "gather on cpu"); }

TEST_F(LongCleanRoot, TheReadmeWorksWithMicromamba) {
  if (shell("command -v micromamba").status != 0) GTEST_SKIP() << "micromamba is not on PATH";
  follow_the_readme("cp \"$(command -v micromamba)\" root/usr/local/bin/\n", "gather on gpu");
}

}  // namespace
}  // namespace verbatim::test
