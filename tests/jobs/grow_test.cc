// Jobs that grow and shrink: MPICH 5 under the real Slurm and Grid Engine, and with no scheduler.
#include <regex>

#include "fmt/core.h"
#include "gmock/gmock.h"
#include "tests/jobs/grid_engine.h"
#include "tests/jobs/mpich5.h"
#include "tests/jobs/slurm.h"
#include "tools/sim/faults.h"

namespace mapperd::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

constexpr char kAllRight[] = "\n0 of 1000 cells are wrong";
constexpr char kGrower[] = "mpiexec.mpich5 grower-mpich5 ";

// Slurm would take node3 and node4 first, but node5 and node6 share the leaf of node1 and node2.
JobSiteOptions SixHosts() {
  return {.hosts = 6,
          .adapters = {"node0001 HCA-1", "node0002 HCA-1", "node0005 HCA-1", "node0006 HCA-1",
                       "node0003 HCA-1", "node0004 HCA-1"}};
}

class GrowUnderSlurmTest : public testing::Test {
 protected:
  void SetUp() override {
    SKIP_WITHOUT_NAMESPACES();
    SKIP_WITHOUT_MPICH5();
    site_.emplace(SixHosts());
    slurm_.emplace(*site_, "PartitionName=other Nodes=ALL");
  }

  std::string Ask(const std::string& script) {
    const Finished finished = slurm_->Shell(script);
    EXPECT_EQ(finished.status, 0) << script << '\n' << finished.errors;
    return finished.output;
  }

  std::string WaitForOutput(const std::string& job, std::string_view text) {
    return site_->WaitForText(Slurm::OutputFile(job), text);
  }

  // Waits until `squeue` prints `lines`, in any order.
  void WaitForQueue(const std::string& format, const std::string& lines) {
    std::string queue;
    const std::string script = fmt::format("sleep 0.1; squeue -h -o '{}' | sort", format);
    if (WaitUntil([&] { return (queue = Ask(script)) == lines; })) return;
    throw std::runtime_error(fmt::format("the queue is\n{}and not\n{}{}", queue, lines,
                                         Ask("squeue; tail slurm-*.out")));
  }

  // Returns the id of the only companion job.
  std::string Companion() {
    const std::string script =
        "squeue -h -t PD,R -o '%i %j' | awk '/grow/ && !/guard/ {printf $1}'";
    std::string job;
    if (WaitUntil([&] { return !(job = Ask(script)).empty(); })) return job;
    throw std::runtime_error("no companion was submitted:\n" + Ask("tail slurm-*.out"));
  }

  void KillRankOnNode1() { Ask("kill -9 $(cat parent.pid)"); }

  std::optional<JobSite> site_;
  std::optional<Slurm> slurm_;
};

TEST_F(GrowUnderSlurmTest, GoesFromTwoNodesToFourAndBackAndOutlastsWhatSlurmCannotGive) {
  const std::string job = slurm_->Submit("-N2 -w node[1-2]", "mpiexec.mpich5 heat-mpich5 2 100");
  EXPECT_THAT(WaitForOutput(job, "4 ranks from step"), HasSubstr("2 ranks from step 0\n"));
  WaitForQueue("%i %T", job + " RUNNING\n");
  const std::string companion = std::to_string(std::stoi(job) + 2);  // Its guard has job + 1.
  EXPECT_EQ(slurm_->Wait(companion), 0);
  EXPECT_THAT(WaitForOutput(companion, "rank 2"), HasSubstr("rank 2 is on node5"));
  EXPECT_THAT(WaitForOutput(companion, "rank 3"), HasSubstr("rank 3 is on node6"));

  EXPECT_EQ(Ask("srun --exclusive -N2 -w node[5-6] hostname | sort"), "node5\nnode6\n");
  EXPECT_EQ(Ask("squeue -h -o %T -j " + job), "RUNNING\n");
  site_->Write("stop", "");
  EXPECT_EQ(slurm_->Wait(job), 0);
  EXPECT_THAT(WaitForOutput(job, kAllRight), ContainsRegex("4 ranks from.*2 ranks from step"));

  // Only one node is free.
  const std::string other = slurm_->Submit("--exclusive -N3 -w node[4-6]", "sleep 1000");
  const std::string late = slurm_->Submit("-N2 -w node[1-2]", "mpiexec.mpich5 heat-mpich5 2 2");
  EXPECT_THAT(WaitForOutput(late, kAllRight), ContainsRegex("no more nodes.* in time"));
  WaitForQueue("%i", other + "\n");
}

