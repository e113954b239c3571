#include "core/commit/debouncer.h"

#include "gtest/gtest.h"

namespace mapperd::test {
namespace {

using namespace std::chrono_literals;

constexpr Instant kFirstChange{1h};

TEST(DebouncerTest, PostponingEnds) {
  Debouncer debouncer;
  EXPECT_FALSE(debouncer.Postpone(kFirstChange));
  debouncer.Add(1, kFirstChange);
  EXPECT_TRUE(debouncer.Postpone(kFirstChange + 20ms));
  EXPECT_EQ(debouncer.due(), kFirstChange + 1020ms);
  EXPECT_FALSE(debouncer.Postpone(kFirstChange + Debouncer::kMaxWait));
}

TEST(DebouncerTest, ALoneChangeIsQuickAndACrowdWaitsForQuiet) {
  Debouncer debouncer;
  Instant now = kFirstChange;
  EXPECT_EQ(debouncer.due(), tree::kNoTime);
  debouncer.Add(1, now);
  EXPECT_EQ(debouncer.due(), now + 20ms);
  debouncer.Add(1000, now);
  EXPECT_EQ(debouncer.due(), now + 2020ms);
  for (int i = 0; i < 14; ++i) debouncer.Add(100, now += 1s);
  EXPECT_EQ(debouncer.due(), kFirstChange + Debouncer::kMaxWait);
  debouncer.Clear();
  EXPECT_EQ(debouncer.due(), tree::kNoTime);
  debouncer.Add(1, now += 40s);
  EXPECT_EQ(debouncer.due(), now + 20ms);
}

}  // namespace
}  // namespace mapperd::test
