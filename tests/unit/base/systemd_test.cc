#include "common/base/systemd.h"

#include <sys/socket.h>
#include <sys/un.h>

#include "common/base/files.h"
#include "gmock/gmock.h"
#include "tools/sim/files.h"

namespace mapperd {
namespace {

TEST(SupervisorTest, AStatusLineStaysTextAndStillFeedsTheWatchdog) {
  const test::ScratchDir folder;
  sockaddr_un address{.sun_family = AF_UNIX};
  (folder / "notify").string().copy(address.sun_path, sizeof address.sun_path - 1);
  const Descriptor systemd(socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0));
  ASSERT_EQ(bind(systemd.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
  setenv("NOTIFY_SOCKET", address.sun_path, 1);
  const auto heard = [&] {
    std::string message(1 << 16, '\0');
    message.resize(std::max<ssize_t>(recv(systemd.get(), message.data(), message.size(), 0), 0));
    return message;
  };
  NotifyAlive("node7\nSTOPPING=1");
  EXPECT_EQ(heard(), "WATCHDOG=1\nSTATUS=node7\\x0aSTOPPING=1");
  NotifyAlive(std::string(9000, '\xff'));
  EXPECT_THAT(heard(), testing::AllOf(testing::StartsWith("WATCHDOG=1\n"),
                                      testing::SizeIs(testing::Lt(4096))));
  unsetenv("NOTIFY_SOCKET");
}

TEST(SupervisorTest, TheWatchdogIsOffUnlessSystemdSetsIt) {
  unsetenv("WATCHDOG_PID");
  setenv("WATCHDOG_USEC", "30000000", 1);
  EXPECT_EQ(WatchdogInterval(), std::chrono::seconds(30));
  unsetenv("WATCHDOG_USEC");
  EXPECT_EQ(WatchdogInterval(), std::nullopt);
}

}  // namespace
}  // namespace mapperd
