// The demo, as a user runs it.
#include <gmock/gmock.h>

#include <fstream>

#include "core/fabric/generate.h"
#include "core/formats/dump.h"
#include "tools/sim/files.h"
#include "tools/sim/process.h"

namespace mapperd::test {
namespace {

using testing::ContainsRegex;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;

class DemoTest : public testing::Test {
 protected:
  Command Demo(std::vector<std::string> arguments = {}) {
    arguments.insert(arguments.begin(), Built("bin/mapperd-demo"));
    return {.argv = std::move(arguments), .environment = {{"TMPDIR", temporary_.path()}}};
  }

  std::string Saved(const std::string& dump) {
    std::ofstream(files_ / "dump") << dump;
    return files_ / "dump";
  }

  std::string RunToTheEnd(const std::vector<std::string>& arguments) {
    const Finished outcome = test::Run(Demo(arguments), 4 * kDeadline).value();
    EXPECT_EQ(outcome.status, 0) << outcome.output << outcome.errors;
    EXPECT_THAT(outcome.output, EndsWith("Every promise was kept.\n"));
    return outcome.output;
  }

  std::string Refusal(const std::string& dump) {
    const Finished outcome = test::Run(Demo({dump})).value();
    EXPECT_EQ(outcome.status, 1);
    EXPECT_EQ(outcome.output, "");
    return outcome.errors;
  }

  // Nothing is left: no file, and no process, each of which works in the scratch folder.
  void TearDown() override {
    EXPECT_TRUE(std::filesystem::is_empty(temporary_.path()));
    for (const auto& process : std::filesystem::directory_iterator("/proc")) {
      std::error_code ignored;
      EXPECT_THAT(std::filesystem::read_symlink(process.path() / "cwd", ignored).string(),
                  Not(HasSubstr(temporary_.path().string())));
    }
  }

  ScratchDir temporary_;
  ScratchDir files_;
};

TEST_F(DemoTest, TakesEveryStepOnItsOwnFabric) {
  const std::string output = RunToTheEnd({});
  EXPECT_THAT(output, Not(HasSubstr("Left out")));
  EXPECT_THAT(output, ContainsRegex("ibnetdiscover +switches 80, adapters 128, links 384"));
  EXPECT_THAT(output, ContainsRegex("probes lost to that host +[1-9]"));
  EXPECT_THAT(output, ContainsRegex("routes between hosts that it broke +[1-9]"));
  EXPECT_THAT(output, ContainsRegex("routes between hosts that moved +[1-9]"));
}

TEST_F(DemoTest, TakesEveryStepOnASitesDump) {
  SKIP_WITHOUT_SITE_FILES();
  const std::string output = RunToTheEnd({SiteFile("sx6036-qdr-152.ibnet")});
  EXPECT_THAT(output, Not(HasSubstr("Left out")));
  EXPECT_THAT(output, ContainsRegex("ibnetdiscover +switches 8, adapters 144, links 192"));
}

TEST_F(DemoTest, SaysWhatItLeavesOutForOneHostOnOneSwitch) {
  FabricBuilder builder;
  builder.Connect(builder.AddSwitch("leaf", 4), builder.AddHost("alone"));
  const std::string output = RunToTheEnd({Saved(FormatDump(builder.Build()))});
  EXPECT_THAT(output, HasSubstr("Left out: there is only one host port"));
  EXPECT_THAT(output, HasSubstr("Left out: the only host runs OpenSM"));
}

TEST_F(DemoTest, TakesTheLargestIslandAndCutsNoLinkThatHasNoSpare) {
  FabricBuilder builder;
  const Guid left = builder.AddSwitch("left", 4);
  const Guid right = builder.AddSwitch("right", 4);
  builder.Connect(left, right);
  builder.Connect(left, builder.AddHost("ann"));
  builder.Connect(right, builder.AddHost("bob"));
  builder.Connect(builder.AddSwitch("island", 4), builder.AddHost("castaway"));
  const std::string output = RunToTheEnd({Saved(FormatDump(builder.Build()))});
  EXPECT_THAT(output, HasSubstr("Taking the largest: switches 2, adapters 2, links 3"));
  EXPECT_THAT(output, ContainsRegex("table blocks written +0 +ok"));
  EXPECT_THAT(output, HasSubstr("Left out: the probes cross no link"));
}

TEST_F(DemoTest, NamesWhatIsWrongWithADump) {
  EXPECT_THAT(Refusal(files_ / "missing"), HasSubstr("missing: No such file"));
  EXPECT_THAT(Refusal(Saved("\nSwitch 4 \"S-00")), HasSubstr("dump:2: cannot read this as a node"));
  FabricBuilder builder;
  builder.Connect(builder.AddHost("ann"), builder.AddHost("bob"));
  EXPECT_THAT(Refusal(Saved(FormatDump(builder.Build()))), HasSubstr("nowhere to run"));
}

TEST_F(DemoTest, CleansUpAfterASignal) {
  Command command = Demo();
  command.log = files_ / "log";
  Process demo = Process::Start(command).value();
  ASSERT_TRUE(WaitUntil([&] {
    return ReadFile(command.log, 1 << 20).value().find("Reboot a host") != std::string::npos;
  }));
  EXPECT_FALSE(std::filesystem::is_empty(temporary_.path()));
  EXPECT_EQ(demo.Stop(SIGTERM), 128 + SIGTERM);
}

TEST_F(DemoTest, CleansUpAfterItsReaderHasGone) {
  Command command = Demo();
  command.argv = {"bash", "-o", "pipefail", "-c", "\"$0\" | head -n 3", command.argv[0]};
  const Finished outcome = test::Run(command).value();
  EXPECT_THAT(outcome.output, HasSubstr("Start OpenSM"));
  EXPECT_NE(outcome.status, 0);
}

}  // namespace
}  // namespace mapperd::test
