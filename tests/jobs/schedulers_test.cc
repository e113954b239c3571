// Unmodified jobs under the real Slurm and Grid Engine, with and without our integrations.
#include "absl/strings/str_split.h"
#include "core/fabric/pruning.h"
#include "fmt/core.h"
#include "gmock/gmock.h"
#include "tests/jobs/grid_engine.h"
#include "tests/jobs/slurm.h"

namespace mapperd::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::UnorderedElementsAre;

constexpr std::uint64_t kBytes = 32'000'000;  // What each rank sends.

// Many scripts have this option, which Open MPI refuses beside btl_tcp_if_include.
constexpr char kMpirun[] = "mpirun.openmpi --mca btl_tcp_if_exclude lo";
constexpr char kBothRings[] =
    "mpirun.openmpi ring-openmpi 1000000 >/dev/null && mpirun.mpich ring-mpich 1000000 >/dev/null";

enum class Want { kEthernetToo, kFabric };

std::vector<std::string> LinesOf(const std::string& text) {
  return absl::StrSplit(text, '\n', absl::SkipEmpty());
}

std::uint64_t TotalIn(const std::string& proof, const std::string& network) {
  std::size_t at = 0;
  for (const std::string& key : {std::string("total"), network, std::string("bytes")}) {
    at = proof.find('"' + key + '"', at);
  }
  return std::stoull(proof.substr(proof.find_first_of("0123456789", at)));
}

// The second host's fabric interface has another name, so the first one's settings are wrong there.
class SchedulersTest : public testing::Test {
 protected:
  void SetUp() override {
    SKIP_WITHOUT_NAMESPACES();
    site_.emplace(JobSiteOptions{.interfaces = {"ib0", "ibp5s0"}});
    site_->Write("show", R"(#!/bin/sh
preferred=$(env | sed -n 's/^OMPI_MCA_btl_tcp_bandwidth_\(.*\)=.*/\1/p')
echo $(hostname) ucx=$UCX_NET_DEVICES ompi=$preferred
)");
  }

  // Installs libmapclient and one integration, and returns the prefix.
  fs::path Install(const std::string& integration) {
    fs::path prefix = site_->home() / "prefix";
    for (const fs::path& folder :
         {Built("libmapclient"), Built("libmapclient/integrations") / integration}) {
      Must(OutputOf(
          {.argv = {MAPPERD_CMAKE, "-DCMAKE_INSTALL_PREFIX=" + prefix.string(),
                    "-DCMAKE_INSTALL_LOCAL_ONLY=ON", "-P", folder / "cmake_install.cmake"}}));
    }
    return prefix;
  }

  // The command for a ring that holds until ExpectRing has looked at it.
  std::string Ring(const std::string& mpi) {
    fs::remove(site_->home() / "release");
    before_ = site_->Sent();
    return fmt::format("ring-{} {} release", mpi, kBytes);
  }

  // `target` is for `mapctl prove`, which sees the bytes of `ranks` ranks.
  void ExpectRing(Want want, const std::string& output, const std::string& target,
                  const Environment& environment, int ranks = 2) {
    EXPECT_THAT(site_->WaitForText(output, "exchanged"), HasSubstr("rank 1 on node2"));
    const BytesSent counted = site_->Sent() - before_;
    const Finished proof =
        site_->Shell("node1", "mapctl prove --json --for 10ms " + target, environment);
    site_->Write("release", "");
    SCOPED_TRACE(proof.output + proof.errors);
    const BytesSent proven{TotalIn(proof.output, "ethernet"), TotalIn(proof.output, "ipoib")};
    fmt::print("on the fabric: {:.2f}% by the interfaces, {:.2f}% by prove\n",
               100 * counted.FabricShare(), 100 * proven.FabricShare());
    EXPECT_GE(counted.ethernet + counted.fabric, 2 * kBytes);
    EXPECT_GE(proven.ethernet + proven.fabric, ranks * kBytes);
    EXPECT_EQ(proof.status, want == Want::kFabric ? 0 : 1);
    for (const BytesSent& sent : {counted, proven}) {
      if (want == Want::kFabric) {
        EXPECT_GT(sent.FabricShare(), 0.99);
      } else {
        EXPECT_LT(sent.FabricShare(), 0.9);
      }
    }
  }

  void SpoilMap(const std::string& host, const std::function<void(const fs::path&)>& spoil) {
    site_->agent(host).Kill();
    for (const auto& entry : fs::directory_iterator(site_->agent(host).run_dir())) {
      if (entry.is_regular_file()) spoil(entry);
    }
  }
  void CutMapShort(const std::string& host) {
    SpoilMap(host, [](const fs::path& file) { fs::resize_file(file, fs::file_size(file) / 2); });
  }
  void RemoveMap(const std::string& host) {
    SpoilMap(host, [](const fs::path& file) { fs::remove(file); });
  }

