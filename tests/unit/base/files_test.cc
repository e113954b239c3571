#include "common/base/files.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "tools/sim/files.h"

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
}

TEST(FilesTest, AFileIsNeverOpenToMoreUsersThanItsModeOrTheUmaskAllowed) {
  const ScratchDir dir;
  const auto mode_after = [&](const char* name, mode_t mask) {
    const mode_t usual = umask(mask);
    EXPECT_TRUE(ReplaceFile(dir / name, "text").ok());
    umask(usual);
    return static_cast<int>(fs::status(dir / name).permissions());
  };
  EXPECT_EQ(mode_after("open", 0), 0644);
  EXPECT_EQ(mode_after("open", 077), 0644);
  EXPECT_EQ(mode_after("private", 077), 0600);
  fs::permissions(dir / "private", fs::perms{0640});
  EXPECT_EQ(mode_after("private", 022), 0640);
}

TEST(FilesTest, AFileThatRootReplacesKeepsItsOwner) {
  if (geteuid() != 0) GTEST_SKIP() << "it needs root, to give a file away";
  const ScratchDir dir;
  ASSERT_TRUE(ReplaceFile(dir / "a", "old").ok());
  ASSERT_EQ(chown((dir / "a").c_str(), 4711, 4712), 0);
  ASSERT_TRUE(ReplaceFile(dir / "a", "new").ok());
  struct stat about{};
  ASSERT_EQ(stat((dir / "a").c_str(), &about), 0);
  EXPECT_EQ(std::pair(about.st_uid, about.st_gid), std::pair(4711U, 4712U));
}

TEST(FilesTest, AFailureLeavesNoDraft) {
  const ScratchDir dir;
  ASSERT_TRUE(ReplaceFile(dir / "a", "old").ok());
  rlimit usual{};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &usual), 0);
  const rlimit one_byte{.rlim_cur = 1, .rlim_max = usual.rlim_max};
  const sighandler_t handler = std::signal(SIGXFSZ, SIG_IGN);
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &one_byte), 0);
  const absl::Status too_large = ReplaceFile(dir / "a", "new");
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &usual), 0);
  ASSERT_NE(std::signal(SIGXFSZ, handler), SIG_ERR);

  EXPECT_FALSE(too_large.ok());
  EXPECT_EQ(ReadFile(dir / "a", kLimit).value(), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(dir.path()), {}), 1);
}

TEST(FilesTest, AFolderIsNamedAsTheCause) {
  const ScratchDir dir;
  for (const fs::path& folder : {dir.path(), dir / "", dir / "."}) {
    EXPECT_EQ(ReplaceFile(folder, "new").message(),
              "cannot write " + folder.string() + ": Is a directory");
  }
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
