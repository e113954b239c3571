#include "common/base/listener.h"

#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <set>

#include "gmock/gmock.h"
#include "tests/support/as_user.h"
#include "tools/sim/files.h"

namespace mapperd {
namespace {

using ::testing::HasSubstr;

class ListenerTest : public testing::Test {
 protected:
  // Greets each connection that it admits, and keeps it.
  absl::Status Start(Quota quota = {.total = 9, .for_one_user = 9}) {
    std::filesystem::permissions(scratch_.path(), std::filesystem::perms{0711});
    auto listener = Listener::Start(loop_, path_, {.mode = 0666}, quota,
                                    [this](Descriptor connection, uid_t user) {
                                      const MutexLock lock(mutex_);
                                      send(connection.get(), "!", 1, MSG_NOSIGNAL);
                                      users_.insert(user);
                                      taken_.push_back(std::move(connection));
                                    });
    if (!listener.ok()) return listener.status();
    listener_ = *std::move(listener);
    return absl::OkStatus();
  }

  static bool Greeted(const Descriptor& connection, int wait_ms = 30'000) {
    pollfd readable{.fd = connection.get(), .events = POLLIN};
    char greeting = 0;
    return poll(&readable, 1, wait_ms) == 1 && read(connection.get(), &greeting, 1) == 1;
  }

  int Admitted(int tries) {
    int admitted = 0;
    for (int i = 0; i < tries; ++i) admitted += Greeted(Dial(path_).value());
    return admitted;
  }

  test::ScratchDir scratch_;
  const std::filesystem::path path_ = scratch_ / "test.sock";
  Mutex mutex_;
  std::vector<Descriptor> taken_ ABSL_GUARDED_BY(mutex_);
  std::set<uid_t> users_ ABSL_GUARDED_BY(mutex_);
  EventLoop loop_;
  std::unique_ptr<Listener> listener_;
};

TEST_F(ListenerTest, AClosedConnectionFreesItsPlaceThoughItsNumberIsReused) {
  ASSERT_TRUE(Start({.total = 9, .for_one_user = 3}).ok());
  EXPECT_EQ(Admitted(5), 3);
  {
    const MutexLock lock(mutex_);
    const Descriptor other(socket(AF_UNIX, SOCK_STREAM, 0));
    ASSERT_GE(dup2(other.get(), taken_[0].get()), 0);
  }
  EXPECT_EQ(Admitted(3), 1);
}

TEST_F(ListenerTest, GreedyUsersLeaveRoomForOthers) {
  SKIP_UNLESS_ROOT();
  ASSERT_TRUE(Start({.total = 10, .for_one_user = 4, .reserved = 3, .light_user_limit = 2}).ok());
  std::vector<int> admitted;
  for (uid_t user = 60001; user <= 60005; ++user) {
    test::AsUser(user, user, [&] { admitted.push_back(Admitted(6)); });
  }
  EXPECT_THAT(admitted, testing::ElementsAre(4, 3, 2, 1, 0));
  const MutexLock lock(mutex_);
  EXPECT_THAT(users_, testing::ElementsAre(60001, 60002, 60003, 60004));
}

TEST_F(ListenerTest, AcceptsAgainAfterRunningOutOfDescriptors) {
  ASSERT_TRUE(Start().ok());
  sockaddr_un address{.sun_family = AF_UNIX};
  path_.native().copy(address.sun_path, sizeof address.sun_path - 1);
  const std::array callers = {Descriptor(socket(AF_UNIX, SOCK_STREAM, 0)),
                              Descriptor(socket(AF_UNIX, SOCK_STREAM, 0))};
  ASSERT_EQ(Admitted(1), 1);
  rlimit usual{};
  getrlimit(RLIMIT_NOFILE, &usual);
  const rlimit none{1, usual.rlim_max};
  setrlimit(RLIMIT_NOFILE, &none);
  for (const Descriptor& caller : callers) {
    EXPECT_EQ(connect(caller.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
  }
  EXPECT_FALSE(Greeted(callers[1], 50));
  setrlimit(RLIMIT_NOFILE, &usual);
  EXPECT_TRUE(Greeted(callers[1]));
}

TEST_F(ListenerTest, ReplacesAStaleSocketAndRemovesItsOwn) {
  ASSERT_EQ(mknod(path_.c_str(), S_IFSOCK | 0600, 0), 0);
  ASSERT_TRUE(Start().ok());
  EXPECT_EQ(Admitted(1), 1);
  listener_.reset();
  EXPECT_FALSE(std::filesystem::exists(path_));
}

TEST_F(ListenerTest, LeavesAnotherKindOfFileAlone) {
  ASSERT_TRUE(ReplaceFile(path_, "notes").ok());
  EXPECT_THAT(Start().ToString(), HasSubstr("cannot create the socket " + path_.string()));
  EXPECT_EQ(ReadFile(path_, 100).value(), "notes");
}

}  // namespace
}  // namespace mapperd
