#include "common/base/task_queue.h"

#include <latch>

#include "gmock/gmock.h"

namespace mapperd {
namespace {

TEST(TaskQueueTest, UsersTakeTurns) {
  std::string order;
  std::latch begun(1);
  std::latch release(1);
  std::latch done(1);
  TaskQueue queue(3);
  ASSERT_TRUE(queue.Add([&] {
    begun.count_down();
    release.wait();
  }));
  begun.wait();
  for (const char job : {'a', 'b'}) EXPECT_TRUE(queue.Add([&order, job] { order += job; }, 1));
  EXPECT_TRUE(queue.Add([&] { done.count_down(); }, 1));
  EXPECT_FALSE(queue.Add([] {}, 1));
  EXPECT_TRUE(queue.Add([&] { order += 'X'; }, 2));
  release.count_down();
  done.wait();
  EXPECT_EQ(order, "aXb");
}

}  // namespace
}  // namespace mapperd
