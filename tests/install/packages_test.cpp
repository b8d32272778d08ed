// Tests Verbatim in the forms in which its users get it: installed, packaged, fetched by CMake, or built on a
// clean Debian system.
#include <unistd.h>

#include <regex>

#include "tests/support/stock.hpp"

namespace verbatim::test {
namespace {

std::string quoted_source(const std::string& relative) { return "'" + source_path(relative) + "'"; }

// The prefix to install into must follow this command.
const std::string kInstallCommand = "cmake --install '" + build_path("") + "' --prefix ";
const std::string kCleanRootScript = quoted_source("tests/install/clean-root");
// A run of scenarios/incast.yaml prints this text. Its workload runs on a GPU if the build has CUDA, and
// otherwise on the CPU.
const std::string kIncastWorkloadLine = has_cuda() ? "gather on gpu" : "gather on cpu";

// Returns the CMake option that selects this build's CUDA compiler, which need not be on PATH.
std::string nvcc_option() {
  const std::string cache = read_text(build_path("CMakeCache.txt"));
  const std::regex compiler_entry("\nCMAKE_CUDA_COMPILER:[A-Z]+=([^\n]+)");
  std::smatch match;
  if (!has_cuda() || !std::regex_search(cache, match, compiler_entry)) return "";
  return " -DCMAKE_CUDA_COMPILER='" + match.str(1) + "'";
}

// Returns the commands that configure, build and test a CMake project.
std::string project_test_commands(const std::string& project, const std::string& options) {
  return "cmake -S " + project + " -B project-build -G Ninja " + options + "\n" +
         "cmake --build project-build\n"
         "ctest --test-dir project-build --output-on-failure --no-tests=error\n";
}

// Returns the commands that copy the checkout's files, including changes that are not yet committed.
std::string copy_checkout_commands(const std::string& destination) {
  const std::string list_files =
      "git -C " + quoted_source("") + " ls-files -z --cached --others --exclude-standard";
  const std::string archive_files = "tar -C " + quoted_source("") + " --null --ignore-failed-read -T - -c";
  return "mkdir -p " + destination + "\n" + list_files + " | " + archive_files + " | tar -x -C " +
         destination + "\n";
}

// Returns the command that writes a package into the folder `packages`. The generator is TGZ or DEB.
std::string cpack_command(const std::string& generator) {
  return "cpack --config '" + build_path("CPackConfig.cmake") + "' -G " + generator + " -B packages\n";
}

class Installed : public CommandTest {
 protected:
  // Runs the script in a mount namespace in which the checkout and the build folder are empty, so that it
  // cannot depend on them. Only a CUDA toolkit that was installed into the checkout stays visible.
  // `${PATH#*:}` drops the first folder of PATH, which holds the built `verbatim`.
  Outcome run_without_checkout(const std::string& script) const {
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
  std::string script = "set -e\n" + kInstallCommand + "first\n";
  script += "mv first 'a tree'\n";
  script += "'a tree/bin/verbatim' run 'a tree/share/verbatim/scenarios/incast.yaml'\n";
  // The CMake package must not name the checkout, and the programs must not need a CUDA library.
  script += "grep -rlF " + quoted_source("") + " 'a tree/lib/cmake' && exit 1\n";
  script += "ldd 'a tree'/bin/verbatim 'a tree'/lib/verbatim/verbatim-{rank,info} |\n";
  // The name libicudata contains "cuda" by accident.
  script += "  grep -v libicudata | grep -i cuda && exit 1\n";
  script += "'a tree/bin/verbatim' info\n";
  script += project_test_commands("'a tree/share/verbatim/examples/project'",
                                  "-DCMAKE_PREFIX_PATH=\"$PWD/a tree\"" + nvcc_option());
  const Outcome outcome = shell(script);
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, AllOf(HasSubstr(kIncastWorkloadLine), HasSubstr("100% tests passed")));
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
      shell("set -e\n" + kInstallCommand + "tree --component library\ntest ! -e tree/bin\n" +
            "cmake -S user -B user -G Ninja -DCMAKE_PREFIX_PATH=$PWD/tree\ncmake --build user\n"
            "verbatim exec -- user/user");
  EXPECT_EQ(outcome.status, 0) << outcome;
}

TEST_F(Installed, AnAddedTestMayRunAnyCommandAndFailsWhenItsScenarioFails) {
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
  const Outcome outcome =
      shell(kInstallCommand + "tree\n" + project_test_commands("user", "-DCMAKE_PREFIX_PATH=$PWD/tree"));
  for (const char* line : {"holds \\.+ +Passed", "broken \\.+\\*+Failed", "command \\.+ +Passed"})
    EXPECT_THAT(outcome.out, ::testing::ContainsRegex(line)) << outcome.err;
}

using LongInstalled = Installed;

TEST_F(LongInstalled, TheTarballWorksAfterItIsMoved) {
  const Outcome packed =
      shell("set -e\n" + cpack_command("TGZ") + "tar -xf packages/*.tar.gz\nmv verbatim-*-linux-* moved");
  ASSERT_EQ(packed.status, 0) << packed;
  const Outcome outcome =
      run_without_checkout("moved/bin/verbatim run moved/share/verbatim/scenarios/incast.yaml\n" +
                           project_test_commands("moved/share/verbatim/examples/project",
                                                 "-DCMAKE_PREFIX_PATH=$PWD/moved" + nvcc_option()));
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, HasSubstr(kIncastWorkloadLine));
}

TEST_F(LongInstalled, AProjectCanFetchVerbatimFromAGitUrl) {
  const Outcome copied = shell("set -e\n" + copy_checkout_commands("origin") +
                               "cp -r origin/examples/project .\ncd origin\ngit init -qb main\ngit add .\n"
                               "git -c user.name=test -c user.email=test commit -qm test");
  ASSERT_EQ(copied.status, 0) << copied;
  const Outcome outcome = run_without_checkout(
      project_test_commands("project", "-DVERBATIM_GIT=file://$PWD/origin" + nvcc_option()) +
      "cd project-build/_deps\nverbatim-build/bin/verbatim run verbatim-src/scenarios/incast.yaml\n");
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, HasSubstr(kIncastWorkloadLine));
}

