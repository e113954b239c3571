// A running MPI job outlives the faults that mapperd promises to hide. See survivor.c for the job.
#include <unistd.h>

#include <sstream>

#include "absl/strings/str_join.h"
#include "core/fabric/pruning.h"
#include "core/verify/trace.h"
#include "fmt/core.h"
#include "gmock/gmock.h"
#include "tests/jobs/job_site.h"

namespace mapperd::test {
namespace {

using testing::IsEmpty;
using Instant = std::chrono::nanoseconds;  // Of CLOCK_MONOTONIC.
using Pair = std::pair<std::string, std::string>;
using Lines = std::vector<std::string>;

Instant Now() { return std::chrono::steady_clock::now().time_since_epoch(); }

// The only probes that may be lost: those between `pairs` that were in flight between the two
// times.
struct Outage {
  std::set<Pair> pairs;
  Instant from{};
  Instant until{};
};

// What the job has logged.
struct Record {
  int round = 0;
  Epoch epoch{};
  Lines faults;
  int excused = 0;
};

Record ParseLog(const std::string& log, const Outage& outage) {
  Record record;
  std::istringstream lines(log.substr(0, log.rfind('\n') + 1));
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    std::string kind;
    Pair pair;
    std::int64_t began = 0, ended = 0;
    if (std::uint64_t epoch = 0;
        words >> kind && kind == "round" && words >> record.round >> epoch) {
      record.epoch = Epoch{epoch};
    } else if (kind == "lost" && words >> pair.first >> pair.second >> began >> ended &&
               outage.pairs.contains(pair) && Instant(ended) >= outage.from &&
               Instant(began) <= outage.until) {
      ++record.excused;
    } else {
      record.faults.push_back(line);
    }
  }
  return record;
}

// The ranks are on three leaves. The fourth host runs none, and shares the first one's leaf.
class SurvivorTest : public testing::Test {
 protected:
  void SetUp() override {
    SKIP_WITHOUT_NAMESPACES();
    site_.emplace(JobSiteOptions{.hosts = 4,
                                 .adapters = {"node0001", "node0010", "node0019", "node0002"},
                                 .share_pids = true});
    first_ = cluster().Converge(whole());
    Lines ranks;
    for (const std::string& host : ranks_) {
      Environment environment =
          Must(sim().At(site_->agent(host).adapter(), {}, Program::kInstrument)).environment;
      environment["LD_PRELOAD"] += ":./network.so";
      environment["MAPPERD_OUTSIDE_PID"] = std::to_string(getpid());
      std::string& rank = ranks.emplace_back(
          fmt::format("-H {} -np 1 -wdir {} env", host, Quoted(sim().directory().string())));
      for (const auto& [name, value] : environment)
        rank += fmt::format(" {}={}", name, Quoted(value));
      rank += R"( survivor "$HOME/log" "$HOME/stop")";
    }
    job_ = site_->Start("node1", "mpirun.openmpi " + absl::StrJoin(ranks, " : "), "output");
  }

  Cluster& cluster() { return site_->cluster(); }
  Simulator& sim() { return cluster().simulator(); }
  const Fabric& whole() { return cluster().fabric(); }
  const EndPort& EndOf(const std::string& host) {
    return *first_.fabric.FindEndPort(site_->agent(host).setup().port_guid);
  }
  std::vector<Hop> FirstRoute(const std::string& from, const std::string& to) {
    return Trace(first_.fabric, first_.routing.routes, EndOf(from), {EndOf(to).guid}).hops;
  }

  // A probe needs the route there and the route back.
  std::set<Pair> PairsThatCross(PortId cable) {
    std::set<Pair> pairs;
    for (const std::string& from : ranks_) {
      for (const std::string& to : ranks_) {
        for (const Hop& hop : FirstRoute(from, to)) {
          if (PortId{hop.node, hop.in} != cable && PortId{hop.node, hop.out} != cable) continue;
          pairs.insert({{from, to}, {to, from}});
        }
      }
    }
    return pairs;
  }

