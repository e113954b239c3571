#include "core/commit/debouncer.h"

#include "gtest/gtest.h"

namespace mapperd::test {
namespace {

using namespace std::chrono_literals;

constexpr Instant kStart{1h};

TEST(DebouncerTest, PostponingEnds) {
  Debouncer debouncer;
  EXPECT_FALSE(debouncer.Postpone(kStart));
  debouncer.Add(1, kStart);
  EXPECT_TRUE(debouncer.Postpone(kStart + 20ms));
  EXPECT_EQ(debouncer.due(), kStart + 1020ms);
  EXPECT_FALSE(debouncer.Postpone(kStart + Debouncer::kMaxWait));
}

TEST(DebouncerTest, ALoneChangeIsQuickAndACrowdWaitsForQuiet) {
  Debouncer debouncer;
  Instant now = kStart;
  EXPECT_EQ(debouncer.due(), tree::kNoTime);
  debouncer.Add(1, now);
  EXPECT_EQ(debouncer.due(), now + 20ms);
  debouncer.Add(1000, now);
  EXPECT_EQ(debouncer.due(), now + 2020ms);
  for (int i = 0; i < 14; ++i) debouncer.Add(100, now += 1s);
  EXPECT_EQ(debouncer.due(), kStart + Debouncer::kMaxWait);
  debouncer.Clear();
  EXPECT_EQ(debouncer.due(), tree::kNoTime);
  debouncer.Add(1, now += 40s);
  EXPECT_EQ(debouncer.due(), now + 20ms);
}

}  // namespace
}  // namespace mapperd::test
