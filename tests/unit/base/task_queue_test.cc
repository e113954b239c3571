#include "common/base/task_queue.h"

#include "absl/synchronization/notification.h"
#include "gmock/gmock.h"

namespace mapperd {
namespace {

TEST(WorkerTest, UsersTakeTurns) {
  std::string order;
  absl::Notification begun;
  absl::Notification release;
  absl::Notification done;
  TaskQueue worker(3);
  ASSERT_TRUE(worker.Add([&] {
    begun.Notify();
    release.WaitForNotification();
  }));
  begun.WaitForNotification();
  for (const char job : {'a', 'b'}) EXPECT_TRUE(worker.Add([&order, job] { order += job; }, 1));
  EXPECT_TRUE(worker.Add([&] { done.Notify(); }, 1));
  EXPECT_FALSE(worker.Add([] {}, 1));
  EXPECT_TRUE(worker.Add([&] { order += 'X'; }, 2));
  release.Notify();
  done.WaitForNotification();
  EXPECT_EQ(order, "aXb");
}

}  // namespace
}  // namespace mapperd
