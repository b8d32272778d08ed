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
  Outcome run_with(const std::string& flags, const std::string& before = "") const {
    return shell(before + "\nverbatim run s.yaml " + flags);
  }

  static constexpr const char* kFlows = "src,dst,size\n0,1,1MB\n";
  // Each way in which a file is written.
  static constexpr std::array kWays{"--json ", "--pcap ", "--trace ", "--seeds 1..2 --report "};
};

TEST_F(OutputFiles, NoSpellingOfAnInputIsReplaced) {
  shell("ln -s flows.csv soft; ln flows.csv hard; ln -s . here");
  for (const std::string way : kWays) {
    for (const char* path : {"flows.csv", "soft", "hard", "here/flows.csv", "new/../soft", "./s.yaml",
                             "/dev/fd/3 3>>flows.csv"}) {
      const Outcome outcome = run_with(way + path);
      EXPECT_EQ(outcome.status, 2) << way << path;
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
    const std::string start = "chmod +x bin/tool; PATH=$PWD/bin:$PATH verbatim ";
    EXPECT_EQ(shell(fmt::format("{}run c.yaml --json {}", start, path)).status, 2) << path;
    EXPECT_EQ(shell(fmt::format("{}exec --ptx ptx --json {} -- tool job.sh", start, path)).status, 125)
        << path;
  }
  write("results.csv", kFlows);
  EXPECT_EQ(shell("verbatim sweep s.yaml --set workloads.0.file=results.csv --out .").status, 2);
  EXPECT_EQ(read_text(folder_ / "results.csv"), kFlows);
}

TEST_F(OutputFiles, WhatAScriptReadsOrStartsIsSpared) {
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

TEST_F(OutputFiles, NoneReplacesAnother) {
  for (const char* flags : {"--json a --junit ./a", "--json a --pcap dangling", "--json b >b",
                            "--seeds 1..11 --jobs 1 --json 'r{seed}' --junit 'r1{seed}'"})
    EXPECT_THAT(run_with(flags, "ln -sf a dangling").err, HasSubstr("the same file as")) << flags;
  EXPECT_EQ(run_with("--json /dev/null --junit /dev/null").status, 0);
}

TEST_F(OutputFiles, GoThroughLinksAndKeepTheirMode) {
  for (const std::string way : kWays) {
    const Outcome outcome = run_with(
        fmt::format("{0}soft >/dev/null && verbatim run s.yaml {0}hard >/dev/null; stat -c '%F %a' soft real "
                    "twin; cmp hard twin; test -s real -a -s twin",
                    way),
        "rm -f soft real hard twin; touch real twin; chmod 640 real twin; ln -s real soft; ln twin hard");
    EXPECT_EQ(outcome.out, "symbolic link 777\nregular file 640\nregular file 640\n") << way;
    EXPECT_EQ(outcome.status, 0) << way;
  }
  EXPECT_EQ(run_with("--json own >/dev/null; stat -c %a own", "touch own; chmod 600 own").out, "600\n");
}

TEST_F(OutputFiles, GoIntoPipesAndDescriptors) {
  for (const std::string way : kWays)
    EXPECT_EQ(run_with(way + "pipe; wait; test -p pipe -a -s got",
                       "rm -f pipe; mkfifo pipe; timeout 20 cat pipe >got &")
                  .status,
              0)
        << way;
  EXPECT_THAT(run_with("--junit /dev/stdout >>log; cat log", "echo earlier >log").out,
              ::testing::MatchesRegex("earlier\n<\\?xml.*</testsuites>\ns.yaml: 2 hosts.*"));
}

TEST_F(OutputFiles, AFailureGivesItsReasonAndSparesTheOthers) {
  // A device of its own, since a writer that went wrong under root would replace the machine's.
  shell("{ mknod full c 1 7 && : >full; } || ln -sf /dev/full full");
  for (const std::string way : kWays) {
    const Outcome outcome = run_with(way + "full");
    EXPECT_EQ(outcome.status, 3) << way;
    EXPECT_THAT(outcome.err, HasSubstr("cannot write full: No space left on device"));
  }
  EXPECT_EQ(run_with("--pcap full --json result.json").result.at("verdict"), "pass");
  EXPECT_THAT(run_with("--json flows.csv/a/b").err, HasSubstr("Not a directory"));
}

TEST_F(OutputFiles, OneThatCannotBeFinishedLeavesTheOldOneAndNoOther) {
  for (const char* way : {"--json ", "--pcap ", "--trace "}) {
    write("out/file", "old");
    const Outcome outcome = shell(std::string("(ulimit -f 1; verbatim run s.yaml ") + way +
                                  "out/file 2>&1) | tail -1; ls -A out");
    EXPECT_EQ(outcome.out, "verbatim: cannot write out/file: File too large\nfile\n") << way;
    EXPECT_EQ(read_text(folder_ / "out/file"), "old");
  }
}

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
