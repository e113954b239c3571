// mapctl as someone at a terminal meets it: a real pty from `script`, real bash, and real `man`.
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "common/codec/codec.h"
#include "core/fabric/generate.h"
#include "core/formats/dump.h"
#include "core/formats/tables.h"
#include "core/routing/router.h"
#include "tests/unit/api/fake_daemon.h"
#include "tests/unit/mapclient/own_map.h"
#include "tests/unit/mapctl/mapctl_test.h"

namespace mapperd::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

Map MapOf(const Fabric& fabric, std::uint64_t epoch = 1) {
  return {.cluster = "alpha",
          .epoch = Epoch{epoch},
          .mode = Mode::kRoute,
          .fabric = fabric,
          .routing = RouteFabric(fabric)};
}

class TerminalTest : public MapctlTest {
 protected:
  std::filesystem::path Folder() const override { return daemon_.run_dir(); }

  Command Shell(const std::string& script) const {
    return {{"env", "-i", "TERM=xterm", "LC_ALL=C.UTF-8", "HOME=" + Folder().string(),
             "MAPPERD_RUN_DIR=" + Folder().string(), "BUILD=" + Built("").string(),
             "PATH=" + Built("bin").string() + ":/usr/bin:/bin", "bash", "-c", script},
            {},
            Folder()};
  }
  std::string Output(const std::string& script) const {
    return test::Run(Shell(script)).value().output;
  }
  static std::string OnPty(const std::string& line) {
    return "script -qefc '" + line + "' /dev/null";
  }

  // For each of `lines`, the words after "mapctl" that a program gets if its keys are typed.
  void ExpectCompletions(const std::map<std::string, std::string>& lines) const {
    WriteFile("bashrc", R"(. /usr/share/bash-completion/bash_completion
                           . "$BUILD/completion/mapctl"
                           record() { until [[ $1 == mapctl ]]; do shift; done
                                      printf '[%s]' "${@:2}" >>got; echo >>got; })");
    std::string keys, wanted;
    for (const auto& [typed, words] : lines) {
      keys += typed + "\001record \n";  // Ctrl-A goes to the start of the line.
      wanted += words + '\n';
    }
    WriteFile("keys", keys + "exit\n");
    const std::string screen = Output("rm -f got; " + OnPty("bash --rcfile bashrc") + " <keys");
    EXPECT_EQ(FileText("got"), wanted) << screen;
  }

  // The values at the paths of `mapctl help --json` that end in `key`.
  std::vector<std::string> FromHelp(const std::string& key) const {
    std::vector<std::string> values;
    for (const auto& [path, json] : Json("help")) {
      if (!path.ends_with(key)) continue;
      values.push_back(
          absl::StrReplaceAll(json.substr(1, json.size() - 2), {{"\\\"", "\""}, {"\\u003e", ">"}}));
    }
    return values;
  }

  FakeDaemon daemon_;
};

TEST_F(TerminalTest, OnlyATerminalGetsColourAndNoNameSteersIt) {
  FabricBuilder builder;
  builder.Connect(builder.AddSwitch("\x1b[31m\xc2\x9b\x9b\xe2\x80\xae\xe2\x80\x8f", 4),
                  builder.AddHost("a"));
  daemon_.Commit(MapOf(builder.Build()));
  const std::string plain = Mapctl("links").output;
  EXPECT_THAT(plain, AllOf(HasSubstr(R"(\x1b[31m\xc2\x9b\x9b\xe2\x80\xae\xe2\x80\x8f)"),
                           Not(HasSubstr("\x1b"))));
  const std::string coloured = Output(OnPty("mapctl links 2>/dev/null"));
  EXPECT_THAT(coloured, HasSubstr("\x1b[32mActive\x1b[0m"));
  EXPECT_EQ(absl::StrReplaceAll(coloured,
                                {{"\x1b[32m", ""}, {"\x1b[1m", ""}, {"\x1b[0m", ""}, {"\r", ""}}),
            plain);
  for (const std::string setting : {"NO_COLOR=1", "TERM=dumb"}) {
    EXPECT_EQ(Output(OnPty(setting + " mapctl links 2>/dev/null") + " | tr -d '\r'"), plain);
  }
}

TEST_F(TerminalTest, ProgressShowsDuringAWaitAndGoesBeforeTheAnswer) {
  Command command = Shell(
      "exec " +
      OnPty("stty cols 33; mapctl status --wait 2>errors >piped & mapctl status --wait; wait"));
  command.log = Folder() / "screen";
  Process status = Process::Start(command).value();
  const std::string cut_to_fit = "\rmapctl: waiting for an installed\x1b[K";
  ASSERT_TRUE(WaitUntil([&] { return absl::StrContains(FileText("screen"), cut_to_fit); }));
  daemon_.Commit(MapOf(FatTree2(4)));
  EXPECT_EQ(status.Wait(), 0);
  EXPECT_THAT(FileText("screen"), HasSubstr("\r\x1b[KCluster "));
  EXPECT_EQ(FileText("errors"), "");
}

