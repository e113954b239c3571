// mapctl prove and exec --prove, on real MPI jobs and plain sockets between hosts.
#include <google/protobuf/struct.pb.h>
#include <google/protobuf/util/json_util.h>

#include "fmt/core.h"
#include "gmock/gmock.h"
#include "tests/jobs/grid_engine.h"
#include "tests/jobs/slurm.h"

namespace mapperd::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

constexpr double kBytes = 8e6;  // What each sender in these tests sends.

// Summarizes the JSON in the last line of `text`. For each host it gives "NAME rdma ipoib ethernet"
// in whole megabytes, with * for a shared counter. The verdict and the exit status follow.
std::string Summary(const std::string& text, int status) {
  google::protobuf::Struct proof;
  const std::string json = text.substr(text.rfind('\n', text.size() - 2) + 1);
  if (!google::protobuf::util::JsonStringToMessage(json, &proof).ok()) return "no JSON: " + text;
  std::string summary;
  for (const auto& host : proof.fields().at("hosts").list_value().values()) {
    const auto& row = host.struct_value().fields();
    summary += row.at("host").string_value();
    for (const char* network : {"rdma", "ipoib", "ethernet"}) {
      if (row.at(network).has_null_value()) {
        summary += " ?";
        continue;
      }
      const auto& cell = row.at(network).struct_value().fields();
      summary += fmt::format(" {:.0f}{}", cell.at("bytes").number_value() / 1e6,
                             cell.at("shared_bytes").number_value() > kBytes / 2 ? "*" : "");
    }
    summary += ", ";
  }
  return summary + fmt::format("{} {}", proof.fields().at("verdict").string_value(), status);
}

// sender HOST [SCRIPT]: sends to HOST's sink, then runs SCRIPT with the socket still open.
constexpr char kSender[] = R"(#!/bin/bash
exec 3<>"/dev/tcp/$1/9000" && head -c 8000000 /dev/zero >&3 && read -r -u 3 && eval "$2")";

constexpr char kSink[] = R"(#!/usr/bin/perl
use IO::Socket::INET;
my $listener = IO::Socket::INET->new(LocalPort => 9000, Listen => 16) or die;
syswrite STDOUT, "listening\n";
while (my $peer = $listener->accept) {
  next if fork;
  syswrite $peer, "got it\n" while read $peer, my $data, 8000000;
  exit;
})";

class ProveTest : public testing::Test {
 protected:
  void SetUp() override {
    SKIP_WITHOUT_NAMESPACES();
    site_.emplace();
  }

  void ExpectProof(const Finished& finished, bool is_exec, const std::string& summary) {
    EXPECT_EQ(Summary(is_exec ? finished.errors : finished.output, finished.status), summary)
        << finished.output << finished.errors;
  }
  Finished Exec(const std::string& command, const std::string& summary,
                const Environment& environment = {}) {
    SCOPED_TRACE(command);
    Finished finished = Shell("mapctl exec --prove --json -- " + command, environment);
    ExpectProof(finished, true, summary);
    return finished;
  }
  void Prove(const std::string& script, const std::string& summary,
             const Environment& environment = {}) {
    SCOPED_TRACE(script);
    ExpectProof(Shell(script, environment), false, summary);
  }
  Finished Shell(const std::string& script, const Environment& environment = {}) {
    return site_->Shell("node1", script, environment);
  }

  // Another job, which keeps opening connections and sending over Ethernet until the site ends.
  void StartNeighbour() {
    site_->Write("sender", kSender);
    site_->Write("sink", kSink);
    for (const std::string host : {"node1", "node2"}) {
      others_.push_back(site_->Start(host, "./sink", host + ".sink"));
      site_->WaitForText(host + ".sink", "listening");
    }
    others_.push_back(
        site_->Start("node1", "while ./sender node2 'echo sent'; do sleep 0.1; done", "neighbour"));
    site_->WaitForText("neighbour", "sent");
  }

  std::optional<JobSite> site_;
  std::vector<Process> others_;
};

