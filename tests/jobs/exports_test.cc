// Feeds the output of mapctl export to the programs that it is meant for: slurmctld, ibsim and dot.
#include <regex>
#include <set>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "core/fabric/cabling.h"
#include "core/fabric/generate.h"
#include "core/fabric/hosts.h"
#include "core/formats/dump.h"
#include "core/formats/host_list.h"
#include "core/util/printable.h"
#include "fmt/core.h"
#include "gmock/gmock.h"
#include "tools/sim/simulator.h"

namespace mapperd::test {
namespace {

using Names = std::set<std::string>;
using Words = std::vector<std::string>;
using testing::HasSubstr;

const Words kHostileNames = {"twin",
                             "twin",
                             "leaf[1-9],x",
                             "a\" Nodes=evil #\\",
                             "\\N \\G \\n \\l",
                             "<b>html</b> &amp; {a|b}",
                             "two\nSwitchName=lines",
                             "w=0 lid 9 lmc 7 \x1b[2J \xff \uffff",
                             "MF0;" + std::string(60, '9'),
                             ""};

// One spine, with a leaf for each of kHostileNames. Each leaf has a host called "nodeN", and an
// adapter with the leaf's own name.
Fabric HostileFabric() {
  FabricBuilder builder;
  const Guid spine = builder.AddSwitch("root", 16);
  int hosts = 0;
  for (const std::string& name : kHostileNames) {
    const Guid leaf = builder.AddSwitch(name, 4);
    const Guid adapter = builder.AddAdapter(name);
    if (name != "twin") builder.node(leaf).mapped_name = builder.node(adapter).mapped_name = name;
    for (const Guid peer : {spine, adapter, builder.AddHost(fmt::format("node{}", ++hosts))}) {
      builder.Connect(leaf, peer);
    }
  }
  return builder.Build();
}

std::string TextOf(const std::filesystem::path& file) { return ReadFile(file, 1 << 24).value(); }

// Returns the names listed under `key` in each "SwitchName=" line that has that key.
std::map<std::string, Names> Listed(const std::string& text, const std::string& key) {
  std::map<std::string, Names> lists;
  for (const auto line : absl::StrSplit(text, '\n')) {
    std::map<std::string, std::string> fields;
    for (const auto field : absl::StrSplit(line, ' ')) fields.insert(absl::StrSplit(field, '='));
    if (!fields.contains("SwitchName") || !fields.contains(key)) continue;
    const std::vector<ListedHost> names = ParseHosts(key, fields[key]).value();
    for (const ListedHost& name : names) lists[fields["SwitchName"]].insert(name.name);
  }
  return lists;
}

class ExportsTest : public testing::Test {
 protected:
  Finished Shell(const std::string& script) const {
    return test::Run({.argv = {"sh", "-ec", script},
                      .environment = {{"MAPCTL", Built("bin/mapctl")}},
                      .directory = scratch_.path()})
        .value();
  }

  // Runs `mapctl export ARGUMENTS` on `fabric`.
  Finished Export(const Fabric& fabric, const std::string& arguments, int status = 0) const {
    Write("dump", FormatDump(fabric));
    Finished run = Shell("\"$MAPCTL\" export --file dump " + arguments);
    EXPECT_EQ(run.status, status) << arguments << '\n' << run.errors;
    return run;
  }

  void Write(const std::string& name, const std::string& text) const {
    ASSERT_TRUE(ReplaceFile(scratch_ / name, text).ok());
  }

  static Fabric Site(const std::string& name) {
    return ParseDump(name, TextOf(SiteFile(name))).value();
  }

  ScratchDir scratch_;
};

class SlurmTopologyTest : public ExportsTest {
 protected:
  struct Loaded {
    std::string shown;  // The output of `scontrol show topology`.
    std::string complaints;
  };

  void SetUp() override {
    if (Shell("unshare --net true").status != 0) GTEST_SKIP() << "needs root, to make namespaces";
  }

