// Tests how a rank finds its place in a job from the environment of torchrun, mpirun or srun.
#include <cstdlib>
#include <map>

#include "core/detail/bootstrap/launcher.hpp"
#include "core/error.hpp"
#include "tests/support/command.hpp"

namespace verbatim::test {
namespace {

// Calls read_launch_info() with only `variables` in the environment, because these tests may themselves run
// inside a job. Returns "RANK/SIZE local LOCAL_RANK at ADDRESS:PORT", or the message of the error. Where
// gdaki chooses the port itself, the tests check only its first digit.
std::string describe_launch(const std::vector<std::string>& variables) {
  std::vector<char*> entries;
  entries.reserve(variables.size() + 1);
  for (const std::string& variable : variables) entries.push_back(const_cast<char*>(variable.c_str()));
  entries.push_back(nullptr);
  char** const saved_environment = std::exchange(environ, entries.data());
  std::string text;
  try {
    const auto [rank, size, local, address, port] = gdaki::detail::read_launch_info();
    text = std::to_string(rank) + "/" + std::to_string(size) + " local " + std::to_string(local) + " at " +
           address + ":" + std::to_string(port);
  } catch (const gdaki::Error& error) {
    text = error.what();
  }
  environ = saved_environment;
  return text;
}

using ::testing::StartsWith;

TEST(Launcher, UnderTorchrunTheBootstrapUsesTheNextPort) {
  EXPECT_EQ(describe_launch({"RANK=5", "WORLD_SIZE=8", "LOCAL_RANK=1", "MASTER_ADDR=a", "MASTER_PORT=29500",
                             "TORCHELASTIC_RUN_ID=none", "SLURM_PROCID=1", "SLURM_NTASKS=2"}),
            "5/8 local 1 at a:29501");
}

TEST(Launcher, MpirunNeedsAnAddressOnlyAcrossHosts) {
  const std::vector<std::string> on_two_hosts{"OMPI_COMM_WORLD_RANK=3", "OMPI_COMM_WORLD_SIZE=4",
                                              "OMPI_COMM_WORLD_LOCAL_RANK=1", "OMPI_COMM_WORLD_LOCAL_SIZE=2"};
  EXPECT_THAT(describe_launch(on_two_hosts), HasSubstr("mpirun -x MASTER_ADDR"));
  std::vector<std::string> in_a_job = on_two_hosts;
  in_a_job.insert(in_a_job.end(),
                  {"SLURM_JOB_NODELIST=n[1-2]", "SLURM_STEP_NODELIST=n2", "SLURM_PROCID=0", "GDAKI_PORT=7"});
  EXPECT_EQ(describe_launch(in_a_job), "3/4 local 1 at n1:7");
  EXPECT_THAT(describe_launch({"PMI_RANK=1", "PMI_SIZE=2", "MPI_LOCALRANKID=1", "MPI_LOCALNRANKS=2"}),
              StartsWith("1/2 local 1 at 127.0.0.1:2"));
}

TEST(Launcher, SlurmGivesEachStepItsOwnPort) {
  const auto step = [](const std::string& id) {
    return describe_launch({"SLURM_PROCID=9", "SLURM_NTASKS=16", "SLURM_LOCALID=1", "SLURM_JOB_ID=77",
                            "SLURM_STEP_ID=" + id, "SLURM_JOB_NODELIST=gpu[01-09]",
                            "SLURM_STEP_NODELIST=gpu[07-08]"});
  };
  EXPECT_THAT(step("0"), StartsWith("9/16 local 1 at gpu07:2"));
  EXPECT_NE(step("0"), step("1"));
}

TEST(Launcher, TheFirstHostOfASlurmNodeListIsFound) {
  for (const auto& [list, first] : std::map<std::string, std::string>{
           {"a", "a"}, {"a1,b2", "a1"}, {"n[3,5-7],m1", "n3"}, {"r[1-2]n[08-16]-ib,x", "r1n08-ib"}}) {
    EXPECT_EQ(gdaki::detail::first_slurm_host(list), first);
  }
}

TEST(Launcher, MissingOrInvalidVariablesAreNamedInTheError) {
  EXPECT_THAT(describe_launch({}), HasSubstr("torchrun, mpirun or srun"));
  EXPECT_EQ(describe_launch({"RANK=0"}), "WORLD_SIZE is not set");
  EXPECT_THAT(describe_launch({"RANK=one", "WORLD_SIZE=1"}), HasSubstr("RANK is 'one'"));
}

using Bootstrap = CommandTest;

// There are two hosts with two GPUs each. The emulator places each rank on a host by its rank number.
TEST_F(Bootstrap, SlurmVariablesAloneAreEnoughToStartAJob) {
  REQUIRE_CUDA();
  write("job.sh", "for rank in 0 1 2 3; do SLURM_PROCID=$rank SLURM_LOCALID=$((rank % 2)) " +
                      program("edge_cases") + " ring & done; wait");
  const Outcome outcome =
      exec("env SLURM_NTASKS=4 SLURM_JOB_ID=$$ SLURM_STEP_NODELIST=localhost sh job.sh", "--set host.gpus=2");
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out,
              AllOf(HasSubstr("2 to 3: peer"), HasSubstr("1 to 2: rc"), HasSubstr("ring passed")));
}

}  // namespace
}  // namespace verbatim::test