TEST_F(ProveTest, ExecCountsEachRankOfAShortJobAndNoOtherJob) {
  StartNeighbour();
  const std::string on_fabric = "node1 0 8 0, node2 0 8 0, fabric 0";
  const Finished job =
      Exec("mpirun.openmpi --tag-output -H node1,node2 ring-openmpi 8000000", on_fabric);
  EXPECT_THAT(job.output, testing::EndsWith("exchanged\n"));
  EXPECT_THAT(job.errors, testing::StartsWith("{"));
  EXPECT_THAT(Exec("mpirun.mpich -l -hosts node1,node2 ring-mpich 8000000", on_fabric).errors,
              testing::StartsWith("{"));

  const Finished fed = Shell(
      "echo food | mapctl exec --prove -- mpirun.openmpi -H node2 "
      "sh -c 'cat; echo crumbs >&2; ./sender inode1'");
  EXPECT_EQ(fed.output, "food\n");
  EXPECT_THAT(
      fed.errors,
      ContainsRegex(
          "^crumbs\nHOST +RDMA +IPOIB +ETHERNET +NOTES\nnode2 +0 B +8.00 MB +0 B\nOn the fabric"));

  // Of two ranks on a host, one sends to the other host. The user's own choice of network is kept.
  Exec("mpirun.openmpi --mca btl_tcp_if_include eth0 -H node1:2,node2:2 ring-openmpi 8000000",
       "node1 0 0 8, node2 0 0 8, ethernet 1");

  site_->Write("open.sh", "#!/bin/sh\nmpirun.openmpi -H node1,node2 ring-openmpi 8000000\n");
  Exec("./open.sh", on_fabric);
  site_->Write("hydra.sh", "#!/bin/sh\nmpirun.mpich -hosts node1,node2 ./sender inode2\n");
  Exec("./hydra.sh", "node1 0 8 0, unproven 3");

  // Reports that get lost, and a rank that fails.
  Exec("sh -c 'mpirun.openmpi -H node1,node2 ring-openmpi 8000000 2>&1 | grep -v proof >&2'",
       "node1 0 0 0, unproven 3");
  Exec("mpirun.mpich -hosts node1 ./sender inode2 'exit 7'", "node1 0 8 0, fabric 7");
}

TEST_F(ProveTest, OnlyTheSocketsOfTheJobCount) {
  StartNeighbour();
  Exec("sh -c './sender inode2; ./sender node1; ./sender localhost'", "node1 0 8 0, fabric 0");
  Exec("sh -c './sender inode2; ./sender node2 \"kill -9 \\$\\$\"; true'",
       "node1 0 8 8, ethernet 1");
  Exec("./sender inode1", "node1 0 0 0, unproven 3");

  // The kernel keeps no byte count for a UDP socket, so prove falls back on the interfaces'
  // counters.
  const Finished datagrams = Shell(
      "mapctl exec --prove -- bash -c './sender inode2; for i in {1..200}; do "
      "printf %1000s >/dev/udp/node2/9; done'");
  EXPECT_EQ(datagrams.status, 3);
  EXPECT_THAT(datagrams.errors,
              ContainsRegex("B \\(shared\\) +interface counters are used: the job uses UDP"));

  // A socket that has sent much before the job inherits it.
  site_->Write("prove", "#!/bin/sh\nexec mapctl prove --json --for 100ms \"$@\"\n");
  site_->Write("hold", "#!/bin/sh\necho $$ >$0.$1; exec sleep 600\n");
  const auto hold = [&](const std::string& name, const std::string& script) {
    others_.push_back(site_->Start("node1", script, "held"));
    return site_->WaitForText("hold." + name, "\n");
  };
  hold("a",
       "./sender node2 'sleep 0.1; bash -c \"exec 4<&3; ./sender inode2 ./hold\\ a; true\" & "
       "echo $! >root.a; wait'");
  Prove("./prove $(cat root.a)", "node1 0 8 0, fabric 0");
  ExpectProof(Shell("./sender node2 'mapctl exec --prove --json -- ./sender inode2'"), true,
              "node1 0 8 0, fabric 0");

  // A socket that the job shares with its parent process, so that either may have used it.
  hold("b",
       "./sender node2 './sender inode2 \"./hold x\" 4<&3 & echo $! >root.b; "
       "until [ -s hold.x ]; do sleep 0.01; done; sleep 0.1; head -c 8000000 /dev/zero >&3; "
       "read -u 3; ./hold b'");
  Prove("./prove pid:$(cat root.b)", "node1 0 8 16*, unproven 3");

  // An ordinary user sees their own process, and not root's.
  constexpr char kNobody[] = "setpriv --reuid nobody --regid nogroup --clear-groups";
  ASSERT_EQ(Shell("mkdir -p /dev/shm/u/bin /dev/shm/u/lib && cp sender /dev/shm/u && cd /dev/shm/u "
                  "&& from=$(dirname $(which mapctl)) && cp $from/mapctl $from/mapperd-rank bin && "
                  "cp $from/../lib/libmapc*.so* lib")
                .status,
            0);
  const std::string as_user = fmt::format("cd /dev/shm/u; LD_LIBRARY_PATH=$PWD/lib {} ", kNobody);
  ExpectProof(Shell(as_user + "bin/mapctl exec --prove --json -- ./sender inode2"), true,
              "node1 0 8 0, fabric 0");
  Prove(as_user + "./sender node2 'bin/mapctl prove --json --for 100ms $$; exit $?'",
        "node1 0 0 8, ethernet 1");
  Prove("root=$(cat root.a); " + as_user + "bin/mapctl prove --json pid:$root",
        "node1 ? ? ?, unproven 3");
}

