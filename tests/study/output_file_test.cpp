// Tests that output files never overwrite an input or each other, that they work with links, pipes and file
// descriptors, and that a failure to write is reported and leaves no partial file.
#include <fmt/core.h>

#include "tests/support/command.hpp"

namespace verbatim::test {
namespace {

class OutputFiles : public CommandTest {
 protected:
  OutputFiles() {
    write("flows.csv", kFlows);
    write("s.yaml", "{fabric: {}, workloads: [{file: flows.csv, run_on: model}]}");
  }
  Outcome run_with(const std::string& flags, const std::string& shell_prefix = "") const {
    return shell(shell_prefix + "\nverbatim run s.yaml " + flags);
  }

  static constexpr const char* kFlows = "src,dst,size\n0,1,1MB\n";
  // One flag for each code path that writes a file.
  static constexpr std::array kOutputFlags{"--json ", "--pcap ", "--trace ", "--seeds 1..2 --report "};
};

TEST_F(OutputFiles, AnInputIsProtectedUnderEveryPathThatLeadsToIt) {
  shell("ln -s flows.csv soft; ln flows.csv hard; ln -s . here");
  for (const std::string flag : kOutputFlags) {
    for (const char* path : {"flows.csv", "soft", "hard", "here/flows.csv", "new/../soft", "./s.yaml",
                             "/dev/fd/3 3>>flows.csv"}) {
      const Outcome outcome = run_with(flag + path);
      EXPECT_EQ(outcome.status, 2) << flag << path;
      EXPECT_THAT(outcome.err, HasSubstr("is an input of this run"));
    }
  }
  EXPECT_EQ(read_text(folder_ / "flows.csv"), kFlows);
}

TEST_F(OutputFiles, ProgramsScriptsAndPtxAreInputsToo) {
  write("bin/tool", "#!/bin/sh\n");
  write("job.sh", "");
  write("ptx/k.ptx", "");
  write("c.yaml", "{fabric: {}, workloads: [{command: [tool, --script=job.sh], ptx: ptx}]}");
  for (const std::string path : {"bin/tool", "job.sh", "ptx/k.ptx"}) {
    const std::string verbatim_with_tool = "chmod +x bin/tool; PATH=$PWD/bin:$PATH verbatim ";
    EXPECT_EQ(shell(fmt::format("{}run c.yaml --json {}", verbatim_with_tool, path)).status, 2) << path;
    EXPECT_EQ(
        shell(fmt::format("{}exec --ptx ptx --json {} -- tool job.sh", verbatim_with_tool, path)).status, 125)
        << path;
  }
  write("results.csv", kFlows);
  EXPECT_EQ(shell("verbatim sweep s.yaml --set workloads.0.file=results.csv --out .").status, 2);
  EXPECT_EQ(read_text(folder_ / "results.csv"), kFlows);
}

TEST_F(OutputFiles, AFileThatAScriptReadsOrStartsIsNotOverwritten) {
  write("bin/tool", "#!/bin/sh\ncat flows.csv\n");
  const Outcome outcome = shell(
      "chmod +x bin/tool; PATH=$PWD/bin:$PATH verbatim exec --allow-idle --pcap flows.csv --junit bin/tool "
      "--json result.json -- env tool");
  EXPECT_EQ(outcome.status, 125);
  EXPECT_EQ(shell("verbatim exec --allow-idle --seeds 1..2 --pcap flows.csv -- bin/tool").status, 125);
  EXPECT_EQ(read_text(folder_ / "flows.csv"), kFlows);
  EXPECT_EQ(read_text(folder_ / "bin/tool"), "#!/bin/sh\ncat flows.csv\n");
  EXPECT_EQ(outcome.result.at("verdict"), "pass");
}

TEST_F(OutputFiles, TwoOutputsCannotBeTheSameFile) {
  for (const char* flags : {"--json a --junit ./a", "--json a --pcap dangling", "--json b >b",
                            "--seeds 1..11 --jobs 1 --json 'r{seed}' --junit 'r1{seed}'"})
    EXPECT_THAT(run_with(flags, "ln -sf a dangling").err, HasSubstr("the same file as")) << flags;
  EXPECT_EQ(run_with("--json /dev/null --junit /dev/null").status, 0);
}

// `soft` is a symbolic link to `real`, and `hard` is a hard link to `twin`.
TEST_F(OutputFiles, AnOutputIsWrittenThroughLinksAndKeepsItsMode) {
  for (const std::string flag : kOutputFlags) {
    const Outcome outcome = run_with(
        fmt::format("{0}soft >/dev/null && verbatim run s.yaml {0}hard >/dev/null; "
                    "stat -c '%F %a' soft real twin; cmp hard twin; test -s real -a -s twin",
                    flag),
        "rm -f soft real hard twin; touch real twin; chmod 640 real twin; ln -s real soft; ln twin hard");
    EXPECT_EQ(outcome.out, "symbolic link 777\nregular file 640\nregular file 640\n") << flag;
    EXPECT_EQ(outcome.status, 0) << flag;
  }
  EXPECT_EQ(run_with("--json own >/dev/null; stat -c %a own", "touch own; chmod 600 own").out, "600\n");
}

TEST_F(OutputFiles, AnOutputCanBeAPipeOrADescriptor) {
  for (const std::string flag : kOutputFlags) {
    const std::string start_reader = "rm -f pipe; mkfifo pipe; timeout 20 cat pipe >got &";
    const Outcome outcome = run_with(flag + "pipe; wait; test -p pipe -a -s got", start_reader);
    EXPECT_EQ(outcome.status, 0) << flag;
  }
  EXPECT_THAT(run_with("--junit /dev/stdout >>log; cat log", "echo earlier >log").out,
              ::testing::MatchesRegex("earlier\n<\\?xml.*</testsuites>\ns.yaml: 2 hosts.*"));
}

TEST_F(OutputFiles, AFailedWriteGivesItsReasonAndOtherOutputsAreStillWritten) {
  // The test makes its own copy of /dev/full, because a faulty writer running as root could replace the real
  // one.
  shell("{ mknod full c 1 7 && : >full; } || ln -sf /dev/full full");
  for (const std::string flag : kOutputFlags) {
    const Outcome outcome = run_with(flag + "full");
    EXPECT_EQ(outcome.status, 3) << flag;
    EXPECT_THAT(outcome.err, HasSubstr("cannot write full: No space left on device"));
  }
  EXPECT_EQ(run_with("--pcap full --json result.json").result.at("verdict"), "pass");
  EXPECT_THAT(run_with("--json flows.csv/a/b").err, HasSubstr("Not a directory"));
}

TEST_F(OutputFiles, AFailedWriteLeavesTheOldFileAndNoTemporaryFile) {
  for (const char* flag : {"--json ", "--pcap ", "--trace "}) {
    write("out/file", "old");
    const Outcome outcome = shell(std::string("(ulimit -f 1; verbatim run s.yaml ") + flag +
                                  "out/file 2>&1) | tail -1; ls -A out");
    EXPECT_EQ(outcome.out, "verbatim: cannot write out/file: File too large\nfile\n") << flag;
    EXPECT_EQ(read_text(folder_ / "out/file"), "old");
  }
}

// A search is the series of runs that --seeds makes.
TEST_F(OutputFiles, ASignalDuringASearchLeavesNoTemporaryFile) {
  const Outcome outcome = shell(R"sh(mkdir out
verbatim exec --allow-idle --seeds 1..2 --pcap out/capture -- sh -c 'touch ready; sleep 100' & search=$!
until [ -e ready ]; do sleep 0.01; done; kill $search; wait $search; ls -A out)sh");
  EXPECT_EQ(outcome.out, "");
}

TEST_F(OutputFiles, StandardOutputThatCannotBeWrittenIsAFailure) {
  ASSERT_EQ(run_with("--json r.json").status, 0);
  for (const std::string command :
       {"run s.yaml", "run s.yaml --seeds 1..2", "check s.yaml", "sweep s.yaml --out o",
        "compare r.json r.json", "info", "--help", "--version"}) {
    const Outcome outcome = shell("verbatim " + command + " >/dev/full");
    EXPECT_EQ(outcome.status, 3) << command;
    EXPECT_THAT(outcome.err, HasSubstr("No space left on device")) << command;
  }
  EXPECT_THAT(run_with("--json result.json >&-").err, HasSubstr("cannot write standard output"));
}

}  // namespace
}  // namespace verbatim::test
