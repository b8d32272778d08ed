#include <sys/resource.h>

#include <csignal>

#include "study/report/report.hpp"
#include "tests/support/command.hpp"

namespace verbatim::test {
namespace {

using OutputFile = CommandTest;

// The limit on a file's size makes the signal come in the middle of the write, every time.
void write_until_signalled(const std::filesystem::path& file, int number) {
  static int chosen = 0;
  chosen = number;
  std::signal(number, SIG_DFL);
  std::signal(SIGXFSZ, [](int) { std::raise(chosen); });
  const rlimit limit{4096, 4096};
  setrlimit(RLIMIT_FSIZE, &limit);
  study::write_atomically(file, std::string(2 * limit.rlim_cur, 'x'));
}

TEST_F(OutputFile, ASignalDuringTheWriteLeavesTheOldFileAndNoOther) {
  for (const int number : {SIGTERM, SIGINT, SIGHUP}) {
    write("out/result.json", "old");
    EXPECT_EXIT(write_until_signalled(folder_ / "out/result.json", number), ::testing::KilledBySignal(number),
                "");
    EXPECT_EQ(shell("ls -A out").out, "result.json\n");
    EXPECT_EQ(read_text(folder_ / "out/result.json"), "old");
  }
}

}  // namespace
}  // namespace verbatim::test
