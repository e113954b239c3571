// libmapclient-mpi in real jobs: with MPICH 5, and also with the site's own MPI wherever that MPI
// is able.
#include "absl/strings/str_split.h"
#include "common/mapfile/map_file_store.h"
#include "fmt/core.h"
#include "gmock/gmock.h"
#include "tests/jobs/job_site.h"
#include "tests/jobs/mpich5.h"
#include "tests/unit/mapclient/map_file.h"
#include "tools/sim/faults.h"

namespace mapperd::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::UnorderedElementsAre;

// The other user keeps the right to read every file, since the build and MPICH 5 may be in root's
// home.
const std::string kAsNobody =
    "setpriv --reuid=nobody --regid=nogroup --clear-groups --inh-caps=+dac_read_search "
    "--ambient-caps=+dac_read_search ";

struct Mpi {
  std::string launcher;
  std::string probe;  // See meet_probe.c.

  std::string Job(std::string_view steps, std::string_view prefix = "") const {
    return fmt::format("exec {} -n 1 {}{} {}", launcher, prefix, probe, steps);
  }
};

const Mpi kMpich5{"mpiexec.mpich5", "meet-probe-mpich5"};

std::vector<Mpi> BothMpis() {
  return {kMpich5,
          {"env OMPI_MCA_rmaps_base_oversubscribe=1 " MPIEXEC,
           Quoted(Built("examples/meet-probe").string())}};
}

std::vector<std::string> Lines(const std::string& text) {
  return absl::StrSplit(text, '\n', absl::SkipEmpty());
}

std::vector<std::string> Lines(const Finished& job) {
  EXPECT_EQ(job.status, 0) << job.errors;
  return Lines(job.output);
}

TEST(MeetTest, AProgramBuiltThroughPkgConfigGetsOurNameService) {
  const ScratchDir prefix;
  for (const char* component : {"mapclient", "mapclient-mpi"}) {
    Must(OutputOf({{CMAKE_COMMAND, "--install", Built("libmapclient"), "--component", component,
                    "--prefix", prefix.path()}}));
  }
  const std::filesystem::path lib = prefix / INSTALL_LIBDIR;
  Must(OutputOf(
      {{"sh", "-c", R"("$0" "$1" $(pkg-config --cflags --libs mapclient-mpi) -Wl,-rpath,"$2")",
        MPICC, MEET_EXAMPLE, lib},
       {{"PKG_CONFIG_PATH", lib / "pkgconfig"}},
       prefix.path()}));
  EXPECT_THAT(Must(OutputOf({{"nm", "-D", prefix / "a.out"}})),
              HasSubstr("MPI_Lookup_name@MAPCLIENT_MPI_1.0"));
  EXPECT_THAT(Must(test::Run({{prefix / "a.out"}})).errors, HasSubstr("usage"));
  EXPECT_THAT(Lines(Must(OutputOf({{"nm", "-Dj", "--defined-only", lib / "libmapclient-mpi.so"}}))),
              testing::Each(testing::MatchesRegex(
                  "((MPI_[A-Za-z]+_name|mapc_(mpi|grow)_[a-z_]+)@@)?MAPCLIENT_MPI_1.0")));
}

// Makes a run folder like the one that the daemon on `host` would write.
std::string RunDir(const JobSite& site, const std::string& cluster, int epoch, const Fabric& fabric,
                   const std::string& host) {
  const std::filesystem::path folder = site.home() / fmt::format("{}-{}-{}", cluster, epoch, host);
  Map map = RoutedMap(fabric);
  map.cluster = cluster;
  map.epoch = Epoch(epoch);
  Must(MapFileWriter(folder).Publish(map));
  if (!host.empty()) {
    const Guid port{Raw(NodeCalled(fabric, host + " HCA-1").guid) + 1};
    Must(MapFileStore::Open(folder, {})->SetOwnPorts({port}));
  }
  return folder;
}

