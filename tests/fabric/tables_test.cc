// The tables in the simulated switches, judged by tools that are not ours.

#include "core/fabric/paths.h"
#include "fmt/core.h"
#include "tests/fabric/site_test.h"

namespace mapperd::test {
namespace {

// Every number that follows `marker` in `text`.
std::vector<std::uint64_t> NumbersAfter(const std::string& text, const std::string& marker,
                                        int base) {
  std::vector<std::uint64_t> numbers;
  for (auto at = text.find(marker); at != std::string::npos; at = text.find(marker, at + 1)) {
    numbers.push_back(std::strtoull(text.c_str() + at + marker.size(), nullptr, base));
  }
  return numbers;
}

class TablesTest : public SiteTest, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    if (GetParam().find('.') == std::string::npos) return void(Make(Must(Generate(GetParam()))));
    SKIP_WITHOUT_SITE_FILES();
    Make(SiteFabric(GetParam()));
  }

  // ibtracert prints "[OUT] -> switch port {GUID}[IN] ..." for each hop, and mapctl a JSON list.
  void ExpectSameRoute(const EndPort& from, const EndPort& to) {
    const std::string theirs =
        Must(OutputOf(Must(sim().At(site().head(), {"ibtracert", std::to_string(Raw(from.lid)),
                                                    std::to_string(Raw(to.lid))}))));
    const std::string ours = Mapctl({"route", ToString(from.guid), ToString(to.guid), "--json"});
    const std::vector<std::uint64_t> out_ports = NumbersAfter(theirs, "\n[", 10);
    ASSERT_GE(out_ports.size(), 2U) << theirs;
    std::vector<std::uint64_t> our_ports = NumbersAfter(ours, "\"out\":", 10);
    our_ports.pop_back();  // The receiver's is null.
    EXPECT_EQ(our_ports, out_ports) << theirs << ours;
    for (const std::uint64_t node : NumbersAfter(theirs, "switch port {", 16)) {
      EXPECT_THAT(ours, HasSubstr(ToString(Guid{node})));
    }
  }
};

TEST_P(TablesTest, EqualTheMapAndSatisfyIbdmchkAndIbtracert) {
  site().StartOpenSm(kWithPlugin, /*dumps=*/true);
  site().StartDaemon();
  const Map map = site().Settle(whole());
  ExpectSafeAndInSwitches(map);
  EXPECT_EQ(site().Status()->problems, "");

  const std::string verdict = Must(site().opensm().RunIbdmchk());
  const std::vector<const EndPort*> hosts = HostsInLeafOrder(map.fabric);
  const std::vector<std::uint64_t> scanned = NumbersAfter(verdict, "Scanned:", 10);
  ASSERT_FALSE(scanned.empty()) << verdict;
  EXPECT_GE(scanned[0], hosts.size() * (hosts.size() - 1));
  EXPECT_THAT(verdict, HasSubstr("no credit loops found"));
  EXPECT_THAT(verdict, Not(HasSubstr("-E-")));

  for (std::size_t i = 0; i < 8; ++i) {
    const std::size_t from = i * 7919 % hosts.size();
    const std::size_t to = (from + 1 + i * 104729 % (hosts.size() - 1)) % hosts.size();
    ExpectSameRoute(*hosts[from], *hosts[to]);
  }
}

INSTANTIATE_TEST_SUITE_P(Fabrics, TablesTest,
                         testing::Values("ft2-648-cut3", "ft3-1024-cut3", "torus-500", "hyperx-672",
                                         "dragonfly-1056", "dgx-ndr.ibnet", "psmn-x5-qdr.ibnet",
                                         "sx6036-qdr-152.ibnet", "ufm-lab-mixed.ibnet",
                                         "avakas.ports"),
                         [](const auto& test) {
                           std::string name = test.param;
                           std::ranges::replace_if(name, [](char c) { return !isalnum(c); }, '_');
                           return name;
                         });

using OutsideCheckTest = SiteTest;

TEST_F(OutsideCheckTest, IbdmchkAndTheVerifierBothSeeMinhopsCreditLoopOnATorus) {
  Make(Torus(5, 1));
  Must(site().StartOpenSm("routing_engine minhop\n", /*dumps=*/true).WaitForSubnetUp());
  EXPECT_THAT(Must(site().opensm().RunIbdmchk()), HasSubstr("credit loops in routing"));
  site().StartDaemon("");
  WaitForProblem("credit loop");
  const Finished verify = site().Mapctl({"verify"});
  EXPECT_EQ(verify.status, 1);
  EXPECT_THAT(verify.output, testing::ContainsRegex("switch[0-9]+ port [0-9]+ -> switch"));
}

TEST_F(OutsideCheckTest, OpenSmsFileEngineInstallsAPlan) {
  Make(CutCables(FatTree3(6), 5, 1));
  const std::filesystem::path folder = sim().directory();
  Must(ReplaceFile(folder / "dump", FormatDump(whole())));
  Mapctl({"plan", "--file", folder / "dump", "--lfts", folder / "lfts"});
  Must(site()
           .StartOpenSm(fmt::format("routing_engine file,no_fallback\nlfts_file {}\n",
                                    (folder / "lfts").string()))
           .WaitForSubnetUp());
  ExpectSafeAndInSwitches(RoutedMap(Must(sim().ReadFabric(site().head()))));
}

TEST_F(OutsideCheckTest, HopTablesEqualOpenSmsOwn) {
  for (const Fabric& fabric : {CutCables(FatTree3(8), 10, 1), RandomFabric(3, 70)}) {
    Make(fabric);
    const auto hop_tables = [&] {
      return Must(ReadFile(site().opensm().directory() / "opensm-lid-matrix.dump", 1 << 26));
    };
    Must(site().StartOpenSm("routing_engine minhop\n", /*dumps=*/true).WaitForSubnetUp());
    const std::string theirs = hop_tables();
    std::filesystem::remove(site().opensm().directory() / "opensm-lid-matrix.dump");
    Must(site().StartOpenSm(kWithPlugin, /*dumps=*/true).WaitForSubnetUp(2));
    EXPECT_EQ(site().opensm().CountInLog("mapperd tables configured"), 1);
    EXPECT_GT(std::ranges::count(theirs, '\n'), 70 * 70);
    EXPECT_TRUE(hop_tables() == theirs);

    const PortId cable = SwitchCables(fabric).back();
    Must(sim().Unlink(cable));
    site().opensm().process().Signal(
        SIGHUP);  // With no daemon, the traps may be lost on the cable.
    Must(site().opensm().WaitForSubnetUp(3));
    site().opensm().process().Stop();
    const std::string ours = hop_tables();
    const int ups = site().opensm().subnet_ups();
    Must(site().StartOpenSm("routing_engine minhop\n", /*dumps=*/true).WaitForSubnetUp(ups + 1));
    EXPECT_TRUE(ours != theirs);
    EXPECT_TRUE(ours == hop_tables());
  }
}

}  // namespace
}  // namespace mapperd::test
