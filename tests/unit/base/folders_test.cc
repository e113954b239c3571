#include "common/base/files.h"

#include <gmock/gmock.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/sim/files.h"
#include "tools/sim/maps.h"

namespace mapperd::test {
namespace {

using ::testing::HasSubstr;

TEST(LockFolderTest, ASecondDaemonIsToldTheFirstOnesPid) {
  const ScratchDir scratch;
  const std::filesystem::path folder = scratch / "var/mapperd";
  {
    const auto first = LockFolder(folder);
    ASSERT_OK(first);
    const std::string want = "is in use by another mapperd .pid " + std::to_string(getpid()) + ".:";
    EXPECT_EXIT(
        {
          std::cerr << LockFolder(folder).status();
          _exit(0);
        },
        testing::ExitedWithCode(0), folder.string() + " " + want);
  }
  ASSERT_OK(LockFolder(folder));
}

TEST(LockFolderTest, OthersMayEnterTheFolderButNotTakeItsLock) {
  const ScratchDir scratch;
  const mode_t mask = umask(077);
  const auto lock = LockFolder(scratch / "run/");
  umask(mask);
  ASSERT_OK(lock);
  using std::filesystem::perms;
  EXPECT_EQ(status(scratch / "run").permissions(), perms{0755});
  EXPECT_EQ(status(scratch / "run/mapperd.lock").permissions(), perms{0600});
  EXPECT_EQ(status(scratch.path()).permissions(), perms{0700});
}

TEST(LockFolderTest, AFileInTheWayIsNamed) {
  const ScratchDir scratch;
  ASSERT_OK(ReplaceFile(scratch / "run", "text"));
  EXPECT_THAT(LockFolder(scratch / "run").status().ToString(), HasSubstr("Not a directory"));
}

}  // namespace
}  // namespace mapperd::test