TEST_F(ProveTest, ASlurmJobIsProvenOnAllItsHostsApartFromAnother) {
  const Slurm slurm(*site_);
  const auto start = [&](const std::string& command) {
    std::string job = slurm.Submit("-N 2", command + " ring-mpich 8000000 never");
    site_->WaitForText(Slurm::OutputFile(job), "exchanged");
    return job;
  };
  const Environment& environment = slurm.environment();
  Exec("srun -l -N 2 --mpi=pmi2 ring-mpich 8000000", "node1 0 8 0, node2 0 8 0, fabric 0",
       environment);
  const std::string good = start("mapctl exec -- mpirun.mpich");
  const std::string bad = start("UCX_NET_DEVICES=eth0 mpirun.mpich");
  const std::string prove = "mapctl prove --json --for 100ms ";
  Prove(prove + "slurm:" + good, "node1 0 8 0, node2 0 8 0, fabric 0", environment);
  Prove(prove + "slurm:" + bad, "node1 0 0 8, node2 0 0 8, ethernet 1", environment);

  site_->Write("only1",
               "#!/bin/sh\n[ $1 = node1 ] && exec ssh \"$@\"; echo no route >&2; exit 255\n");
  const Finished half =
      slurm.Shell("mapctl prove --for 100ms --remote-shell ./only1 slurm:" + good);
  EXPECT_EQ(half.status, 3);
  EXPECT_THAT(half.output, ContainsRegex("node2 +no evidence +./only1: no route"));
  EXPECT_THAT(slurm.Shell("mapctl prove slurm:999").errors,
              HasSubstr("slurm:999 is not a running job"));
}

TEST_F(ProveTest, AGridEngineJobIsReachedByQrshOrElseBySsh) {
  const GridEngine engine(*site_);
  const Environment& environment = engine.environment();
  site_->Write(
      "job",
      "#!/bin/sh\nPATH=$SGE_O_PATH mapctl exec -- mpirun.openmpi ring-openmpi 8000000 never\n");
  const std::string job = engine.Submit("-pe mpi 2 ./job");
  site_->WaitForText(GridEngine::OutputFile(job), "exchanged");
  for (const std::string host : {"node1", "node2"}) {
    ExpectProof(site_->Shell(host, "mapctl prove --json --for 100ms sge:" + job, environment),
                false, "node1 0 8 0, node2 0 8 0, fabric 0");
  }
  // The first job's id is 1, which is also the pid of each host's first process.
  EXPECT_THAT(engine.Shell("mapctl prove " + job).errors,
              HasSubstr("1 is ambiguous; write pid:1 or sge:1"));
}

}  // namespace
}  // namespace mapperd::test