TEST_F(GrowUnderSlurmTest, NoCompanionOutlivesItsParentButOneOutlivesMapperd) {
  const std::string joined = std::string(kGrower) + "request 2 0 await join pause never";
  const std::string pending = std::string(kGrower) + "option --hold request 2 0 await";
  const auto wait_until_held = [&] {
    Companion();
    EXPECT_THAT(Ask("squeue -h -o %r"), HasSubstr("JobHeld"));
  };

  // The parent's job goes on after its program is killed.
  std::string job = slurm_->Submit("-w node1", joined + "; " + pending + "; sleep 1000");
  WaitForOutput(job, "pause never");
  const std::string running = Companion();
  KillRankOnNode1();
  WaitForQueue("%N", "\n\nnode1\n");
  EXPECT_EQ(Ask("squeue -h -t all -o %T -j " + running), "CANCELLED\n");
  wait_until_held();
  KillRankOnNode1();
  WaitForQueue("%i", job + "\n");
  Ask("scancel " + job);

  // No process of the parent is left to cancel anything: node1 loses them all at once.
  const std::string kill_all =
      "all=$(cat parent.pid; pgrep -P $(cat parent.pid)); kill -STOP $all; kill -9 $all; :";
  job = slurm_->Submit("-w node1", pending);
  wait_until_held();
  Ask(kill_all);
  WaitForQueue("%i", "");
  job = slurm_->Submit("-w node1", joined + "; sleep 1000");
  WaitForOutput(job, "pause never");
  Ask(kill_all);
  WaitForQueue("%i", job + "\n");
  Ask("scancel " + job);

  job = slurm_->Submit("-w node1", joined);
  WaitForOutput(job, "pause never");
  Ask("scancel " + job);
  WaitForQueue("%i", "");

  // Every daemon restarts while the companion is in the queue, and dies while it runs.
  job = slurm_->Submit("-w node1", pending + " join pause go echo alive release");
  const std::string companion = Companion();
  for (ClusterNode& node : site_->cluster().nodes()) node.Start();
  Ask("scontrol release " + companion);
  WaitForOutput(job, "pause go");
  for (ClusterNode& node : site_->cluster().nodes()) node.Kill();
  site_->Write("go", "");
  EXPECT_EQ(slurm_->Wait(job), 0);
  EXPECT_EQ(slurm_->Wait(companion), 0);
  EXPECT_EQ(site_->Read(Slurm::OutputFile(companion)), "echo [alive]\n");
}

TEST_F(GrowUnderSlurmTest, ARequestIsCancelledOrLostAndTheJobGrowsAgain) {
  const std::string odd = "it's \"$(touch no)\" `touch no`\n#SBATCH --hold";
  const std::string job =
      slurm_->Submit("-w node1 -p other -A physics -t 30",
                     kGrower + ("host node3 request 1 0 "
                                "option --partition=none request 1 0 await cancel "
                                "request 1 0 cancel "

                                "request 1 0 await cancel pause cancelled "
                                "program false request 1 0 await cancel "
                                "request 1 0 await pause killed join cancel "
                                "option --hold request 2 0 await join pause first "
                                "ranks 2 request 1 0 await join echo " +
                                Quoted(odd) + " release release"));
  WaitForOutput(job, "pause cancelled");
  WaitForQueue("%i", job + "\n");
  site_->Write("cancelled", "");

  WaitForOutput(job, "pause killed");
  Ask("scancel --signal KILL " + Companion());
  WaitForQueue("%i", job + "\n");
  site_->Write("killed", "");

  // Another job takes a picked node first.
  WaitForOutput(job, "join: lost");
  const std::string companion = Companion();
  EXPECT_EQ(Ask("squeue -h -o %n -j " + companion), "node[2,5]\n");
  slurm_->Submit("--exclusive -w node2", "sleep 1000");
  WaitForQueue("%N", "\n\nnode1\nnode2\n");
  Ask("scontrol release " + companion);
  WaitForOutput(job, "pause first");
  const std::string fields = "squeue -h -o '%P %a %e' -j ";
  EXPECT_THAT(Ask(fields + job), testing::StartsWith("other physics 2"));
  EXPECT_EQ(Ask(fields + companion), Ask(fields + job));
  site_->Write("first", "");

  EXPECT_EQ(slurm_->Wait(job), 0);
  const std::string output = site_->Read(Slurm::OutputFile(job));
  EXPECT_EQ(std::regex_replace(output, std::regex("job \\d+|(joined|partition).*"), "$1"),
            R"(request: refused: a list of hosts would bypass the scheduler: SLURM_JOB_ID is set
request: ok
await: refused: the job was not submitted: sbatch: error: invalid partition
cancel: ok
request: ok
cancel: ok
request: ok
await: ok
cancel: ok
pause cancelled
request: ok
await: lost:  ended before it joined
cancel: ok
request: ok
await: ok
pause killed
join: lost:  ended before it joined
cancel: ok
request: ok
await: ok
join: ok
hosts: node1 node3 node4
pause first
request: ok
await: ok
join: ok
hosts: node1 node3 node4 node5 node5
release: ok
release: ok
)");
  EXPECT_THAT(Ask("cat slurm-*.out"), HasSubstr("echo [" + odd + "]\n"));
  EXPECT_FALSE(std::filesystem::exists(site_->home() / "no"));
}