// Each test gets a minimal Debian 12 in the folder `root`, and runs its commands there under chroot.
class LongCleanRoot : public Installed {
 protected:
  void SetUp() override {
    if (geteuid() != 0) GTEST_SKIP() << "debootstrap needs root";
    REQUIRE_PROGRAM("/usr/sbin/debootstrap");
    const Outcome created = shell(kCleanRootScript + " root");
    ASSERT_EQ(created.status, 0) << created;
  }

  // Runs `setup` on this machine, and then `script` inside the clean system.
  Outcome run_in_root(const std::string& setup, const std::string& script) const {
    write("root/script.sh", script);
    return shell("set -e\n" + setup + kCleanRootScript + " root 'bash -e /script.sh'");
  }

  // Runs the README's first two commands inside the clean system.
  void follow_the_readme(const std::string& extra_setup, const std::string& workload_line) const {
    // A compiler cache that is kept between runs saves minutes, and cannot hide a missing package.
    const std::string cache = "'" + build_path("clean-root-cache") + "'";
    std::string setup = extra_setup + copy_checkout_commands("root/verbatim");
    setup += "mkdir -p " + cache + " root/root/.cache\n";
    setup += "cp -a " + cache + " root/root/.cache/ccache\n";
    setup += "trap \"cp -au root/root/.cache/ccache/. " + cache + "\" EXIT\n";

    const Outcome outcome = run_in_root(setup, "cd /verbatim\nscripts/run\nscripts/test\n");
    EXPECT_EQ(outcome.status, 0) << outcome;
    EXPECT_THAT(outcome.out,
                AllOf(HasSubstr(workload_line), HasSubstr("verdict: pass"), HasSubstr("100% tests passed")));

    // Print the inner ctest's summary, which lists the tests that were skipped.
    constexpr std::size_t kPercentageDigits = 3;
    const std::size_t summary_start = outcome.out.rfind("% tests passed") - kPercentageDigits;
    std::cout << outcome.out.substr(std::min(summary_start, outcome.out.size()));
  }
};

// Verbatim must first run with only the package's dependencies. The compiler is installed afterwards, to
// build the example project.
TEST_F(LongCleanRoot, TheDebBringsItsDependencies) {
  const Outcome outcome =
      run_in_root(cpack_command("DEB") + "cp packages/*.deb root/\n", R"(export DEBIAN_FRONTEND=noninteractive
apt-get update -qq
apt-get install -y -qq --no-install-recommends /verbatim_*.deb
verbatim run /usr/share/verbatim/scenarios/incast.yaml
verbatim info
apt-get install -y -qq --no-install-recommends g++ cmake ninja-build
)" + project_test_commands("/usr/share/verbatim/examples/project", ""));
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, HasSubstr(kIncastWorkloadLine));
}

TEST_F(LongCleanRoot, TheReadmeWorksWithoutCuda) { follow_the_readme("", "gather on cpu"); }

TEST_F(LongCleanRoot, TheReadmeWorksWithMicromamba) {
  if (shell("command -v micromamba").status != 0) GTEST_SKIP() << "micromamba is not on PATH";
  follow_the_readme("cp \"$(command -v micromamba)\" root/usr/local/bin/\n", "gather on gpu");
}

}  // namespace
}  // namespace verbatim::test
