// mapctl exec, mapctl hostfile and the rmaps component, with the real launchers.
#include <regex>

#include "gmock/gmock.h"
#include "mapclient.h"
#include "tests/jobs/job_site.h"
#include "tests/jobs/slurm.h"

namespace mapperd::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Names = std::vector<std::string>;

std::string Output(const JobSite& site, const std::string& script, const char* host = "node1") {
  const Finished finished = site.Shell(host, script);
  EXPECT_EQ(finished.status, 0) << script << '\n' << finished.output << finished.errors;
  return finished.output;
}

// The share of a job's bytes that left by the fabric's interfaces.
double FabricShare(JobSite& site, const std::string& job, const char* host = "node1") {
  const BytesSent before = site.Sent();
  EXPECT_THAT(Output(site, job + " 16000000", host), HasSubstr("exchanged"));
  const BytesSent sent = site.Sent() - before;
  EXPECT_GT(sent.ethernet + sent.fabric, 32'000'000U) << job;
  return sent.FabricShare();
}

Names HostsByRank(const std::string& output) {
  const std::regex rank(R"(rank \d+ on (\S+))");
  return {std::sregex_token_iterator(output.begin(), output.end(), rank, 1), {}};
}

TEST(ExecTest, PutsEachLaunchersJobOnTheFabricThoughItsNamesDiffer) {
  SKIP_WITHOUT_NAMESPACES();
  JobSite site({.hosts = 3, .interfaces = {"ib0", "ibp5s0", "ib7"}});
  const std::string openmpi = "mpirun.openmpi -H node1,node2 ";
  const std::string mpich = "mpirun.mpich -hosts node1,node2 ";
  EXPECT_LT(FabricShare(site, openmpi + "ring-openmpi"), 0.9);
  EXPECT_LT(FabricShare(site, mpich + "ring-mpich"), 0.9);
  {
    const Slurm slurm(site);
    EXPECT_EQ(slurm.Shell("mapctl exec -- srun -N3 -l printenv UCX_NET_DEVICES | sort").output,
              "0: ib0\n1: ibp5s0\n2: ib7\n");
    EXPECT_EQ(slurm.Shell("salloc -N2 --ntasks-per-node 3 mapctl hostfile").output,
              "node1 slots=3\nnode2 slots=3\n");
  }

  // From here on no daemon runs, and node3 is a login node with no map.
  for (const std::string& host : site.hosts()) site.agent(host).Kill();
  Output(site, "rm -r /run/mapperd/*", "node3");
  EXPECT_GT(FabricShare(site, "mapctl exec -- " + openmpi + "ring-openmpi", "node3"), 0.99);
  EXPECT_GT(FabricShare(site, "mapctl exec -- " + mpich + "ring-mpich", "node3"), 0.99);
  EXPECT_GT(FabricShare(site, "mapctl exec -- mpirun.openmpi -H node1,node3 ring-openmpi"), 0.99);
  // Hydra forwards node1's names, which node2 lacks.
  EXPECT_GT(FabricShare(site, "eval $(mapctl env); mapctl exec -- " + mpich + "ring-mpich"), 0.99);

  // The user's choice wins, even over values that are already set.
  const std::string exec = "eval $(mapctl env); mapctl exec -- " + openmpi;
  EXPECT_LT(FabricShare(site, exec + "--mca btl_tcp_if_exclude lo,ib ring-openmpi"), 0.01);
  site.Write("fails", "#!/bin/sh\nexit 7\n");  // Open MPI finds it, though it is not on PATH.
  EXPECT_EQ(site.Shell("node1", exec + "fails").status, 7);
}

// The links that one round of a ring crosses.
std::uint32_t LinksOfRing(JobSite& site, const Names& hosts) {
  mapc_snapshot* map = nullptr;
  EXPECT_EQ(mapc_snapshot_open(site.agent("node1").run_dir().c_str(), &map), MAPC_OK);
  const auto guid = [&](std::size_t rank) {
    std::uint32_t host = MAPC_NONE;
    mapc_port port{};
    mapc_snapshot_find_name(map, hosts[rank % hosts.size()].c_str(), &host);
    mapc_snapshot_port(map, host, 0, &port, sizeof(port));
    return port.guid;
  };
  std::uint32_t links = 0;
  for (std::size_t rank = 0; rank < hosts.size(); ++rank) {
    std::uint32_t hops = 0;
    EXPECT_EQ(mapc_snapshot_hops(map, guid(rank), guid(rank + 1), &hops), MAPC_OK);
    links += hops;
  }
  mapc_snapshot_close(map);
  return links;
}