TEST_F(TerminalTest, BashCompletesCommandsOptionsFilesAndNames) {
  daemon_.Commit(MapOf(FatTree2(4)));
  WriteFile("site dump", Mapctl("generate ft2-18").output);
  ExpectCompletions({
      {"mapctl reb\t--dr\t", "[rebalance][--dry-run]"},
      {"mapctl help rol\t", "[help][rollback]"},
      {"mapctl export gr\t-o sit\t", "[export][graphviz][-o][site dump]"},
      {"mapctl hostfile --format=hy\t", "[hostfile][--format=hydra]"},
      {"mapctl route n\t1 s\t2", "[route][node0001][spine002]"},
      {"mapctl hosts l\t", "[hosts][l]"},
      {"mapctl hosts --file site\\ dump node0018\tx", "[hosts][--file][site dump][node0018][x]"},
      {"mapctl pick 2 --near node0001,n\t", "[pick][2][--near][node0001,node000]"},
      {"mapctl drain sw\tl\t", "[drain][switch][leaf00]"},
      {"sudo mapctl drain link leaf002\t4\tx", "[drain][link][leaf002:4][x]"},
      {"mapctl exec -- mapct\tstat\t", "[exec][--][mapctl][status]"},
  });
  daemon_.Stop();
  PublishAs(Folder(), FatTree2(4), {.name = "node0001"});
  ExpectCompletions({{"mapctl route no\t", "[route][node000]"}});
}

TEST_F(TerminalTest, ACompletedNameStaysText) {
  const std::string name = R"(a$(touch x) `touch x`;'"!! *\ {b,c}:=@~ é)";
  FabricBuilder builder;
  const Guid hub = builder.AddSwitch(name, 8);
  for (const char* other : {"b c", "b$d", "--force", "MF0;core1:MQM8700/U1", "e\n$(touch x)"}) {
    builder.Connect(hub, builder.AddSwitch(other, 4));
  }
  daemon_.Commit(MapOf(builder.Build()));
  ExpectCompletions({
      {"mapctl links a\t", "[links][" + name + "]"},
      {"mapctl links b\t$\t", "[links][b$d]"},
      {"mapctl links 'b \t", "[links][b c]"},
      {"mapctl links \"a\t\"", "[links][a]"},
      {"mapctl links c\t", "[links][core1]"},
      {"mapctl links e\t", R"([links][e\x0a$(touch x)])"},
  });
  EXPECT_FALSE(std::filesystem::exists(Folder() / "x"));
  EXPECT_THAT(Output("mapctl complete-line '' 'mapctl drain switch ' ''"),
              AllOf(HasSubstr("core1"), Not(HasSubstr("force"))));
  EXPECT_THAT(Output(R"(mapctl links 'e\x0a$(touch x)')"), HasSubstr("Active"));
}

TEST_F(TerminalTest, EveryExampleRuns) {
  const Map map = MapOf(FatTree2(20), 41);
  daemon_.Commit(map);
  daemon_.Commit(MapOf(map.fabric, 42));
  daemon_.OnApply([](const AdminChange&) { return ChangeOutcome{.epoch = Epoch{42}}; });
  WriteFile("site.ibnet", FormatDump(map.fabric));
  WriteFile("monday.map", EncodeMap(map));
  std::filesystem::create_directory(Folder() / "lfts");
  WriteFile("lfts/all", FormatTables(map.fabric, map.routing.routes));
  const std::vector<std::string> lines = FromHelp(".line");
  EXPECT_GE(lines.size(), FromHelp(".name").size());
  for (const std::string& line : lines) {
    // No launcher or scheduler is to be found, and the only process to look at is our own.
    std::string script = "export PATH=$BUILD/bin SLURM_NODELIST=node0001; " +
                         absl::StrReplaceAll(line, {{"pid:4711", "pid:$$"}});
    if (line.starts_with("mapctl watch")) script += " --file monday.map";  // So that it ends.
    const Finished outcome = test::Run(Shell(script)).value();
    const bool is_offline = absl::StrContains(line, "ibnet") || absl::StrContains(line, "-keys");
    // Of a dump, reach can only say that the hosts have no agent.
    if (is_offline && !line.starts_with("mapctl reach")) {
      EXPECT_EQ(outcome.status, 0) << line << '\n' << outcome.output << outcome.errors;
    } else {
      EXPECT_THAT(outcome.status, testing::AnyOf(0, 1, 3, 127)) << line << '\n' << outcome.errors;
    }
  }
}

TEST_F(TerminalTest, TheManPagesAreCleanAndHaveEveryCommand) {
  const auto page = [&](const std::string& name) {
    const Finished shown =
        test::Run(Shell("MANWIDTH=80 man --warnings=w -l $BUILD/man/" + name)).value();
    EXPECT_EQ(shown.errors, "") << name;
    EXPECT_THAT(shown.output,
                AllOf(Not(HasSubstr("](")), Not(HasSubstr("| ---")), Not(HasSubstr("**"))));
    EXPECT_EQ(test::Run(Shell("lexgrog $BUILD/man/" + name)).value().status, 0) << "for whatis";
    return shown.output;
  };
  const std::string mapctl = page("mapctl.1");
  for (const std::string& usage : FromHelp(".usage")) EXPECT_THAT(mapctl, HasSubstr(usage));
  EXPECT_THAT(mapctl, HasSubstr("mapctl pick 4 --near 'node[0001-0008]'"));
  EXPECT_THAT(page("mapperd.8"), AllOf(HasSubstr("--config FILE"), HasSubstr("--move-to-etcd")));
  EXPECT_THAT(page("mapperd.toml.5"), testing::ContainsRegex("hold_down\n +Default: \"10s\""));
  EXPECT_THAT(page("mapclient.3"), HasSubstr("mapc_snapshot_open"));
}

}  // namespace
}  // namespace mapperd::test
