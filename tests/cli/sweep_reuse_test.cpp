// Tests that a sweep, which runs a scenario for every combination of some settings, reuses a stored run only
// if none of the inputs of that run has changed.
//
// Verbatim exits with 0 if a run passes, 1 if it fails, 2 for bad input, and 3 if it cannot run. A sweep
// exits with the highest status of its runs.
#include "tests/support/command.hpp"

namespace verbatim::test {
namespace {

class SweepReuse : public CommandTest {
 protected:
  // Writes a scenario whose only workload runs the given command.
  void set_command(const std::string& words) const {
    write("s.yaml", "{fabric: {}, workloads: [{ranks: [0], command: [" + words + "]}]}");
  }
  // `variables` are assignments of environment variables. The folders `first` and `second` come first on
  // PATH, so that a test can hide one program behind another.
  Outcome sweep(const std::string& flags = "", const std::string& variables = "") const {
    return shell("PATH=$PWD/first:$PWD/second:$PATH " + variables + " verbatim sweep s.yaml --out out " +
                 flags);
  }
  bool sweep_reuses_run(const std::string& flags = "", const std::string& variables = "") const {
    return sweep(flags, variables).out.find("done already") != std::string::npos;
  }
};

TEST_F(SweepReuse, ARunIsRepeatedAfterAChangeToAnyFileThatItUsed) {
  set_command("sh, -c, '. ./job.sh'");
  write("job.sh", "tool && ls listed && if [ -e optional ]; then true; fi\n");
  write("second/tool", "#!/bin/sh\ncat data\n");
  write("data", "one");
  shell("mkdir first listed; chmod +x second/tool");
  ASSERT_EQ(sweep().status, 0);
  // The last change rewrites `data` with the same size, and `touch -r` restores its modification time. The
  // sweep must notice the change all the same.
  for (const char* change : {"echo >>job.sh", "echo >>second/tool", "cp second/tool first", "touch optional",
                             "touch listed/new", "touch -r data old; printf two >data; touch -r old data"}) {
    EXPECT_TRUE(sweep_reuses_run()) << "before " << change;
    shell(change);
    EXPECT_FALSE(sweep_reuses_run()) << change;
  }
  write("job.sh", "exit 1");
  EXPECT_EQ(sweep().status, 1);
}

TEST_F(SweepReuse, ARunIsRepeatedAfterAChangeToALinkAnInterpreterOrAFolder) {
  set_command("./job");
  write("job", "#!" + (folder_ / "shell").string() + "\nreadlink current >logs/log\n");
  shell("chmod +x job; mkdir a b logs; ln -s a current; ln -s /bin/sh shell");
  ASSERT_EQ(sweep().status, 0);
  for (const char* change : {"ln -sfn b current", "ln -sf /bin/bash shell", "rm -r logs"}) {
    EXPECT_TRUE(sweep_reuses_run()) << "before " << change;
    shell(change);
    EXPECT_FALSE(sweep_reuses_run()) << change;
  }
}

TEST_F(SweepReuse, ARunThatMayHaveReadUnrecordedFilesIsNotReused) {
  write("data", "");
  set_command("'true'");
  sweep("7<data");  // a file that is inherited as an open file descriptor
  EXPECT_FALSE(sweep_reuses_run("7<data"));
  // glob() reads folders through calls inside libc, which cannot be recorded.
  write("walk.py", "import ctypes; ctypes.CDLL(None).glob(b'*', 0, None, ctypes.create_string_buffer(256))");
  set_command("python3, -I, walk.py");
  EXPECT_EQ(sweep().status, 0);
  EXPECT_FALSE(sweep_reuses_run());
}

TEST_F(SweepReuse, ARunIsRepeatedAfterAChangeToALibraryAVariableOrAFlag) {
  set_command("ibv_devinfo");
  const std::string variables = "LD_LIBRARY_PATH=$PWD/lib";
  ASSERT_EQ(sweep("", variables).status, 0);
  EXPECT_TRUE(sweep_reuses_run("", variables));
  shell("mkdir lib; cp $(ldd $(which ibv_devinfo) | awk '/libibverbs/ { print $3 }') lib");
  // Each call runs the sweep, so it is compared with the call before it.
  EXPECT_FALSE(sweep_reuses_run("", variables));  // the copy of libibverbs now hides the original
  EXPECT_FALSE(sweep_reuses_run());               // LD_LIBRARY_PATH has changed
  EXPECT_TRUE(sweep_reuses_run());                // nothing has changed
  EXPECT_FALSE(sweep_reuses_run("--ptx lib"));    // a flag is new
}

TEST_F(SweepReuse, ARunIsRepeatedAfterAChangeToItsPtx) {
  REQUIRE_CUDA();
  shell("cp " + program("cuda_cases") + " k; cp -r " + program("cuda_cases.ptx") + " kept; mkdir ptx");
  set_command("./k, barriers");
  EXPECT_EQ(sweep("--ptx ptx").status, 2);
  EXPECT_FALSE(sweep_reuses_run("--ptx ptx"));
  shell("cp kept/*.ptx ptx");
  EXPECT_EQ(sweep("--ptx ptx").status, 0);
  EXPECT_TRUE(sweep_reuses_run("--ptx ptx"));
  shell("sed -i 's/ret;/trap;/' ptx/*.ptx");
  EXPECT_EQ(sweep("--ptx ptx").status, 1);
}

// The first command times out, and the second fails. The other two never load Verbatim's preload library,
// which is what records the files that a process reads.
TEST_F(SweepReuse, ARunThatWasCutShortOrCouldNotBeObservedIsNotReused) {
  for (const std::string& words : {std::string("sleep, '100'"), std::string("'false'"),
                                   std::string("env, -i, /bin/true"), program("static_program")}) {
    set_command(words);
    EXPECT_LT(sweep("--timeout 1s").status, 2) << words;
    EXPECT_FALSE(sweep_reuses_run("--timeout 1s")) << words;
  }
}

// The first run edits the scenario and its flow file. The second run must still see the size 1000.
TEST_F(SweepReuse, AllRunsSeeTheScenarioAsItWasAtTheStart) {
  write("flows.csv", "src,dst,size\n0,1,1000\n");
  write("edit.sh", "sed -i s/1000/9/ s.yaml flows.csv");
  write("s.yaml",
        "{fabric: {}, workloads: [{ranks: [0], command: [sh, edit.sh]}, {file: flows.csv, run_on: model}, "
        "{pattern: incast, size: 1000, run_on: model}]}");
  ASSERT_EQ(sweep("--seeds 1..2 --jobs 1").status, 0);
  EXPECT_EQ(shell("cat out/runs/*.json | grep -c '\"bytes\": 1000'").out, "4\n");
}

TEST_F(SweepReuse, TheFolderOfAnotherSweepIsRefused) {
  write("s.yaml", "{fabric: {}, workloads: [{pattern: incast, size: 1KB, run_on: model}]}");
  ASSERT_EQ(sweep("--vary fabric.mtu=256,512").status, 0);
  const std::string table = read_text(folder_ / "out/results.csv");
  for (const char* other : {"cp s.yaml t.yaml; verbatim sweep t.yaml --vary fabric.mtu=256",
                            "verbatim sweep s.yaml --vary checker=on,off"}) {
    const Outcome outcome = shell(other + std::string(" --out out"));
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, HasSubstr("holds another sweep, of \"../s.yaml over fabric.mtu\""));
  }
  EXPECT_EQ(read_text(folder_ / "out/results.csv"), table);
  // A stored run whose value --vary no longer lists, here 512, is kept while the scenario and its files stay
  // the same. After a change to them, the run is removed.
  sweep("--vary fabric.mtu=256");
  EXPECT_EQ(shell("ls out/runs/*.json | wc -l").out, "2\n");
  sweep("--vary fabric.mtu=256 --set workloads.0.size=2KB");
  EXPECT_EQ(shell("ls out/runs/*.json | wc -l").out, "1\n");
  write("s.yaml", "{fabric: {}, workloads: [{file: flows.csv, run_on: model}]}");
  write("flows.csv", "src,dst,size\n0,1,1\n");
  sweep("--vary fabric.mtu=256,512");
  write("flows.csv", "src,dst,size\n0,1,2\n");
  sweep("--vary fabric.mtu=256");
  EXPECT_EQ(shell("ls out/runs/*.json | wc -l").out, "1\n");
}

TEST_F(SweepReuse, TwoVersionsOfASweepCannotRunInOneFolderAtOnce) {
  set_command("sh, -c, 'mkdir started || exit 0; until [ -e go ]; do sleep 0.01; done'");
  const Outcome outcome = shell(R"sh(verbatim sweep s.yaml --out out & first=$!
until [ -e started ]; do sleep 0.01; done
timeout 20 verbatim sweep s.yaml --set fabric.mtu=256 --out out; status=$?
touch go; wait $first && exit $status)sh");
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, HasSubstr("another sweep is running in out"));
}

// A command is idle if it uses no NIC and no GPU.
TEST_F(SweepReuse, AnIdleCommandIsAWarningUnlessTheScenarioSaysOtherwise) {
  set_command("'true'");
  EXPECT_THAT(sweep().out, HasSubstr("(warnings: idle)"));
  EXPECT_EQ(shell("verbatim run out/runs/*.json").status, 0);
  EXPECT_EQ(sweep("--set rules.idle=error").status, 1);
}

}  // namespace
}  // namespace verbatim::test
