#include "emu/nic/congestion/controls/dcqcn.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "tests/support/simulate.hpp"

namespace verbatim::nic {
namespace {

using test::Metric;
using test::metric;

// From the gap that the limiter asks for behind a packet.
double gbps(RateLimiter& limiter, Time now) {
  limiter.ready_at(now);
  limiter.sent(now, 1000);
  return 8000 / nanoseconds(limiter.ready_at(now) - now);
}

// The equations of the paper, by hand.
TEST(Dcqcn, CutsAndRecoversAsThePaperSays) {
  const Dcqcn dcqcn(DcqcnParameters::paper());
  const auto limiter = dcqcn.make_limiter(Rate::gbps(40));
  limiter->notified(0us);
  EXPECT_NEAR(gbps(*limiter, 1us), 20, 1e-3);
  limiter->notified(50us);
  EXPECT_NEAR(gbps(*limiter, 51us), 10, 1e-3);
  // Five steps of fast recovery towards 20, then additive increase.
  double rate = 10;
  double target = 20;
  for (int step = 1; step <= 8; ++step) {
    target += step > 5 ? 0.04 : 0;
    rate = (rate + target) / 2;
    EXPECT_NEAR(gbps(*limiter, 51us + step * 55us), rate, 1e-3) << "step " << step;
  }
  // Alpha has decayed in each of the eight periods without a CNP.
  limiter->notified(500us);
  EXPECT_NEAR(gbps(*limiter, 501us), rate * (1 - std::pow(255.0 / 256, 8) / 2), 1e-3);
}

TEST(Dcqcn, Mlx5CutsOncePerPeriodAndKeepsItsTarget) {
  const Dcqcn dcqcn({});
  const auto limiter = dcqcn.make_limiter(Rate::gbps(100));
  limiter->notified(0us);
  limiter->notified(3us);
  EXPECT_NEAR(gbps(*limiter, 3us), 100 * (1 - 1023.0 / 2048), 1e-3);
  limiter->notified(4us);
  const double cut = gbps(*limiter, 5us);
  EXPECT_NEAR(cut, 25, 0.5);
  EXPECT_NEAR(gbps(*limiter, 305us), (cut + 100) / 2, 1e-2);
}

TEST(Dcqcn, CnpsKeepALongIncastOutOfPfc) {
  const std::string scenario = R"(
fabric: {topology: {kind: star, hosts: 5}, link: {rate: 100Gbps}}
workloads: [{pattern: incast, size: 20MB, run_on: model}])";
  const study::Result with = test::simulate(scenario);
  const study::Result without = test::simulate(scenario, {"nic.congestion_control=none"});
  EXPECT_GT(metric(with, Metric::kCnps), 0);
  EXPECT_LE(metric(with, Metric::kCnps), metric(with, Metric::kEcnMarks));
  EXPECT_EQ(metric(with, Metric::kPfcPauses), 0);
  EXPECT_EQ(metric(without, Metric::kCnps), 0);
  EXPECT_GT(metric(without, Metric::kPfcPauses), 0);
  EXPECT_LT(metric(with, Metric::kQueuePeak), metric(without, Metric::kQueuePeak) / 4);
}

}  // namespace
}  // namespace verbatim::nic