TEST(MeetTest, RanksWithDifferentMapsAreGroupedByWhatIsKnown) {
  SKIP_WITHOUT_NAMESPACES();
  SKIP_WITHOUT_MPICH5();
  const JobSite site({.hosts = 1});
  const Fabric tree = FatTree3(4);  // Two hosts on a leaf, and two leaves in a pod.
  // Before the first leaf was installed, every host and leaf had another number.
  const Fabric older = Faults(tree, 1).Add(NodeCalled(tree, "leaf001").guid);
  const std::vector<std::string> ranks = {
      RunDir(site, "east", 1, older, "node0003"),
      RunDir(site, "east", 2, tree, "node0003"),
      RunDir(site, "east", 1, older, "node0004"),
      RunDir(site, "east", 2, tree, "node0001"),
      RunDir(site, "east", 1, older, "node0005"),
      RunDir(site, "west", 2, tree, "node0003"),  // Even its GUIDs are the same.
      RunDir(site, "west", 2, tree, "node0004"),
      site.home() / "no-map",
      RunDir(site, "east", 3, tree, ""),  // It has no adapter.
      RunDir(site, "east", 9, WithOtherGuids(Torus(3, 1), 1 << 20),
             "node0003"),  // A second subnet.
  };
  for (const Mpi& mpi : BothMpis()) {
    SCOPED_TRACE(mpi.launcher);
    std::string job = mpi.launcher;
    for (const std::string& rank : ranks) {
      job += fmt::format("{} -n 1 env MAPPERD_RUN_DIR={} {} split", rank == ranks[0] ? "" : " :",
                         Quoted(rank), mpi.probe);
    }
    EXPECT_THAT(Lines(site.Shell("node1", job)), ElementsAre("1123456--9 host",  //
                                                             "2223466--9 leaf",  //
                                                             "3333466--- pod",   //
                                                             "9999966-99 cluster"));
    EXPECT_THAT(Lines(site.Shell("node1", mpi.Job("return world misuse name 11 name 10"))),
                ElementsAre("COMM", "ARG", "ARG", "test/node1", HasSubstr("too long")));
    EXPECT_THAT(Lines(site.Shell("node1", mpi.Job("name 99"), {{"MAPPERD_RUN_DIR", ranks[8]}})),
                ElementsAre(HasSubstr("no such host")));
  }
}

TEST(MeetTest, NamesFailAsMpiSays) {
  SKIP_WITHOUT_NAMESPACES();
  SKIP_WITHOUT_MPICH5();
  const JobSite site({.hosts = 1});
  const std::pair<std::string, std::string> kStory[] = {
      {"lookup ocean", "NAME"},
      {"publish ocean 'port 1'", "published"},
      {"publish ocean other", "SERVICE"},
      {"lookup ocean", "port 1"},
      {"lookup test/ocean", "port 1"},
      {"lookup north/ocean", "NAME"},
      {"unpublish ocean", "unpublished"},
      {"unpublish ocean", "SERVICE"},
      {"publish 'two words' port", "ARG"},
      {fmt::format("publish {:x<129} port", ""), "SERVICE"},
      {fmt::format("publish long {:x<1024}", ""), "published"},
      {"lookup long", "PORT"},
      {"set mapperd_wait ' 0.05 ' lookup ocean", "NAME"},
      {"set mapperd_wait -1 lookup ocean", "INFO_VALUE"},
      {"set mapperd_wait 5m lookup ocean", "INFO_VALUE"},
      {"set mapperd_wait nan lookup ocean", "INFO_VALUE"},
      {"set mapperd_wait 1e9 lookup ocean", "INFO_VALUE"},
      {"set mapperd_shared yes publish ocean port", "INFO_VALUE"},
      {"set mapperd_shared false publish ocean port", "published"},
      {"set mapperd_wait forever set mapperd_owner ' root ' lookup ocean", "port"},
      {"unpublish ocean", "unpublished"},
      {"unpublish long", "unpublished"},
  };
  std::string steps = "return world";
  std::vector<std::string> want;
  for (const auto& [step, result] : kStory) {
    steps += " " + step;
    want.push_back(result);
  }
  for (const Mpi& mpi : BothMpis()) {
    SCOPED_TRACE(mpi.launcher);
    EXPECT_EQ(Lines(site.Shell("node1", mpi.Job(steps))), want);

    const Finished alone =
        site.Shell("node1", mpi.Job("return self lookup ocean"), {{"MAPPERD_RUN_DIR", "/run/no"}});
    EXPECT_THAT(Lines(alone), ElementsAre("OTHER"));
    EXPECT_THAT(alone.errors, HasSubstr("MPI_Lookup_name: the local mapperd does not answer"));

    const Finished fatal = site.Shell("node1", mpi.Job("lookup ocean"));
    EXPECT_NE(fatal.status, 0);
    if (mpi.probe != kMpich5.probe) continue;  // Open MPI may lose a dying rank's output.
    EXPECT_THAT(fatal.errors, HasSubstr("MPI_Lookup_name: no such port name"));
  }
}

