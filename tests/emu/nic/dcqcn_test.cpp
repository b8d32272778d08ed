// DCQCN's rate limiter against the equations of Zhu et al. (SIGCOMM 2015), and its effect on an incast.
#include "emu/nic/congestion/controls/dcqcn.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "tests/support/simulate.hpp"

namespace verbatim::nic {
namespace {

using test::Metric;
using test::metric;

// Sends one packet, and derives the limiter's rate from the gap that it demands before the next.
double measure_gbps(RateLimiter& limiter, Time now) {
  constexpr std::uint32_t kBytes = 1000;
  limiter.ready_at(now);  // handles the timers that have expired
  limiter.sent(now, kBytes);
  return 8 * kBytes / nanoseconds(limiter.ready_at(now) - now);
}

// `notified` delivers a CNP, which cuts the rate by the share alpha / 2. In the paper, alpha starts at 1 and
// decays by 1/256 in each period of 55 us without a CNP. The rate also rises once in each such period.
TEST(Dcqcn, CutsAndRecoversItsRateByThePapersEquations) {
  const Dcqcn dcqcn(DcqcnParameters::paper());
  const auto limiter = dcqcn.make_limiter(Rate::gbps(40));
  limiter->notified(0us);
  EXPECT_NEAR(measure_gbps(*limiter, 1us), 20, 1e-3);
  limiter->notified(50us);
  EXPECT_NEAR(measure_gbps(*limiter, 51us), 10, 1e-3);
  // Five steps of fast recovery approach 20 Gb/s. Each later step also adds 40 Mb/s to the target.
  double rate = 10;
  double target = 20;
  for (int step = 1; step <= 8; ++step) {
    if (step > 5) target += 0.04;
    rate = (rate + target) / 2;
    EXPECT_NEAR(measure_gbps(*limiter, 51us + step * 55us), rate, 1e-3) << "step " << step;
  }
  // Alpha has decayed in each of the eight periods without a CNP.
  limiter->notified(500us);
  EXPECT_NEAR(measure_gbps(*limiter, 501us), rate * (1 - std::pow(255.0 / 256, 8) / 2), 1e-3);
}

// By default alpha starts at 1023/1024, and there is at most one cut in 4 us, so the CNP at 3 us cuts
// nothing. After 300 us the rate rises halfway to the target, which is still the line rate.
TEST(Dcqcn, WithMlx5sDefaultsItCutsOncePerPeriodAndKeepsItsTargetRate) {
  const Dcqcn dcqcn({});
  const auto limiter = dcqcn.make_limiter(Rate::gbps(100));
  limiter->notified(0us);
  limiter->notified(3us);
  EXPECT_NEAR(measure_gbps(*limiter, 3us), 100 * (1 - 1023.0 / 2048), 1e-3);
  limiter->notified(4us);
  const double gbps_after_cuts = measure_gbps(*limiter, 5us);
  EXPECT_NEAR(gbps_after_cuts, 25, 0.5);
  EXPECT_NEAR(measure_gbps(*limiter, 305us), (gbps_after_cuts + 100) / 2, 1e-2);
}

TEST(Dcqcn, ALongIncastCausesNoPfcPauses) {
  const std::string scenario = R"(
fabric: {topology: {kind: star, hosts: 5}, link: {rate: 100Gbps}}
workloads: [{pattern: incast, size: 20MB, run_on: model}])";
  const study::Result with_dcqcn = test::simulate(scenario);
  const study::Result without_dcqcn = test::simulate(scenario, {"nic.congestion_control=none"});
  EXPECT_GT(metric(with_dcqcn, Metric::kCnps), 0);
  EXPECT_LE(metric(with_dcqcn, Metric::kCnps), metric(with_dcqcn, Metric::kEcnMarks));
  EXPECT_EQ(metric(with_dcqcn, Metric::kPfcPauses), 0);
  EXPECT_EQ(metric(without_dcqcn, Metric::kCnps), 0);
  EXPECT_GT(metric(without_dcqcn, Metric::kPfcPauses), 0);
  EXPECT_LT(metric(with_dcqcn, Metric::kQueuePeak), metric(without_dcqcn, Metric::kQueuePeak) / 4);
}

}  // namespace
}  // namespace verbatim::nic
