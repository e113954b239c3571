#include "mapperd/host/files.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <array>

#include "tests/support/files.h"

namespace mapperd::test {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kLimit = 1 << 20;

TEST(FilesTest, ReadsUpToTheLimitAndNoMore) {
  const ScratchDir dir;
  ASSERT_TRUE(ReplaceFile(dir / "a", std::string(kLimit, 'x')).ok());
  EXPECT_EQ(ReadFile(dir / "a", kLimit).value().size(), kLimit);
  EXPECT_TRUE(absl::IsOutOfRange(ReadFile(dir / "a", kLimit - 1).status()));
  EXPECT_EQ(ReadFile("/dev/zero", kLimit).status().message(),
            "/dev/zero is larger than the limit of 1 MiB");
}

TEST(FilesTest, AnErrorNamesThePathAndTheCause) {
  const ScratchDir dir;
  const absl::Status missing = ReadFile(dir / "a", kLimit).status();
  EXPECT_TRUE(absl::IsNotFound(missing));
  EXPECT_EQ(missing.message(),
            "cannot read " + (dir / "a").string() + ": No such file or directory");
  EXPECT_EQ(ReadFile(dir.path(), kLimit).status().message(),
            "cannot read " + dir.path().string() + ": Is a directory");
}

TEST(FilesTest, AReaderKeepsTheOldFile) {
  const ScratchDir dir;
  ASSERT_TRUE(ReplaceFile(dir / "a", "old").ok());
  fs::create_hard_link(dir / "a", dir / "held");
  ASSERT_TRUE(ReplaceFile(dir / "a", "new").ok());
  EXPECT_EQ(ReadFile(dir / "held", kLimit).value(), "old");
  EXPECT_EQ(ReadFile(dir / "a", kLimit).value(), "new");
  EXPECT_EQ(fs::status(dir / "a").permissions(), static_cast<fs::perms>(0644));
}

TEST(FilesTest, AFailureLeavesNoDraft) {
  const ScratchDir dir;
  fs::create_directory(dir / "a");
  EXPECT_FALSE(ReplaceFile(dir / "a", "new").ok());
  EXPECT_EQ(std::distance(fs::directory_iterator(dir.path()), {}), 1);
}

TEST(FilesTest, ASymbolicLinkStaysEvenIfItDangles) {
  const ScratchDir dir;
  fs::create_symlink("a", dir / "link");
  for (const char* bytes : {"first", "second"}) {
    ASSERT_TRUE(ReplaceFile(dir / "link", bytes).ok());
    EXPECT_TRUE(fs::is_symlink(dir / "link"));
    EXPECT_EQ(ReadFile(dir / "a", kLimit).value(), bytes);
  }
}

TEST(FilesTest, APipeIsWrittenInPlace) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  const Descriptor reader(ends[0]);
  {
    const Descriptor writer(ends[1]);
    ASSERT_TRUE(ReplaceFile("/dev/fd/" + std::to_string(writer.get()), "bytes").ok());
  }
  EXPECT_EQ(ReadFile("/dev/fd/" + std::to_string(reader.get()), kLimit).value(), "bytes");
}

TEST(FilesTest, StandardOutputThatAppendsToALogKeepsTheLog) {
  const ScratchDir dir;
  ASSERT_TRUE(ReplaceFile(dir / "log", "old ").ok());
  const Descriptor log(open((dir / "log").c_str(), O_WRONLY | O_APPEND));
  const Descriptor saved(dup(STDOUT_FILENO));
  dup2(log.get(), STDOUT_FILENO);
  const absl::Status status = ReplaceFile("/dev/stdout", "new");
  dup2(saved.get(), STDOUT_FILENO);
  EXPECT_TRUE(status.ok());
  EXPECT_EQ(ReadFile(dir / "log", kLimit).value(), "old new");
}

}  // namespace
}  // namespace mapperd::test
