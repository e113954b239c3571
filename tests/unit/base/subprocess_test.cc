#include "common/base/subprocess.h"

#include "common/base/files.h"
#include "gmock/gmock.h"

namespace mapperd {
namespace {

using namespace std::chrono_literals;

TEST(SubprocessTest, AProgramGetsOnlyTheGivenEnvironment) {
  const CapturedOutput run = RunAndCapture({{"env"}, {{"ONLY", "a b"}}}, 1min);
  EXPECT_EQ(run.output, "ONLY=a b\n");
  EXPECT_EQ(run.failure, "");
}

TEST(SubprocessTest, AFailureIsOneLineAndKeepsTheOutput) {
  const CapturedOutput run =
      RunAndCapture({{"sh", "-c", "echo out; echo first >&2; echo second >&2; exit 1"}}, 1min);
  EXPECT_EQ(run.output, "out\n");
  EXPECT_EQ(run.failure, "sh: first");
  EXPECT_EQ(RunAndCapture({{"./missing"}}, 1min).failure, "./missing: No such file or directory");
  EXPECT_EQ(RunAndCapture({{"sleep", "600"}}, 10ms).failure, "sleep: no answer in 0.01 s");
}

TEST(TemporaryFolderTest, IsPrivateAndGoesWithItsContents) {
  std::filesystem::path path;
  {
    const TemporaryFolder folder = TemporaryFolder::Create(testing::TempDir(), "test-").value();
    path = folder.path();
    EXPECT_EQ(std::filesystem::status(path).permissions(), std::filesystem::perms::owner_all);
    ASSERT_TRUE(ReplaceFile(path / "file", "text").ok());
  }
  EXPECT_FALSE(std::filesystem::exists(path));
  EXPECT_FALSE(TemporaryFolder::Create(path, "test-").ok());
}

}  // namespace
}  // namespace mapperd
