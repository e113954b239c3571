#include "common/base/event_loop.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <future>

#include "gmock/gmock.h"

namespace mapperd {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;

TEST(EventLoopTest, RunsPostedTasksInOrderBeforeItEnds) {
  std::vector<int> order;
  {
    EventLoop loop;
    for (int i = 0; i < 3; ++i) loop.Post([&, i] { order.push_back(i); });
  }
  EXPECT_THAT(order, ElementsAre(0, 1, 2));
}

TEST(EventLoopTest, ACallFromTheLoopItselfRunsAtOnce) {
  EventLoop loop;
  bool has_run = false;
  loop.Call([&] { loop.Call([&] { has_run = true; }); });
  EXPECT_TRUE(has_run);
}

TEST(EventLoopTest, ACallbackMayDestroyItsOwnSource) {
  EventLoop loop;
  const Descriptor always_readable(eventfd(1, EFD_CLOEXEC));
  std::vector<std::uint32_t> seen;
  std::promise<void> called;
  EventLoop::Source source;
  loop.Call([&] {
    source = loop.Watch(always_readable.get(), EPOLLIN, [&](std::uint32_t events) {
      source = {};
      seen.push_back(events);
      called.set_value();
    });
  });
  called.get_future().wait();
  loop.Call([] {});
  EXPECT_THAT(seen, ElementsAre(EPOLLIN));
}

TEST(EventLoopTest, ATimerFiresOnlyOnceArmedAndNeverEarly) {
  EventLoop loop;
  std::promise<Clock::time_point> fired;
  EventLoop::Source timer = loop.At(kNever, [&] { fired.set_value(Clock::now()); });
  const Clock::time_point due = Clock::now() + 5ms;
  timer.SetTime(due);
  EXPECT_GE(fired.get_future().get(), due);
}

TEST(EventLoopTest, ADescriptorThatCannotBeWatchedGivesAnEmptySource) {
  EventLoop loop;
  EXPECT_FALSE(loop.Watch(-1, EPOLLIN, [](std::uint32_t) {}));
}

}  // namespace
}  // namespace mapperd
