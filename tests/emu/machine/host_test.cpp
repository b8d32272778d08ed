// Tests hosts with several GPUs and NICs.
#include "tests/support/command.hpp"

namespace verbatim::test {
namespace {

class Hosts : public CommandTest {
 protected:
  // Ranks 0 and 1 are on the first host. Each sends 10 MB to a rank on the second host.
  Outcome run_two_flows(const std::string& flags) const {
    return run(
        "fabric: {topology: {kind: star, hosts: 2}}\nhost: {gpus: 2}\nnic: {congestion_control: none}\n"
        "workloads: [{run_on: model, size: 10MB, flows: [{src: 0, dst: 2}, {src: 1, dst: 3}]}]\n",
        flags);
  }
};

TEST_F(Hosts, TwoFlowsTakeTwiceAsLongThroughASharedNic) {
  constexpr double kOneFlowNs = 204e3;  // 10 MB at 400 Gb/s
  for (const std::string mode : {"model", "cpu", "auto"}) {
    const Outcome shared = run_two_flows("--set workloads.0.run_on=" + mode);
    const Outcome separate = run_two_flows("--set host.nics=4 --set workloads.0.run_on=" + mode);
    ASSERT_EQ(shared.status + separate.status, 0) << shared << separate;
    EXPECT_NEAR(shared.metric("fct_max_ns"), 2 * kOneFlowNs, 10e3);
    EXPECT_NEAR(separate.metric("fct_max_ns"), kOneFlowNs, 10e3);
  }
  EXPECT_EQ(run_two_flows("--set host.nics=2 --set fabric.topology.kind=back_to_back").status, 0);
  EXPECT_EQ(run_two_flows("--set workloads.0.flows.0.dst=1").status, 0);
}

TEST_F(Hosts, ALinkFaultAffectsOneNicOrAllNicsOfAHost) {
  const auto flows_failed_without_link = [&](const std::string& link_end) {
    return run_two_flows("--set host.nics=2 --set 'faults=[{link_down: [" + link_end + ", switch0]}]'")
        .metric("flows_failed");
  };
  EXPECT_EQ(flows_failed_without_link("host0.nic1"), 1);
  EXPECT_EQ(flows_failed_without_link("host0"), 2);
  EXPECT_THAT(run_two_flows("--set host.nics=2 --set 'faults=[{link_down: [host0.nic2, switch0]}]'").err,
              HasSubstr("host0 to host1 (each with .nic0 to .nic1)"));
  EXPECT_THAT(run_two_flows("--set workloads.0.flows.0.dst=4").err, HasSubstr("has 4 GPUs"));
  EXPECT_THAT(run_two_flows("--set 'overrides=[{hosts: [2], mtu: 1024}]'").err, HasSubstr("has 2 hosts"));
}

TEST_F(Hosts, StockToolsSeeEveryNic) {
  const Outcome outcome = exec("sh -c 'ibv_devices; ibv_devinfo -d mlx5_2'", "--set host.nics=3");
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("mlx5_0"), HasSubstr("mlx5_1"), HasSubstr("PORT_ACTIVE"),
                                 Not(HasSubstr("mlx5_3"))));
}

TEST_F(Hosts, AProcessUsesSeveralGpus) {
  REQUIRE_CUDA();
  const Outcome outcome = exec(program("device_cases") + " several_gpus", "--set host.gpus=4");
  EXPECT_THAT(outcome.out, HasSubstr("several_gpus passed")) << outcome;
  EXPECT_THAT(outcome.finding("gpu-fault")["message"].get<std::string>(),
              AllOf(HasSubstr("rank 1"), HasSubstr("peer access is not enabled")));
  const auto list_visible_gpus = [&](const std::string& list) {
    return exec("env CUDA_VISIBLE_DEVICES=" + list + " " + program("device_cases") + " visible_gpus",
                "--set host.gpus=4")
        .out;
  };
  // As in CUDA, the list ends at its first invalid entry, so only GPUs 3 and 0 are visible.
  EXPECT_THAT(list_visible_gpus("3,0,9,1"), HasSubstr("cudaSuccess: 0000:90:00.0 0000:8A:00.0."));
  EXPECT_THAT(list_visible_gpus(""), HasSubstr("cudaErrorNoDevice:."));
}

}  // namespace
}  // namespace verbatim::test