TEST(GrowWithoutSchedulerTest, SpawnsOnAHostThatBootsLaterAndReleasesIt) {
  SKIP_WITHOUT_NAMESPACES();
  SKIP_WITHOUT_MPICH5();
  JobSite site(SixHosts());
  const auto wait_for_node3 = [&](mapc_host_state state) {
    site.cluster().WaitFor("node3's state", [&] {
      const char* name = "node3";
      mapc_place place{};
      mapc_snapshot_places(site.agent("node1").OpenSnapshot().get(), &name, 1, &place,
                           sizeof place);
      return place.state == state;
    });
  };
  site.PowerOff("node3");
  wait_for_node3(MAPC_HOST_DOWN);
  Process job = site.Start(
      "node1", "exec mpiexec.mpich5 -hosts node1,node2 heat-mpich5 1 0 node2 node3 unborn", "log");
  site.WaitForText("log", "2 ranks from step 0");
  const auto grower = [&](const std::string& words, const Environment& environment = {}) {
    const Finished finished =
        site.Shell("node1", "mpiexec.mpich5 -n 1 grower-mpich5 " + words, environment);
    EXPECT_EQ(finished.status, 0) << finished.errors;
    return finished.output;
  };
  EXPECT_THAT(grower("host node3 request 1 100 await cancel"), HasSubstr("await: timeout"));
  // A spawn that trusted the link's state alone would now end the job.
  Must(site.cluster().simulator().ReLink(site.agent("node3").adapter()));
  wait_for_node3(MAPC_HOST_UP);
  EXPECT_THAT(grower("host node3 request 1 100 await cancel"), HasSubstr("await: timeout"));

  // Grows twice onto the closest listed hosts, with arguments that Hydra cannot pass unchanged.
  const std::string odd = "'$(touch no)' \\ é\n" + std::string(3000, 'x');
  const std::string round =
      "host node4 host node5 request 1 0 await join echo '' echo " + Quoted(odd) + " release ";
  const std::string twice = grower(round + "ranks 2 " + round);
  EXPECT_THAT(twice, HasSubstr("hosts: node1 node5\n"));
  EXPECT_THAT(twice, HasSubstr("hosts: node1 node5 node5\n"));
  EXPECT_THAT(twice, HasSubstr("echo []\n"));
  EXPECT_FALSE(std::filesystem::exists(site.home() / "no"));

  EXPECT_THAT(twice, HasSubstr("echo [" + odd + "]\n"));

  EXPECT_THAT(site.Read("log"), Not(HasSubstr("3 ranks")));
  site.PowerOn("node3");
  EXPECT_THAT(site.WaitForText("log", "rank 2 is on"), HasSubstr("rank 2 is on node3"));
  site.cluster().WaitFor("node3 to be free", [&] {
    return site.Shell("node3", "pidof heat-mpich5 hydra_pmi_proxy").output.empty();
  });
  EXPECT_TRUE(job.Running());
  site.Write("stop", "");
  EXPECT_EQ(job.Wait(), 0);
  EXPECT_THAT(site.Read("log"), ContainsRegex("3 ranks from.*2 ranks from.*\n0 of 1000 cells"));

  EXPECT_EQ(grower("request 0 0 request 1 0 host -oProxy request 1 0 host node4,node5 request 1 0 "
                   "host node4 request 2 0 program /none host node4 request 1 0 "
                   "host west/node4 request 1 0 host node4 request 1 0 join cancel"),
            R"(request: invalid: a request needs at least one node
request: invalid: without a scheduler, a request needs a list of hosts
request: invalid: this is not the name of one host: -oProxy
request: invalid: this is not the name of one host: node4,node5
request: invalid: the list has too few hosts
request: invalid: the companion's program cannot be run: /none
request: invalid: west/node4 is in another cluster. One launch stays inside one; join jobs on two with MPI_Comm_connect and MPI_Comm_accept
request: ok
join: invalid: mapc_grow_test has not said ready
cancel: ok
)");
  EXPECT_EQ(grower("host node4 request 1 0 request 1 0", {{"LSB_JOBID", "7"}}),
            "request: refused: a list of hosts would bypass the scheduler: LSB_JOBID is set\n"
            "request: refused: LSB_JOBID shows a scheduler, which needs MAPPERD_GROW_SUBMIT and "
            "MAPPERD_GROW_CANCEL\n");

  // The library as built for the site's MPI, which on Debian 12 cannot grow a job.
  const std::regex too_old(R"(OpenRTE|Version: +4\.0)");
  if (std::regex_search(site.Shell("node1", "mpiexec --version").output, too_old)) {
    const std::string program = Quoted(Built("examples/grower").string());
    EXPECT_THAT(site.Shell("node1", "mpiexec -n 1 " + program + " host node4 request 1 0").output,
                ContainsRegex("^request: unsupported: .*: use MPICH 5\n"));
  }
}

