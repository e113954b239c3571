// The real mapctl doctor, on real sites' dumps and on a scripted daemon.
#include "absl/strings/str_replace.h"
#include "common/rpc/api_client.h"
#include "common/rpc/api_messages.h"
#include "core/fabric/generate.h"
#include "core/formats/dump.h"
#include "tests/unit/api/fake_daemon.h"
#include "tests/unit/mapctl/mapctl_test.h"
#include "tools/sim/faults.h"

namespace mapperd::test {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using Kinds = std::map<std::string, int>;

class DoctorTest : public MapctlTest {
 protected:
  std::filesystem::path Folder() const override { return daemon_.run_dir(); }

  // The command for a site's dump, with its tables if it has any.
  std::string OnSite(const std::string& dump) const {
    const auto tables = SiteFile(dump).replace_extension("lfts");
    std::filesystem::remove(Folder() / "site");
    std::filesystem::create_symlink(SiteFile(""), Folder() / "site");
    return "doctor --file site/" + dump +
           (exists(tables) ? " --tables site/" + tables.filename().string() : "");
  }

  void Serve() {
    Map map = RoutedMap(FatTree2(4));
    map.epoch = Epoch{3};
    const Guid head = NodeCalled(map.fabric, "node0001 HCA-1").ports[1].guid;
    map.fabric = Fabric({map.fabric.nodes().begin(), map.fabric.nodes().end()},
                        {{head, SubnetManager::State::kMaster}});
    daemon_.Commit(map);
  }