  std::optional<JobSite> site_;
  BytesSent before_;
};

TEST_F(SchedulersTest, SlurmsPluginPutsJobsOnTheFabric) {
  const Slurm slurm(*site_);
  const auto expect_ring = [&](Want want, const std::string& launcher, const std::string& mpi) {
    SCOPED_TRACE(launcher);
    const std::string job = slurm.Submit("--nodes 2", fmt::format("{} {}", launcher, Ring(mpi)));
    ExpectRing(want, Slurm::OutputFile(job), "slurm:" + job, slurm.environment());
    EXPECT_EQ(slurm.Wait(job), 0) << site_->Read(Slurm::OutputFile(job));
  };
  expect_ring(Want::kEthernetToo, kMpirun, "openmpi");
  expect_ring(Want::kEthernetToo, "srun --mpi=pmix", "openmpi");
  const fs::path plugin = Install("slurm") / MAPPERD_LIBDIR / "mapperd/mapperd-spank.so";
  slurm.SetPlugins(fmt::format("required {}\n", plugin.string()));
  expect_ring(Want::kFabric, kMpirun, "openmpi");
  expect_ring(Want::kFabric, "srun --mpi=pmix", "openmpi");
  expect_ring(Want::kFabric, "mpirun.mpich", "mpich");

  const auto shown = [&](const std::string& script) {
    const std::string job = slurm.Submit("--nodes 2", script + "; exit 7");
    EXPECT_EQ(slurm.Wait(job), 7);
    return LinesOf(site_->Read(Slurm::OutputFile(job)));
  };
  EXPECT_THAT(shown("srun ./show"),
              UnorderedElementsAre("node1 ucx=ib0 ompi=ib0", "node2 ucx=ibp5s0 ompi=ibp5s0"));
  EXPECT_THAT(shown("UCX_NET_DEVICES=eth0 OMPI_MCA_btl_tcp_if_include=eth0 srun ./show"),
              UnorderedElementsAre("node1 ucx=eth0 ompi=", "node2 ucx=eth0 ompi="));

  // `run_dir` overrides the default, and an unknown argument does not harm the job.
  slurm.SetPlugins(fmt::format("required {} rundir=x run_dir={}\n", plugin.string(),
                               site_->agent("node2").run_dir().string()));
  EXPECT_THAT(shown("./show"), UnorderedElementsAre("node1 ucx=ibp5s0 ompi=ibp5s0"));

  slurm.SetPlugins(fmt::format("required {}\n", plugin.string()));
  // While one of the job's hosts is off the fabric, the other hosts must not require the fabric.
  Cluster& cluster = site_->cluster();
  const Guid adapter = site_->agent("node2").adapter();
  Must(cluster.simulator().Unlink(adapter));
  cluster.Converge(WithoutNodes(cluster.fabric(), std::array{adapter}));
  EXPECT_THAT(shown("srun ./show"), UnorderedElementsAre("node1 ucx= ompi=", "node2 ucx= ompi="));
  Must(cluster.simulator().ReLink(adapter));
  cluster.Converge(cluster.fabric());

  CutMapShort("node2");
  // srun may report that it is waiting for the previous step, which mpirun has left to end by
  // itself.
  EXPECT_THAT(shown(fmt::format("({} && srun ./show) 2>errors", kBothRings)),
              UnorderedElementsAre("node1 ucx=ib0 ompi=ib0", "node2 ucx= ompi="))
      << site_->Read("errors");
}

