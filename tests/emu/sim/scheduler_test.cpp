// The simulation core: the scheduler and its event queue, random streams, rates and small containers.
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

// Keeps the argument of each event that it handles.
struct Recorder final : Handler {
  void fire(std::uint64_t argument) override { arguments.push_back(argument); }
  std::vector<std::uint64_t> arguments;
};

// A component is a part of the model that schedules events. Its counter numbers them in the order in which it
// did so. A plain Time counts picoseconds.
TEST(Scheduler, OrdersEventsByTimeThenByComponentThenByCounter) {
  Scheduler scheduler(/*seed=*/1);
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
  EXPECT_THAT(recorder.arguments, ::testing::ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_EQ(scheduler.now(), 1s);
  EXPECT_THROW(first.schedule(1ms, recorder), std::logic_error);
}

// Returns an ordinary event. The lowest bit of `order` must be set, or it would be a background event, which
// does not keep a run going.
Event event_at(Time time, std::uint64_t order = 0) {
  return {.order = order | 1, .time = time, .handler = nullptr, .argument = 0};
}

// The queue keeps near events in a timing wheel, which is a ring of buckets that reaches 4.2 us ahead (see
// emu/sim/event_queue.hpp). The events are 20 ns apart, and cover nearly the whole wheel. A bitmap marks the
// buckets in use, and the values of `now` put the current bucket at each bit of one word of that bitmap.
TEST(EventQueue, PeekGivesTheEventsBeforeTheEndInOrder) {
  for (Time now = 1ns; now < 34ns; now += Time(500)) {
    EventQueue queue;
    queue.push(event_at(now), now);
    queue.pop();
    std::vector<Time> times;
    for (Time time = now + 4190ns; time > now; time -= 20ns) {
      queue.push(event_at(time), now);
      times.insert(times.begin(), time);
    }
    for (const Time end : {now + 1010ns, now + 10us}) {
      std::vector<Event> peeked;
      queue.peek(end, peeked);
      ASSERT_GE(peeked.size(), 50U);
      EXPECT_LT(peeked.back().time, end);
      EXPECT_TRUE(std::ranges::equal(peeked, std::span(times).first(peeked.size()), {}, &Event::time));
    }
  }
}

TEST(EventQueue, AgreesWithASortedSetForShortAndLongDelays) {
  std::mt19937_64 random(1);
  EventQueue queue;
  std::set<std::pair<Time, std::uint64_t>> expected;
  Time now{};
  for (int step = 0; step < 400'000; ++step) {
    const bool is_filling = step / 2000 % 2 == 0;
    const unsigned push_percent = is_filling ? 60 : 35;
    if (expected.empty() || random() % 100 < push_percent) {
      const std::uint64_t delay_bits = 1 + random() % 27;  // up to 134 us
      const Time delay(static_cast<std::int64_t>(random() >> (64 - delay_bits)));
      const Event event = event_at(now + delay, random());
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

// A fabric that cuts packets into small cells can put hundreds of events into each bucket of the timing
// wheel, in no order.
TEST(EventQueue, SortsBucketsThatOverflow) {
  std::mt19937_64 random(2);
  EventQueue queue;
  std::set<std::pair<Time, std::uint64_t>> expected;
  Time now{};
  for (int step = 0; step < 100'000; ++step) {
    const Time delay(static_cast<std::int64_t>(random() % 8000));
    const Event event = event_at(now + delay, random());
    queue.push(event, now);
    expected.emplace(event.time, event.order);
    if (step < 3000) continue;
    const Event first = queue.pop();
    ASSERT_EQ(std::pair(first.time, first.order), expected.extract(expected.begin()).value());
    now = first.time;
  }
}

TEST(Random, AStreamDependsOnlyOnTheSeedAndTheComponent) {
  const auto first_value_of_second_component = [](std::uint64_t seed, int earlier_draws) {
    Scheduler scheduler(seed);
    Component first(scheduler);
    Component second(scheduler);
    for (int draw = 0; draw < earlier_draws; ++draw) first.random().next();
    return second.random().next();
  };
  const std::uint64_t value = first_value_of_second_component(/*seed=*/1, /*earlier_draws=*/0);
  EXPECT_EQ(value, first_value_of_second_component(/*seed=*/1, /*earlier_draws=*/10));
  EXPECT_NE(value, first_value_of_second_component(/*seed=*/2, /*earlier_draws=*/0));
  // This is the first output of the reference SplitMix64 from the state 0.
  EXPECT_EQ(Random(/*seed=*/0, /*stream=*/0).next(), 0xe220a8397b1dcdaf);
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