  // Waits until the ranks have seen `epoch`, and have then run some more rounds.
  Record GoOn(Epoch epoch) {
    Record record;
    const auto reaches = [&](int round) {
      return WaitUntil([&] {
               record = ParseLog(site_->Read("log"), outage_);
               return (record.round >= round && record.epoch >= epoch) || !job_->Running();
             }) &&
             job_->Running();
    };
    if (reaches(1) && reaches(record.round + 20)) return record;
    throw std::runtime_error(fmt::format("the job stopped in round {}, at epoch {}:\n{}",
                                         record.round, Raw(record.epoch), site_->Read("output")));
  }

  void KillEveryDaemon() {
    for (ClusterNode& node : cluster().nodes()) node.Kill();
  }

  int Finish() {
    site_->Write("stop", "");
    return job_->Wait().value_or(-1);
  }

  const Lines ranks_ = {"node1", "node2", "node3"};
  std::optional<JobSite> site_;
  std::optional<Process> job_;
  Map first_;
  Outage outage_;
};

TEST_F(SurvivorTest, AJobOutlivesARebootAFailedLinkAndEveryDaemon) {
  EXPECT_THAT(GoOn(first_.epoch).faults, IsEmpty());

  ClusterNode& bystander = site_->agent("node4");
  bystander.Kill();
  bystander.LoseRunDir();
  Must(sim().Clear(bystander.adapter()));
  Map map = cluster().Converge(WithoutNodes(whole(), std::array{bystander.adapter()}));
  EXPECT_THAT(GoOn(map.epoch).faults, IsEmpty()) << "a host is down";
  Must(sim().ReLink(bystander.adapter()));
  bystander.Start();
  map = cluster().Converge(whole());
  EXPECT_THAT(GoOn(map.epoch).faults, IsEmpty()) << "it is back";

  // The job uses this link. Packets sent between the cut and the repair are bound to be lost.
  const Hop uplink = FirstRoute("node1", "node2").front();
  const PortId cable{uplink.node, uplink.out};
  const Fabric cut = WithoutLinks(whole(), std::array{cable});
  outage_ = {.pairs = PairsThatCross(cable), .from = Now()};
  ASSERT_LT(outage_.pairs.size(), 6U) << "some pairs must have no excuse";
  Must(sim().Unlink(cable));
  map = cluster().Converge(cut);
  outage_.until = Now();
  EXPECT_THAT(GoOn(map.epoch).faults, IsEmpty()) << "a link has failed";

  KillEveryDaemon();
  EXPECT_THAT(GoOn(map.epoch).faults, IsEmpty()) << "no daemon runs";
  for (ClusterNode& node : cluster().nodes()) node.Start();
  map = cluster().Converge(cut);
  EXPECT_THAT(GoOn(map.epoch).faults, IsEmpty()) << "the daemons are back";

  Must(sim().ReLink(cable));  // The routes return home, and the watches must report it.
  const Map healed = cluster().Converge(whole());
  EXPECT_GT(healed.epoch, map.epoch);
  const Record record = GoOn(healed.epoch);
  EXPECT_THAT(record.faults, IsEmpty()) << "the link is back";
  EXPECT_EQ(Finish(), 0) << site_->Read("output");
  fmt::print("{} rounds; {} probes were lost on the failed link before its repair\n", record.round,
             record.excused);
}

TEST_F(SurvivorTest, APlantedWrongEntryIsFoundByTheSameCheck) {
  KillEveryDaemon();  // Or mapperd might repair the entry before a probe hits it.
  ASSERT_THAT(GoOn(first_.epoch).faults, IsEmpty());

  // node1's leaf now forwards node2's packets to the host that runs no rank.
  const Hop leaf = FirstRoute("node1", "node4").front();
  cluster().Meddle("entry", leaf.node,
                   {std::to_string(Raw(first_.fabric.Find(EndOf("node2").id)->lid)),
                    std::to_string(Raw(leaf.out))});
  std::set<std::string> losses;
  for (const std::string& fault : GoOn(first_.epoch).faults) {
    losses.insert(fault.substr(0, std::string_view("lost nodeA nodeB").size()));
  }
  EXPECT_THAT(losses, testing::ElementsAre("lost node1 node2", "lost node2 node1"));
  EXPECT_EQ(Finish(), 0) << site_->Read("output");
}

}  // namespace
}  // namespace mapperd::test