  // Starts a slurmctld with these nodes, alone in namespaces that end with it.
  Loaded Load(const std::string& topology, const Names& nodes) const {
    std::string settings = fmt::format(R"(ClusterName=test
SlurmctldHost=controller(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
StateSaveLocation={0}
SlurmctldLogFile={0}/log
SlurmctldPidFile={0}/pid
MailProg=/bin/true
MessageTimeout=60
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
TopologyPlugin=topology/tree
PartitionName=all Nodes=ALL Default=YES
)",
                                       scratch_.path().string());
    int port = 20'000;
    for (const std::string& node : nodes) {
      settings += fmt::format("NodeName={} NodeAddr=127.0.0.1 Port={}\n", node, ++port);
    }
    Write("slurm.conf", settings);
    Write("topology.conf", topology);
    Write("log", "");
    // getaddrinfo treats a host that has only 127.0.0.1 as having no IPv4.
    const Finished run = Shell(R"(export SLURM_CONF=$PWD/slurm.conf PATH=$PATH:/usr/sbin
      exec unshare --net --uts --pid --kill-child sh -ec '
        hostname controller; ip link set lo up; ip address add 127.0.0.2/8 dev lo; slurmctld -c
        until grep -q "Running as primary\|fatal" log; do sleep 0.02; done
        grep -q fatal log || scontrol show topology')");
    EXPECT_EQ(run.status, 0) << run.errors;
    Loaded loaded{run.output};
    const std::regex complaint("error|warning|fatal|topology:", std::regex::icase);
    const std::regex of_the_machine("state file|state save file|High latency");
    const Words lines = absl::StrSplit(TextOf(scratch_ / "log"), '\n');
    for (const std::string& line : lines) {
      if (std::regex_search(line, complaint) && !std::regex_search(line, of_the_machine)) {
        loaded.complaints += line + '\n';
      }
    }
    return loaded;
  }

  // Returns the hosts of each leaf.
  std::map<std::string, Names> ExpectTaken(const Fabric& fabric, const Names& nodes,
                                           const std::string& options = "") const {
    const std::string topology = Export(fabric, "slurm-tree " + options).output;
    const Loaded loaded = Load(topology, nodes);
    EXPECT_EQ(loaded.complaints, "");
    EXPECT_EQ(Listed(loaded.shown, "Switches"), Listed(topology, "Switches"));
    std::map<std::string, Names> leaves = Listed(topology, "Nodes");
    std::map<std::string, Names> shown = Listed(loaded.shown, "Nodes");
    for (const auto& [leaf, hosts] : leaves) EXPECT_EQ(shown[leaf], hosts) << leaf;
    EXPECT_THAT(shown, testing::Contains(testing::Pair(testing::_, nodes)));
    return leaves;
  }

  static Names NamedHosts(const Fabric& fabric) {
    Names names;
    for (const Host& host : HostsOf(fabric)) {
      if (host.source != NameSource::kGuid) names.insert(host.name);
    }
    return names;
  }
};

TEST_F(SlurmTopologyTest, TakesFabricsWithRails) {
  SKIP_WITHOUT_SITE_FILES();
  for (const auto& [name, hosts] :
       {std::pair("dgx-ndr.ibnet", 120U), std::pair("selene-compute-hdr.ibnet", 469U)}) {
    SCOPED_TRACE(name);
    const Fabric fabric = Site(name);
    const Names nodes = NamedHosts(fabric);
    EXPECT_EQ(nodes.size(), hosts);
    ExpectTaken(fabric, nodes);
  }
}

TEST_F(SlurmTopologyTest, PsmnsLeavesAreThoseOfItsOwnFile) {
  SKIP_WITHOUT_SITE_FILES();
  Write("names", TextOf(SiteFile("psmn-x5.guid-hostname.map")));
  const Fabric fabric = Site("psmn-x5-qdr.ibnet");
  EXPECT_THAT(Export(fabric, "slurm", 1).errors, HasSubstr("--node-name-map"));

  // The site calls a switch "S-GUID", and lists adapters that its map lacks as "H-GUID".
  std::map<std::string, Names> theirs;
  Names nodes;
  for (auto [leaf, hosts] : Listed(TextOf(SiteFile("psmn-x5.topology.conf")), "Nodes")) {
    std::erase_if(hosts, [](const std::string& host) { return host.starts_with("H-"); });
    nodes.insert(hosts.begin(), hosts.end());
    theirs["switch" + leaf.substr(1)] = hosts;
  }
  EXPECT_EQ(theirs.size(), 6U);
  EXPECT_EQ(ExpectTaken(fabric, nodes, "--node-name-map names"), theirs);
}

TEST_F(SlurmTopologyTest, TakesHostileNamesAndComplainsOfPlantedFaults) {
  Names nodes;
  for (std::size_t i = 1; i <= kHostileNames.size(); ++i) nodes.insert(fmt::format("node{}", i));
  EXPECT_EQ(ExpectTaken(HostileFabric(), nodes).size(), kHostileNames.size());

  for (const auto& [topology, complaint] : std::map<std::string, std::string>{
           {"SwitchName=a Nodes=n1\nSwitchName=b Nodes=n2\n", "no switch can reach all nodes"},
           {"SwitchName=a Nodes=n[1-3]\n", "Invalid hostnames"},
           {"SwitchName=a Nodes=n1\n", "lack access"},
           {"SwitchName=a Nodes=n1\nSwitchName=a Nodes=n2\n", "already been defined"}}) {
    EXPECT_THAT(Load(topology, {"n1", "n2"}).complaints, HasSubstr(complaint));
  }
}

TEST_F(ExportsTest, IbsimRunsTheSameFabric) {
  SKIP_WITHOUT_SITE_FILES();
  for (const Fabric& fabric : {HostileFabric(), Site("ufm-lab-mixed.ibnet"), Site("avakas.ports"),
                               Site("manpage-voltaire-g.ibnet"), Site("sx6036-qdr-152.ibnet")}) {
    const std::string text = Export(fabric, "ibnetdiscover").output;
    const Fabric read = ParseDump("export", text).value();
    EXPECT_TRUE(read == fabric);
    ASSERT_EQ(FormatDump(read), text);  // The simulator gets this text.
    const Fabric seen = Simulator::Start(read).value()->ReadFabric(read.switches()[0]).value();
    EXPECT_EQ(Count(seen), Count(fabric));
    const CablingDifferences differences = CompareCabling(fabric, seen);
    EXPECT_TRUE(differences.AsPlanned() && differences.replaced.empty());
  }
}

TEST_F(ExportsTest, DotDrawsNamesAsText) {
  Export(HostileFabric(), "dot -o fabric.dot");
  const Finished drawn = Shell("dot -Tsvg fabric.dot");
  EXPECT_EQ(drawn.errors, "");
  for (const std::string& name : kHostileNames) {
    if (name.empty() || name == "twin") continue;
    const std::string shown = absl::StrReplaceAll(Printable(name), {{"&", "&amp;"},
                                                                    {"<", "&lt;"},
                                                                    {">", "&gt;"},
                                                                    {"\"", "&quot;"},
                                                                    {"-", "&#45;"},
                                                                    {"\uffff", "\ufffd"}});
    EXPECT_THAT(drawn.output, HasSubstr('>' + shown + "</text>"));
  }
}

TEST_F(ExportsTest, DotRanksByTierAndMergesParallelCables) {
  FabricBuilder builder;
  const Guid leaf = builder.AddSwitch("leaf", 4);
  const Guid spine = builder.AddSwitch("spine", 4);
  for (const Guid peer : {spine, spine, spine, builder.AddHost("n1")}) builder.Connect(leaf, peer);
  EXPECT_EQ(Export(builder.Build(), "graphviz | gvpr 'E { print(tail.label, head.label, cables) }'")
                .output,
            "spineleaf3\nleafn11\n");
  // How many boxes stand in each column. 250 hosts are too many to draw singly.
  EXPECT_EQ(Export(FatTree3(10), R"(graphviz | dot -Tplain | awk '$1 == "node" { print $3 }' |
                                    sort -n | uniq -c | awk '{ print $1 }')")
                .output,
            "25\n50\n50\n50\n");
}

TEST_F(ExportsTest, DotHasSelenesEmptyBranchBelowTheCores) {
  SKIP_WITHOUT_SITE_FILES();
  EXPECT_EQ(Export(Site("selene-compute-hdr.ibnet"), "graphviz | grep -c rank=same").output, "3\n");
}

TEST_F(ExportsTest, AWrongCallWritesNothing) {
  Write("hosts", "node0001\r\nnode0002\r\n");
  for (const auto& [arguments, error] : std::map<std::string, std::string>{
           {"grapviz", "did you mean"},
           {"graphviz --rail HCA-1", "only for slurm"},
           {"slurm-tree --block-sizes 2", "only for slurm-block"},
           {"slurm-tree --rail mlx5_0", "there are HCA-1"},
           {"slurm-tree --hosts 'node[2-1]'", "bad range"},
           {"slurm-tree --hosts other/node0001", "cannot be a node's name"},
           {"slurm-block --block-sizes 2,6", "block size 6"},
           {"slurm-tree --hosts @hosts -o hosts", "another file"},
           {"slurm-tree -o dump", "another file"}}) {
    const Finished run = Export(FatTree2(4), arguments, 2);
    EXPECT_EQ(run.output, "");
    EXPECT_THAT(run.errors, HasSubstr(error));
  }
  EXPECT_THAT(Export(FatTree2(4), "slurm-block --hosts @hosts --json -o blocks").output,
              HasSubstr(R"("hosts":["node0001","node0002"])"));
  EXPECT_THAT(TextOf(scratch_ / "blocks"), HasSubstr(" Nodes=node[0001-0002]\nBlockSizes=2\n"));
}

}  // namespace
}  // namespace mapperd::test