class ScatteredTest : public testing::Test {
 protected:
  void SetUp() override {
    SKIP_WITHOUT_NAMESPACES();
    // node1 and node3 share a leaf, and so do node2 and node4.
    site_.emplace(JobSiteOptions{
        .hosts = 4,
        .adapters = {"node0005 HCA-1", "node0001 HCA-1", "node0006 HCA-1", "node0002 HCA-1"},
        .interfaces = {"ib0", "ib1", "ib2", "ib3"}});
    site_->Write("hosts", "node[1-4] slots=1\r\n");
  }
  Names Ring(const std::string& mpirun) {
    return HostsByRank(Output(*site_, mpirun + " ring-openmpi 1"));
  }

  std::optional<JobSite> site_;
};

TEST_F(ScatteredTest, TheComponentShortensARingAndPutsItOnTheFabric) {
  JobSite& site = *site_;
  const std::string mpirun = "mpirun.openmpi -H node1,node2,node3,node4";
  const std::string pairs = "mpirun.openmpi -H node1:2,node2:2,node3:2";
  std::string bound = "unset OMPI_MCA_hwloc_base_binding_policy";
  for (const char* how :
       {"", "--map-by numa --bind-to numa", "--map-by hwthread --bind-to hwthread",
        "--cpu-list 0,1 --bind-to cpu-list:ordered"}) {
    bound += "; " + pairs + " --use-hwthread-cpus " + how + R"( sh -c 'echo $(hostname) \
        $OMPI_MCA_orte_bound_at_launch $(grep Cpus_allowed_list /proc/self/status)' | sort)";
  }
  const std::string bindings = Output(site, bound);
  EXPECT_THAT(bindings, HasSubstr("node3 1 Cpus_allowed_list"));
  EXPECT_EQ(LinksOfRing(site, Ring(mpirun)), 16);

  Output(site, "mkdir .openmpi && ln -s " + Quoted(Built("lib/mapperd/openmpi").string()) +
                   " .openmpi/components");
  const Names ordered = Ring(mpirun);
  EXPECT_THAT(ordered, ElementsAre("node1", "node3", "node2", "node4"));
  EXPECT_EQ(LinksOfRing(site, ordered), 12);
  EXPECT_GT(FabricShare(site, mpirun + " ring-openmpi"), 0.99);
  EXPECT_THAT(Ring(pairs + " --map-by node"),
              ElementsAre("node1", "node3", "node2", "node1", "node3", "node2"));
  EXPECT_EQ(Output(site, bound), bindings);

  // A rank order that the user has given is kept, and each host still gets its own variables.
  const std::string print = R"( sh -c 'echo $OMPI_COMM_WORLD_RANK $UCX_NET_DEVICES' | sort)";
  site.Write("ranks", "rank 0=node1 slot=0\nrank 1=node2 slot=0\nrank 2=node3 slot=0\n");
  site.Write("sequence", "node1 slots=1\nnode2 slots=1\nnode3 slots=1\n");
  for (const char* how : {"--rankfile ranks", "--map-by seq --hostfile sequence",
                          "--mca rmaps_mapperd_order 0 --hostfile sequence"}) {
    EXPECT_EQ(Output(site, "mpirun.openmpi -n 3 " + (how + print)), "0 ib0\n1 ib1\n2 ib2\n") << how;
  }
  EXPECT_EQ(Output(site, "UCX_NET_DEVICES=mine mpirun.openmpi -H node1,node2" + print),
            "0 mine\n1\n");
  EXPECT_THAT(Ring("mpirun.openmpi -H node1,inode2,inode3"),
              ElementsAre("node1", "node3", "node2"));

  // Open MPI's TCP hangs if only some of the hosts are restricted to the fabric.
  EXPECT_THAT(Ring("MAPPERD_RUN_DIR=none " + mpirun),
              ElementsAre("node1", "node2", "node3", "node4"));
  site.agent("node2").Kill();
  Output(site, "rm -r /run/mapperd/*", "node2");
  EXPECT_GT(FabricShare(site, mpirun + " ring-openmpi"), 0.99);
}

TEST_F(ScatteredTest, BothLaunchersFollowAHostfile) {
  const std::pair<std::string, std::string> rows[] = {
      {"given", "node1 slots=1\n"},
      {"fabric", "inode1 slots=1\n"},
      {"addresses", site_->fabric_address("node1")}};
  for (const auto& [names, first] : rows) {
    SCOPED_TRACE(names);
    const std::string hostfile = "mapctl hostfile hosts --names " + names;
    EXPECT_THAT(Output(*site_, hostfile + " | tee openmpi"), testing::StartsWith(first));
    EXPECT_THAT(Ring("mpirun.openmpi --hostfile openmpi"),
                ElementsAre("node1", "node3", "node2", "node4"));
    EXPECT_EQ(Output(*site_, hostfile + " --format hydra >hydra && "
                                        "mpirun.mpich -l -f hydra hostname | sort"),
              "[0] node1\n[1] node3\n[2] node2\n[3] node4\n");
  }
}

}  // namespace
}  // namespace mapperd::test
