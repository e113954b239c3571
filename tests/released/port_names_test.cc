// The released file of port names, which a daemon finds in `run_dir` after an upgrade.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/stat.h>

#include "common/base/files.h"
#include "mapperd/requests/local_name_registry.h"
#include "tests/released/released.h"
#include "tools/sim/files.h"

namespace mapperd::requests {
namespace {

TEST(ReleasedPortNamesTest, AreTakenUpAndSavedInTheSameFormat) {
  const test::ScratchDir run;
  std::filesystem::copy(test::ReleasedPath("names"), run / "names");
  std::filesystem::create_directory(run / "tethers");
  std::vector<Descriptor> publishers;
  for (const char* pipe :
       {"tethers/032ffcfdca7e27b322426dbbc1bcc7a2", "tethers/05453a90ac7369fd2ef4b81664073894"}) {
    ASSERT_EQ(mkfifo((run / pipe).c_str(), 0600), 0);
    publishers.emplace_back(open((run / pipe).c_str(), O_RDWR | O_CLOEXEC));
  }

  EventLoop loop;
  std::string reported;
  {
    const LocalNameRegistry registry(
        {.loop = loop,
         .run_dir = run.path(),
         .host = "agent1",
         .ask = [](const auto&, const auto&) {},
         .report = [&](std::string bytes) { reported = std::move(bytes); }});
  }
  const PublishedNames names = UnpackPublishedNames(reported).value();
  EXPECT_EQ(names.host, "agent1");
  EXPECT_THAT(names.entries,
              testing::ElementsAre(
                  NameEntry{"root", "ocean", "tag#0$port#4001$", false, 1798888394016},
                  NameEntry{"root", "atmosphere", "tag#0$port#4002$", true, 1798888394061}));

  // Only the count of changes differs, from 4 to 2^32 + 5, and with it the enclosing length.
  std::string expected = test::ReleasedBytes("names/holdings");
  expected.replace(31, 1, "\x85\x80\x80\x80\x10");
  expected[20] += 4;
  EXPECT_EQ(ReadFile(run / "names/holdings", 1 << 20).value(), expected);
}

}  // namespace
}  // namespace mapperd::requests