// Starts the example on both hosts, with the settings that `mapctl reach` gives for this end.
Process StartMeeting(const JobSite& site, const std::string& far_host, const std::string& words) {
  return site.Start(
      "node1",
      fmt::format("eval \"$(mapctl reach node1 {} | awk '/^On /{{++n}} n==1 && /export/')\"; exec "
                  "mpiexec.mpich5 -hosts node1,node2 -n 2 meet-mpich5 {}",
                  far_host, words),
      "meet.log");
}

TEST(MeetTest, JobsOnTwoClustersWithEqualHostNamesMeet) {
  SKIP_WITHOUT_NAMESPACES();
  SKIP_WITHOUT_MPICH5();
  const Fabric tree = FatTree2(8);
  JobSite east({.cluster = "east"});
  JobSite west({.fabric = WithOtherGuids(tree, 1 << 20),
                .adapters = {"node0001 HCA-1", "node0005 HCA-1"},  // On two leaves.
                .cluster = "west",
                .neighbour = &east});
  JobSite unlisted({.hosts = 1,
                    .fabric = WithOtherGuids(tree, 2 << 20),
                    .cluster = "north",
                    .neighbour = &east});
  const std::pair<JobSite*, JobSite*> listings[] = {
      {&east, &west}, {&west, &east}, {&unlisted, &east}};
  for (const auto& [site, peer] : listings) {
    site->cluster().ListPeer(peer->cluster());
    site->cluster().candidate(0).Start();
  }
  for (const auto& [site, peer] : listings) site->cluster().Converge(site->cluster().fabric());

  // Their fabrics are separate and use the same addresses, so the jobs must use Ethernet.
  ASSERT_EQ(east.fabric_address("node1"), west.fabric_address("node1"));
  const Finished reach = west.Shell("node1", "mapctl reach node1 east/node1");
  EXPECT_EQ(reach.status, 0) << reach.errors;
  EXPECT_THAT(reach.output, AllOf(HasSubstr("10.73.0.0/16"), HasSubstr("FI_TCP_IFACE=eth0")));

  Process connecting = StartMeeting(west, "east/node1", "connect east/ocean");
  Process accepting = StartMeeting(east, "west/node1", "accept ocean");
  EXPECT_EQ(accepting.Wait(), 0);
  EXPECT_EQ(connecting.Wait(), 0);
  EXPECT_THAT(Lines(east.Read("meet.log")),
              UnorderedElementsAre(
                  "rank 0 is east/node1 and got 300; its host has 1, its leaf 2, its cluster 2",
                  "rank 1 is east/node2 and got 300; its host has 1, its leaf 2, its cluster 2"));
  EXPECT_THAT(Lines(west.Read("meet.log")),
              UnorderedElementsAre(
                  "rank 2 is west/node1 and got 3; its host has 1, its leaf 1, its cluster 2",
                  "rank 3 is west/node2 and got 3; its host has 1, its leaf 1, its cluster 2"));

  Process holder = east.Start(
      "node2", kMpich5.Job("publish own secret set mapperd_shared true publish open known hold"),
      "holder.log");
  east.WaitForText("holder.log", "holding");
  const std::string ask =
      "return world lookup east/own set mapperd_owner root lookup east/own lookup east/open";
  for (const JobSite* site : {&east, &west}) {
    EXPECT_THAT(Lines(site->Shell("node1", kMpich5.Job(ask))),
                ElementsAre("secret", "secret", "known"));
    EXPECT_THAT(Lines(site->Shell("node1", kMpich5.Job(ask, kAsNobody))),
                ElementsAre("NAME", "NAME", "known"));
  }
  const Finished refused = unlisted.Shell("node1", kMpich5.Job(ask));
  EXPECT_THAT(Lines(refused), ElementsAre("OTHER", "OTHER", "OTHER"));
  EXPECT_THAT(refused.errors, HasSubstr("credential"));
  EXPECT_EQ(unlisted.Shell("node1", "mapctl reach node1 east/node1").output, "");
}

}  // namespace
}  // namespace mapperd::test