  FakeDaemon daemon_;
};

// The counts of missing cables and of hosts were also taken from the dumps by other means.
TEST_F(DoctorTest, FindsInTheSitesDumpsWhatIsThereAndNoMore) {
  SKIP_WITHOUT_SITE_FILES();
  const std::map<std::string, Kinds> expected = {
      {"avakas.ports", {{"slow-link", 1}}},
      {"dgx-ndr.ibnet", {{"missing-uplink", 16}, {"unnamed-host", 74}}},
      {"lab-edr-errorline.ibnet", {{"slow-link", 1}}},
      {"manpage-voltaire-g.ibnet", {{"narrow-link", 2}, {"unnamed-host", 4}}},
      {"plafrim2-net0.ports", {{"unknown-routes", 1}, {"missing-uplink", 1}}},
      {"psmn-x5-qdr.ibnet", {{"unnamed-host", 89}}},
      {"putty-hdr.ibnet", {{"inactive-link", 631}, {"missing-uplink", 5}, {"unnamed-host", 103}}},
      {"selene-compute-hdr.ibnet", {{"missing-uplink", 29}}},
      {"sx6036-qdr-152.ibnet", {{"missing-uplink", 1}}},
      {"ufm-lab-mixed.ibnet", {}}};
  for (const auto& [dump, kinds] : expected) {
    Kinds found;
    const bool is_fine = kinds.size() == kinds.count("unnamed-host");
    for (const auto& [path, value] : Json(OnSite(dump), is_fine ? 0 : 1)) {
      if (path.ends_with(".kind")) ++found[value.substr(1, value.size() - 2)];
    }
    EXPECT_EQ(found, kinds) << dump;
  }
  // The site's name map lacks three adapters.
  EXPECT_THAT(Json(OnSite("psmn-x5-qdr.ibnet") + " --node-name-map site/psmn-x5.guid-hostname.map"),
              Has({{"findings", "3"}}));
}

TEST_F(DoctorTest, NamesBothEndsOfTheOneDdrLinkOfAvakas) {
  SKIP_WITHOUT_SITE_FILES();
  EXPECT_THAT(
      Mapctl(OnSite("avakas.ports"), 1).output,
      AllOf(HasSubstr("node008 HCA-1 port 1 - QLogic 12800-180 GUID=0x00066a00e8001310 L107 port "
                      "6 runs at 4x DDR"),
            HasSubstr("+24% random, +29% shift; `mapctl plan`")));
  EXPECT_THAT(Json(OnSite("avakas.ports"), 1),
              Has({{"ok", "false"},
                   {"findings.0.kind", "\"slow-link\""},
                   {"findings.0.cables.0.a.name", "\"node008 HCA-1\""},
                   {"findings.0.cables.0.b.guid", "\"0x00066a00ec002e04\""},
                   {"findings.0.cables.0.b.port", "6"}}));
}

TEST_F(DoctorTest, CallsThePairsOfPlafrimsIncompleteTableUnknown) {
  SKIP_WITHOUT_SITE_FILES();
  EXPECT_THAT(Mapctl(OnSite("plafrim2-net0.ports"), 1).output,
              AllOf(HasSubstr("lid-60.txt, the table of TS-i12k00066a00e30076ab, is incomplete, so "
                              "the routes of 2,115 pairs of hosts are unknown"),
                    Not(HasSubstr("unreachable"))));
  EXPECT_THAT(Json(OnSite("plafrim2-net0.ports"), 1), Has({{"host_pairs.unknown", "2115"},
                                                           {"host_pairs.unreachable", "0"},
                                                           {"balance.present", "null"}}));
}

TEST_F(DoctorTest, AdviceIsNoFailureAndOnlyItsFirstFewAreShown) {
  WriteFile("dump", absl::StrReplaceAll(FormatDump(FatTree2(4)), {{"\"node0", "\"localhost 0"}}));
  EXPECT_THAT(Mapctl("doctor --file dump").output,
              AllOf(HasSubstr("ADVICE unnamed-host (8)"), HasSubstr("and 3 more"),
                    Not(HasSubstr("localhost 0008")), HasSubstr("routes: there are no tables")));
  EXPECT_THAT(Mapctl("doctor --file dump --all").output, HasSubstr("localhost 0008"));
  EXPECT_THAT(Json("doctor --file dump"), Has({{"findings", "8"}, {"ok", "true"}}));
}

TEST_F(DoctorTest, ExaminesADumpThatOtherCommandsRefuseForADuplicateGuid) {
  WriteFile("dump",
            absl::StrReplaceAll(FormatDump(FatTree2(4)), {{"200000200000801", "200000200000101"}}));
  Mapctl("hosts --file dump", 1);
  EXPECT_THAT(Mapctl("doctor --file dump", 1).output,
              AllOf(HasSubstr("CRITICAL duplicate-guid"), HasSubstr("leaf004 port 2"),
                    HasSubstr("node0001 HCA-1 port 1 - leaf001 port 1")));
}

TEST_F(DoctorTest, SaysWhatTheDaemonSaysAndWhereToAskForTheRest) {
  daemon_.server().SetStatus({.problems = {{ProblemKind::kNoFabricAccess, "no adapter"}}});
  ExpectError("doctor", 1, "no map to examine: no adapter");
  Serve();
  EXPECT_THAT(Mapctl("doctor --master node0001").output, HasSubstr("No findings"));
  EXPECT_THAT(Mapctl("doctor --master node0002,node0003", 1).output, HasSubstr("does not name"));
  ExpectError("doctor --master nod0001", 1, "node0001");

  daemon_.server().SetStatus(
      {.problems = {{ProblemKind::kStoreFailed, "the disk is full"}}, .coordinator = "head2"});
  EXPECT_THAT(Mapctl("doctor", 1).output,
              AllOf(HasSubstr("the disk is full"),
                    HasSubstr("counters: only the coordinator watches links and counters: ask on "
                              "head2")));
}

TEST_F(DoctorTest, HealthArrivesWholeOrElseItsWorst) {
  const PortId port{Guid{7}, PortNum{3}};
  Health health{{{Guid{9}, port}},
                {{port, 4, Time(5s)}},
                {{port, Rise::Counter::kTransmitDiscards, 1, Time(1s), Time(2s), true}},
                10,
                20};
  const auto served = [&] {
    daemon_.server().SetStatus({.health = std::make_shared<Health>(health)});
    return ApiClient::Connect(Folder(), ApiClient::Role::kReader,
                              std::chrono::system_clock::now() + 60s)
        ->GetHealth()
        .value();
  };
  EXPECT_EQ(served(), health);

  while (health.rises.size() < 20 * kMaxHealthEntries) {
    health.rises.push_back({.port = port, .by = health.rises.size() + 1});
  }
  EXPECT_TRUE(std::ranges::equal(served().rises, std::span(health.rises).last(kMaxHealthEntries)));
}

}  // namespace
}  // namespace mapperd::test