TEST(GrowWithSiteCommandsTest, TakesNodesFromGridEngine) {
  SKIP_WITHOUT_NAMESPACES();
  SKIP_WITHOUT_MPICH5();
  JobSite site({.hosts = 3});
  const GridEngine engine(site);
  const std::string submit = site.Write("submit", R"sh(#!/bin/sh
echo A greeting from the site.
exec qsub -terse -V -cwd -S /bin/sh -N "$MAPPERD_GROW_NAME" -pe mpi "$MAPPERD_GROW_NODES" \
  -l "h=!($(echo "$MAPPERD_GROW_NEAR" | tr , '|'))" "$@"
)sh");
  site.Write("job", fmt::format(R"(#!/bin/sh
export MAPPERD_GROW_SUBMIT={} MAPPERD_GROW_CANCEL=none
{grower} request 1 0 await cancel
export MAPPERD_GROW_CANCEL=qdel
{grower} option -wrong request 1 0 await cancel request 3 1000 await cancel pause late \
  request 2 0 await join release request 1 0 await join pause never
)",
                                submit, fmt::arg("grower", kGrower)));
  const std::string job = engine.Submit("-pe mpi 1 -l h=node1 job");
  const auto jobs = [&] {
    return engine.Shell("sleep 0.1; qstat | awk 'NR > 2 {print $1}'").output;
  };
  std::string output = site.WaitForText(GridEngine::OutputFile(job), "pause late");
  EXPECT_THAT(output, HasSubstr("await: refused: the job was not submitted: cannot run none\n"));
  EXPECT_THAT(output, ContainsRegex("await: refused: [^\n]*-wrong"));
  EXPECT_THAT(output, HasSubstr("await: timeout"));
  EXPECT_TRUE(WaitUntil([&] { return jobs() == job + "\n"; })) << jobs();
  site.Write("late", "");

  output = site.WaitForText(GridEngine::OutputFile(job), "pause never");
  EXPECT_THAT(output, ContainsRegex("hosts: node1 (node2 node3|node3 node2)\nrelease: ok\n"));
  EXPECT_THAT(output, ContainsRegex("hosts: node1 node[23]\npause never"));
  EXPECT_EQ(engine.Shell("qdel " + job).status, 0);
  EXPECT_TRUE(WaitUntil([&] { return jobs().empty(); })) << jobs();
}

}  // namespace
}  // namespace mapperd::test
