#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <functional>
#include <thread>

#include "gtest/gtest.h"

namespace mapperd::test {

#define SKIP_UNLESS_ROOT() \
  if (geteuid() != 0) GTEST_SKIP() << "needs root, to act as other users"

// Runs `act` on a thread that is another user's. Unlike libc's, the raw calls change no other
// thread.
inline void AsUser(uid_t user, gid_t group, const std::function<void()>& act) {
  std::jthread([&] {
    ASSERT_EQ(syscall(SYS_setgroups, 0, nullptr), 0);
    ASSERT_EQ(syscall(SYS_setresgid, group, group, group), 0);
    ASSERT_EQ(syscall(SYS_setresuid, user, user, user), 0);
    act();
  }).join();
}

}  // namespace mapperd::test