TEST_F(SchedulersTest, GridEnginesStarterPutsJobsOnTheFabricAndChangesNothingElse) {
  const GridEngine engine(*site_);
  // Grid Engine takes seconds to write a parallel job's accounting, so these jobs print their own
  // status.
  const auto submit = [&](const std::string& script) {
    site_->Write("job", script + "\necho status $?\n");
    return engine.Submit("-pe mpi 2 -masterq all.q@node1 job");
  };
  const auto told = [&](const std::string& job) {
    site_->WaitForText(GridEngine::OutputFile(job), "status ");
    return site_->Read(GridEngine::OutputFile(job));
  };
  const auto expect_ring = [&](Want want) {
    const std::string job = submit(fmt::format("{} {}", kMpirun, Ring("openmpi")));
    site_->WaitForText(GridEngine::OutputFile(job), "exchanged");
    EXPECT_THAT(site_->Shell("node2", "cat /proc/[0-9]*/comm").output, HasSubstr("qrsh_starter"))
        << "the integration is tight";
    ExpectRing(want, GridEngine::OutputFile(job), "sge:" + job, engine.environment());
    EXPECT_THAT(told(job), HasSubstr("status 0"));
  };
  const auto outcome = [&](const std::string& job) {
    const int status = engine.Wait(job);
    return fmt::format("{}status {}", site_->Read(GridEngine::OutputFile(job)), status);
  };

  // Tries each way to start a job. The result without our starter is the expected result.
  site_->Write("tell", R"(#!/bin/bash
echo shell $(readlink /proc/$$/exe), login $(shopt -q login_shell 2>&- && echo yes)
printf '[%s]' "$@"
exit 7
)");
  site_->Write("remote", R"(
qrsh -inherit -cwd node2 'X=1; export X;' ./tell '$X' 'a  b' '"c  d"'; echo $?
qrsh -inherit -cwd -noshell node2 ./tell '$X' 'a  b'; echo $?
)");
  const auto every_way = [&] {
    std::map<std::string, std::string> outcomes;
    const std::string remote = engine.Submit("-pe mpi 2 -masterq all.q@node1 remote");
    for (const std::string mode : {"unix_behavior", "script_from_stdin", "posix_compliant"}) {
      engine.SetQueue("shell_start_mode", mode);
      std::map<std::string, std::string> jobs;
      for (const char* words :
           {"tell 'a  b' '$USER;'", "-S /bin/bash tell a", "-b y $HOME/tell 'a  b' '$USER;' exit 3",
            "-b y -shell n $HOME/tell 'a  b' '$USER;'"}) {
        jobs[words] = engine.Submit(words);
      }

      for (const auto& [words, job] : jobs)
        outcomes[fmt::format("{}: {}", mode, words)] = outcome(job);
    }
    outcomes["remote"] = outcome(remote);
    return outcomes;
  };
  const auto builtin = every_way();
  EXPECT_THAT(builtin.at("remote"), HasSubstr("[1][a][b][c  d]7\n"));
  EXPECT_THAT(builtin.at("posix_compliant: -S /bin/bash tell a"),
              HasSubstr("login yes\n[a]status 7"));
  expect_ring(Want::kEthernetToo);

  engine.SetQueue("starter_method",
                  Install("gridengine") / MAPPERD_LIBEXECDIR / "mapperd/mapperd-sge-starter");
  for (const auto& [way, ours] : every_way()) EXPECT_EQ(ours, builtin.at(way)) << way;
  expect_ring(Want::kFabric);

  const std::string plain = submit("mpirun.mpich ./show | sort");
  site_->Write("old/libstdc++.so.6", "another compiler's");
  const std::string odd = engine.Submit(
      "-v UCX_NET_DEVICES=eth0,LD_LIBRARY_PATH=$HOME/old -q all.q@node2 -b y -shell n ./show");
  const std::string missing = engine.Submit("-b y -shell n ./missing");
  EXPECT_EQ(told(plain), "node1 ucx=ib0 ompi=ib0\nnode2 ucx=ibp5s0 ompi=ibp5s0\nstatus 0\n");
  EXPECT_EQ(outcome(odd), "node2 ucx=eth0 ompi=ibp5s0\nstatus 0");
  EXPECT_EQ(outcome(missing),
            "mapperd-sge-starter: cannot run ./missing: No such file or directory\nstatus 127");

  RemoveMap("node1");
  EXPECT_EQ(told(submit("mpirun.openmpi ring-openmpi 1000000 >/dev/null && ./show && qrsh "
                        "-inherit -cwd -V node2 ./show")),
            "node1 ucx= ompi=\nnode2 ucx=ibp5s0 ompi=ibp5s0\nstatus 0\n");
}

TEST_F(SchedulersTest, WithNoneMapctlExecPutsAnMpichJobOnTheFabric) {
  for (const auto& [want, prefix] :
       {std::pair(Want::kEthernetToo, ""), std::pair(Want::kFabric, "mapctl exec --")}) {
    const std::string output = want == Want::kFabric ? "with" : "without";
    Process job =
        site_->Start("node1",
                     fmt::format("echo $$ >pid; exec {} mpirun.mpich -hosts node1,node2 {}", prefix,
                                 Ring("mpich")),
                     output);
    ExpectRing(want, output, "pid:$(cat pid)", {}, 1);
    EXPECT_EQ(job.Wait(), 0) << site_->Read(output);
  }
}

}  // namespace
}  // namespace mapperd::test
