#include "mapperd/coordinator/rebalance_advisor.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <fstream>
#include <future>

#include "absl/strings/match.h"
#include "common/base/log.h"
#include "core/fabric/generate.h"
#include "gtest/gtest.h"
#include "tools/sim/faults.h"
#include "tools/sim/files.h"
#include "tools/sim/process.h"

namespace mapperd::test {
namespace {

TEST(RebalanceAdvisorTest, RunsAtTheLowestPriority) {
  StatusRegistry registry({});
  const RebalanceAdvisor advisor(registry);
  EXPECT_TRUE(WaitUntil([] {
    const std::filesystem::directory_iterator threads("/proc/self/task");
    return std::any_of(begin(threads), end(threads), [](const auto& thread) {
      return getpriority(PRIO_PROCESS, std::stoi(thread.path().filename())) == 19;
    });
  }));
}

TEST(RebalanceAdvisorTest, ShowsItsAdviceAndWithdrawsIt) {
  StatusRegistry registry({});
  RebalanceAdvisor advisor(registry);
  advisor.Consider(std::make_shared<const Map>(RoutedMap(FatTree2(4))), /*even_if_small=*/true);
  EXPECT_TRUE(WaitUntil([&] { return registry.Read().notes.size() == 1; }));
  advisor.Withdraw();
  EXPECT_TRUE(WaitUntil([&] { return registry.Read().notes.empty(); }));
}

TEST(RebalanceAdvisorTest, AStopDoesNotWaitForAdvice) {
  const auto is_routing = std::make_shared<std::atomic<bool>>(false);
  std::promise<void> may_finish;
  StatusRegistry registry({});
  auto advisor = std::make_unique<RebalanceAdvisor>(
      registry, [is_routing, finish = may_finish.get_future().share()](const Fabric& fabric) {
        *is_routing = true;
        finish.wait();
        return RouteFabric(fabric);
      });
  advisor->Consider(std::make_shared<const Map>(RoutedMap(FatTree2(4))), /*even_if_small=*/true);
  EXPECT_TRUE(WaitUntil([&] { return is_routing->load(); }));
  const std::future<void> stop = std::async(std::launch::async, [&] { advisor.reset(); });
  EXPECT_EQ(stop.wait_for(std::chrono::seconds(10)), std::future_status::ready);
  may_finish.set_value();
}

// The last line that names the call, or a set that holds the call, decides.
TEST(RebalanceAdvisorTest, TheShippedUnitAllowsSetpriority) {
  std::ifstream unit(MAPPERD_UNIT_FILE);
  bool is_allowed = false;
  for (std::string line; std::getline(unit, line);) {
    if (!line.starts_with("SystemCallFilter=")) continue;
    for (const char* name : {"@system-service", "@resources", "setpriority"}) {
      if (absl::StrContains(line, name)) is_allowed = !line.starts_with("SystemCallFilter=~");
    }
  }
  EXPECT_TRUE(is_allowed);
}

// As a site's own unit might.
void DenySetpriorityAndRunAdvisor() {
  std::array<sock_filter, 4> filter = {
      {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
       BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_setpriority, 0, 1),
       BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
       BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
  const sock_fprog program{filter.size(), filter.data()};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0) {
    std::_Exit(2);
  }
  StartLog("info");
  StatusRegistry registry({});
  {
    const RebalanceAdvisor advisor(registry);
  }
  std::_Exit(0);
}

TEST(RebalanceAdvisorDeathTest, WarnsIfItsPriorityCannotBeLowered) {
  EXPECT_EXIT(DenySetpriorityAndRunAdvisor(), testing::ExitedWithCode(0),
              "setpriority: Operation not permitted");
}

}  // namespace
}  // namespace mapperd::test
