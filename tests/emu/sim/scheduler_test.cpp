#include "emu/sim/scheduler.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <deque>
#include <random>
#include <set>

#include "emu/sim/fifo.hpp"
#include "emu/sim/statistics.hpp"

namespace verbatim::sim {
namespace {

struct Recorder final : Handler {
  void fire(std::uint64_t argument) override { seen.push_back(argument); }
  std::vector<std::uint64_t> seen;
};

TEST(Scheduler, OrdersByTimeThenComponentThenCounter) {
  Scheduler scheduler(1);
  Component first(scheduler);
  Component second(scheduler);
  Recorder recorder;
  second.schedule(5ns, recorder, 4);
  second.schedule(5ns, recorder, 5);
  first.schedule(5ns, recorder, 2);
  first.schedule(1s, recorder, 6);
  first.schedule(5ns, recorder, 3);
  second.schedule(Time(4999), recorder, 1);
  scheduler.run();
  EXPECT_THAT(recorder.seen, ::testing::ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_EQ(scheduler.now(), 1s);
  EXPECT_THROW(first.schedule(1ms, recorder), std::logic_error);
}

// Events every 20 ns, for about as long as the wheel reaches, from a cursor at each place in a word of its
// bitmap.
TEST(EventQueue, AForecastIsInOrderAndEndsOnTime) {
  for (Time now = 1ns; now < 34ns; now += Time(500)) {
    EventQueue queue;
    queue.push({1, now, nullptr, 0}, now);
    queue.pop();
    std::vector<Time> times;
    for (Time time = now + 4190ns; time > now; time -= 20ns) {
      queue.push({1, time, nullptr, 0}, now);
      times.insert(times.begin(), time);
    }
    for (const Time end : {now + 1010ns, now + 10us}) {
      std::vector<Event> forecast;
      queue.forecast(end, forecast);
      ASSERT_GE(forecast.size(), 50U);
      EXPECT_LT(forecast.back().time, end);
      EXPECT_TRUE(std::ranges::equal(forecast, std::span(times).first(forecast.size()), {}, &Event::time));
    }
  }
}

TEST(EventQueue, AgreesWithASortedSetAtEveryDistance) {
  std::mt19937_64 random(1);
  EventQueue queue;
  std::set<std::pair<Time, std::uint64_t>> expected;
  Time now{};
  for (int step = 0; step < 400'000; ++step) {
    // The queue fills and drains in turn.
    if (expected.empty() || random() % 100 < (step / 2000 % 2 == 0 ? 60U : 35U)) {
      const Event event{random() | 1, now + Time(static_cast<std::int64_t>(random() >> (37 + random() % 27))),
                        nullptr, 0};
      queue.push(event, now);
      expected.emplace(event.time, event.order);
    } else {
      const Event event = queue.pop();
      ASSERT_EQ(std::pair(event.time, event.order), expected.extract(expected.begin()).value());
      now = event.time;
    }
    ASSERT_EQ(queue.empty(), expected.empty());
    if (!queue.empty() && step % 3 == 0) {
      ASSERT_EQ(queue.top()->time, expected.begin()->first);
    }
  }
}

// As the cells of a large scheduled fabric are: hundreds to a bucket, and in no order.
TEST(EventQueue, SortsCrowdedBuckets) {
  std::mt19937_64 random(2);
  EventQueue queue;
  std::set<std::pair<Time, std::uint64_t>> expected;
  Time now{};
  for (int step = 0; step < 100'000; ++step) {
    const Event event{random() | 1, now + Time(static_cast<std::int64_t>(random() % 8000)), nullptr, 0};
    queue.push(event, now);
    expected.emplace(event.time, event.order);
    if (step < 3000) continue;
    const Event first = queue.pop();
    ASSERT_EQ(std::pair(first.time, first.order), expected.extract(expected.begin()).value());
    now = first.time;
  }
}

TEST(Random, StreamsDependOnSeedAndComponentAlone) {
  const auto draw = [](std::uint64_t seed, int draws_by_the_first) {
    Scheduler scheduler(seed);
    Component first(scheduler);
    Component second(scheduler);
    while (draws_by_the_first-- > 0) first.random().next();
    return second.random().next();
  };
  EXPECT_EQ(draw(1, 0), draw(1, 10));
  EXPECT_NE(draw(1, 0), draw(2, 0));
  // The first output of the reference SplitMix64 from the state 0.
  EXPECT_EQ(Random(0, 0).next(), 0xe220a8397b1dcdaf);
}

TEST(Rate, SerializesToTheNearestPicosecond) {
  EXPECT_EQ(Rate::gbps(400).time_for(4178), Time(83'560));
  EXPECT_EQ(Rate::gbps(56).time_for(4178), Time(596'857));
  EXPECT_EQ(Rate::mbps(1).time_for(125'000), 1s);
}

TEST(Fifo, KeepsOrderWhileItGrowsAndWraps) {
  Fifo<int> fifo;
  std::deque<int> expected;
  for (int value = 0; value < 1000; ++value) {
    fifo.push_back(value);
    expected.push_back(value);
    if (value % 3 != 0) continue;
    ASSERT_EQ(fifo.pop_front(), expected.front());
    expected.pop_front();
  }
  EXPECT_EQ(fifo.size(), expected.size());
  EXPECT_EQ(fifo[17], expected[17]);
}

TEST(Percentile, TakesTheNearestRank) {
  const std::vector<int> sample{15, 20, 35, 40, 50};
  EXPECT_EQ(percentile<int>(sample, 40), 20);
  EXPECT_EQ(percentile<int>(sample, 50), 35);
  EXPECT_EQ(percentile<int>(sample, 99), 50);
}

}  // namespace
}  // namespace verbatim::sim
