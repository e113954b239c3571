// The pure core of mapctl prove, and how exec --prove treats a command.
#include <random>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "fmt/core.h"
#include "tests/unit/mapctl/mapctl_test.h"
#include "tools/mapctl/jobs/launchers.h"
#include "tools/mapctl/prove/evidence.h"
#include "tools/mapctl/prove/proof.h"
#include "tools/mapctl/prove/socket_tracker.h"
#include "tools/mapctl/prove/target.h"

namespace mapperd::prove {
namespace {

using namespace std::chrono_literals;
using enum Network;
using testing::ElementsAre;
using testing::HasSubstr;
using Words = std::vector<std::string>;

Bytes Sent(std::uint64_t ipoib, std::uint64_t ethernet) { return {{0, ipoib, ethernet}}; }

// The port has sent much before the watch.
std::map<std::string, PortUse> Port(std::uint64_t bytes, std::set<Pid> others = {},
                                    Pid ours = Pid{7}) {
  return {{"mlx5_0:1",
           {.sent = {5'000'000, 5'000'000 + bytes}, .ours = {ours}, .others = std::move(others)}}};
}

TEST(ProofTest, OnlyBytesThatAreCertainDecide) {
  using enum Conclusion;
  const struct {
    const char* why;
    std::vector<Evidence> evidence;
    Conclusion want;
  } kCases[] = {
      {"exactly 1%", {{.own = Sent(9900, 100)}}, kFabric},
      {"a byte more", {{.own = Sent(9899, 101)}}, kEthernet},
      {"the whole job counts",
       {{.host = "a", .own = Sent(0, 50)}, {.host = "b", .own = Sent(9900, 0)}},
       kFabric},
      {"no report", {}, kUnproven},
      {"nothing sent", {{.ports = Port(0)}}, kUnproven},
      {"a host is missing",
       {{.host = "a", .own = Sent(9900, 0)}, {.host = "b", .gaps = {"down"}}},
       kUnproven},
      {"a missing host hides no finding",
       {{.host = "a", .own = Sent(0, 9'000'000)}, {.host = "b", .gaps = {"down"}}},
       kEthernet},
      {"a rank is missing", {{.rank = 0, .ranks = 2, .own = Sent(9900, 0)}}, kUnproven},
      {"a port of its own", {{.own = Sent(0, 100), .ports = Port(9900)}}, kFabric},
      {"a port's past is not the job's", {{.own = Sent(0, 100), .ports = Port(100)}}, kEthernet},
      {"another job cannot hide Ethernet",
       {{.own = Sent(0, 100), .ports = Port(9900, {Pid{8}})}},
       kUnproven},
      {"too much even so", {{.own = Sent(0, 200), .ports = Port(9900, {Pid{8}})}}, kEthernet},
      {"no Ethernet to hide", {{.ports = Port(9900, {Pid{8}})}}, kFabric},
      {"another job cannot add Ethernet",
       {{.own = Sent(9900, 0), .interfaces = {{"eth0", {Network::kEthernet, {0, 5000}}}}}},
       kUnproven},
      {"a busy interface is no proof", {{.interfaces = {{"ib0", {kIpoib, {0, 5000}}}}}}, kUnproven},
      {"a socket's past counts", {{.own = Sent(9900, 0), .own_before = Sent(0, 500)}}, kEthernet},
      {"but not against RDMA's present",
       {{.began_late = true, .own_before = Sent(0, 500), .ports = Port(9900)}},
       kFabric},
      {"a past on Ethernet is not outweighed by another's RDMA",
       {{.began_late = true, .own_before = Sent(0, 5'000'000), .ports = Port(9900, {Pid{8}})}},
       kUnproven},
      {"a pause in RDMA is no finding",
       {{.began_late = true, .own = Sent(0, 50), .own_before = Sent(0, 500), .ports = Port(0)}},
       kUnproven},
      {"nor is a launcher whose ranks are missing",
       {{.own = Sent(0, 2000), .gaps = {"no ranks"}}},
       kUnproven},
  };
  for (const auto& row : kCases)
    EXPECT_EQ(BuildProof(row.evidence).conclusion, row.want) << row.why;
}

TEST(ProofTest, RanksOfOneHostShareAPortWithNobodyAndCountItOnce) {
  const Proof proof =
      BuildProof(std::vector<Evidence>{{.own = Sent(1, 0), .ports = Port(700, {Pid{8}}, Pid{7})},
                                       {.own = Sent(2, 0), .ports = Port(900, {Pid{7}}, Pid{8})}});
  EXPECT_EQ(proof.total.own, (Bytes{{900, 3, 0}}));
  EXPECT_EQ(proof.total.shared, Bytes{});
}

TEST(ProofTest, IpTrafficOnAPortIsNotRdma) {
  const auto rdma = [](const PortUse& port) {
    const HostTraffic total = BuildProof(std::vector<Evidence>{{.ports = {{"p:1", port}}}}).total;
    return std::pair<int, int>(total.own[kRdma], total.shared[kRdma]);
  };
  EXPECT_EQ(rdma({.sent = {0, 9000}, .ip_bytes = {10, 20}}), std::pair(8990, 0));
  EXPECT_EQ(rdma({.sent = {0, 9000}, .ip_bytes = {0, 8800}}), std::pair(0, 200));
  EXPECT_EQ(rdma({true, {5, 15}, {0, 9000}, {20, 30}}), std::pair(9000, 0));
  EXPECT_EQ(rdma({true, {5, 15}, {0, 9000}, {20, 40}}), std::pair(0, 4500));
  EXPECT_EQ(rdma({true, {5, 5}, {0, 9000}, {20, 40}}), std::pair(0, 0));
}

TEST(ProofTest, NamesTheRanksThatAreSilentInAnyLaunch) {
  std::vector<Evidence> evidence;
  for (const std::uint32_t rank : {1, 4, 5, 1, 4}) evidence.push_back({.rank = rank, .ranks = 8});
  const HostTraffic silent = BuildProof(evidence).rows.back();
  EXPECT_EQ(silent.host, "ranks 0,2-3,5-7");
  EXPECT_FALSE(silent.HasEvidence());
}

TEST(ProofTest, FormatsBytes) {
  EXPECT_EQ(FormatBytes(999), "999 B");
  EXPECT_EQ(FormatBytes(1000), "1.00 kB");
  EXPECT_EQ(FormatBytes(999'600), "1.00 MB");
  EXPECT_EQ(FormatBytes(UINT64_MAX), "18.4 EB");
}

TEST(SocketTrackerTest, CountsWhatTheJobSentAndKnowsWhatItLost) {
  const auto socket = [](int id, std::uint64_t sent, std::chrono::milliseconds idle = 0ms) {
    return Socket{.cookie = static_cast<Cookie>(id), .sent = sent, .idle = idle};
  };
  SocketTracker tracker;
  tracker.Inherit(socket(1, 1000, 9s), 5s, false);  // Silent since before the job.
  tracker.Inherit(socket(2, 200, 1s), 5s, false);
  tracker.Inherit(socket(3, 30, 1s), 5s, true);
  tracker.Announce(Cookie{4});
  tracker.Update(socket(9, 7777), true);  // Another job's.
  tracker.MarkOpenStale();
  for (const Socket& open : {socket(1, 1001), socket(2, 200), socket(3, 35)})
    tracker.Update(open, false);
  EXPECT_TRUE(tracker.HasLost());
  tracker.Update(socket(4, 60), true);
  EXPECT_FALSE(tracker.HasLost());
  EXPECT_FALSE(tracker.HasUnannounced());
  tracker.Find(socket(5, 0));
  EXPECT_TRUE(tracker.HasUnannounced());

  Evidence got;
  tracker.Report([](const Flow&) { return kEthernet; }, got);
  EXPECT_THAT((std::array{got.own, got.own_before, got.shared, got.shared_before}),
              ElementsAre(Sent(0, 61), Sent(0, 200), Sent(0, 5), Sent(0, 30)));
}

TEST(EvidenceTest, IsDecodedWholeOrNotAtAll) {
  const Evidence evidence{.host = "a \"b\"\n",
                          .rank = 1,
                          .ranks = 2,
                          .own = Sent(UINT64_MAX, 2),
                          .shared_before = Sent(3, 4),
                          .ports = Port(9, {Pid{1}, Pid{2}}),
                          .interfaces = {{"ib0", {kIpoib, {1, 2}}}},
                          .notes = {"", "x y"},
                          .gaps = {"z"}};
  const std::string text = Encode(evidence);
  EXPECT_TRUE(Decode(text).value() == evidence);
  for (std::size_t size = 0; size < text.size(); ++size) {
    EXPECT_FALSE(Decode(text.substr(0, size)).ok()) << size;
  }
}

TEST(FrameExtractorTest, TakesOutItsFramesAndNothingElseWhereverTheStreamIsCut) {
  const std::string report(1500, '\n');
  const Words a = Frames("tok", "a", report);
  const Words b = Frames("tok", "b", "short");
  const std::string foreign = Frames("other", "c", "x")[0];
  const std::string stream = "12: 50%\r" + a[0] + "\n[3] " + b[0] + "\036\036map" + foreign +
                             " 7: " + a[1] + "[1,0]<stderr>:" + a[2] + "[3] text\n4: ";
  const unsigned seed = testing::UnitTest::GetInstance()->random_seed();
  std::mt19937 random(seed);
  for (int round = 0; round < 100; ++round) {
    FrameExtractor extractor("tok");
    std::string passed;
    for (std::size_t at = 0; at < stream.size();) {
      std::size_t end = std::min(stream.size(), at + 1 + random() % 700);
      // A launcher writes a label in one piece.
      while (end < stream.size() && stream.find_first_of("\n\036", end) < end + 16 &&
             stream[end] != '\036' && stream[end - 1] != '\n') {
        ++end;
      }
      passed += extractor.Feed(stream.substr(at, end - at));
      at = end;
    }
    ASSERT_EQ(passed + extractor.End(), "12: 50%\r\n\036\036map" + foreign + "[3] text\n4: ")
        << "seed " << seed;
    ASSERT_THAT(extractor.reports(), ElementsAre("short", report));
  }
  FrameExtractor extractor("tok");
  EXPECT_EQ(extractor.Feed(a[0] + a[2] + "Password: "), "Password: ");
  EXPECT_THAT(extractor.reports(), testing::IsEmpty());
}

TEST(TargetTest, OnlyABareNumberHasSeveralMeanings) {
  for (const auto& [text, want] : std::map<std::string, std::string>{{"7", "pid:7 slurm:7 sge:7"},
                                                                     {" PID:7\r\n", "pid:7"},
                                                                     {"7_0", "slurm:7_0"},
                                                                     {"7.2", "sge:7.2"},
                                                                     {"sge:7", "sge:7"},
                                                                     {"slurm:7.2", ""},
                                                                     {"0", ""},
                                                                     {"-1", ""},
                                                                     {"", ""},
                                                                     {"7_", ""},
                                                                     {"99999999999", ""}}) {
    Words got;
    for (const Target& target : Meanings(text)) got.push_back(ToString(target));
    EXPECT_EQ(absl::StrJoin(got, " "), want) << text;
  }
}

TEST(TargetTest, AnArrayJobNeedsItsTask) {
  const auto entry = [](int job, const char* host, int task) {
    return fmt::format(
        "<job_list state=\"running\"><JB_job_number>{}</JB_job_number><JB_owner>ann</JB_owner>"
        "<queue_name>all.q@{}</queue_name><tasks>{}</tasks></job_list>",
        job, host, task);
  };
  const std::string xml =
      entry(7, "a", 1) + entry(7, "b", 2) + entry(7, "c", 2) + entry(70, "d", 2);
  EXPECT_THAT(ParseQstat(xml, Meanings("7.2")[0])->hosts, ElementsAre("b", "c"));
  EXPECT_TRUE(absl::IsInvalidArgument(ParseQstat(xml, Meanings("sge:7")[0]).status()));
  EXPECT_TRUE(absl::IsNotFound(ParseQstat(xml, Meanings("sge:8")[0]).status()));
  EXPECT_EQ(ParseSqueue("9 ann n[1-2]\n", Meanings("7_2")[0])->target.id, 9);
  EXPECT_TRUE(
      absl::IsInvalidArgument(ParseSqueue("9 ann a\n7 ann b\n", Meanings("slurm:7")[0]).status()));
}

TEST(LaunchersTest, FindsSrunsProgramOrSaysWhyNot) {
  for (const auto& [line, want] : std::map<std::string, std::string>{
           {"srun -lN 2 -n4 --mpi pmi2 --exclusive --time=5 a -o x", "at 8"},
           {"srun -K a : -n 2 b", "at 2 6"},
           {"srun --site-flag -- a", "at 3"},
           {"srun --site-flag a", "write --site-flag=VALUE"},
           {"srun -lo x a", "which -o would redirect"},
           {"srun --error=x -- a", "which --error would"},
           {"srun --multi-prog x", "cannot go with"}}) {
    const auto found = mapctl::SrunPrograms(absl::StrSplit(line, ' '), 0);
    EXPECT_THAT(found.ok() ? "at " + absl::StrJoin(*found, " ") : found.status().ToString(),
                HasSubstr(want));
  }
  EXPECT_FALSE(mapctl::CheckMpirunOptions({"mpirun", "--merge-stderr-to-stdout", "a"}).ok());
}

class ExecProveTest : public test::MapctlTest {
 protected:
  std::filesystem::path Folder() const override { return scratch_.path(); }
  // In a process group of its own.
  test::Command Proving(const std::string& script) const {
    test::Command command = test::MapctlCommand(Folder(), "exec --prove -- bash -c");
    command.argv.insert(command.argv.begin(), "setsid");
    command.argv.push_back(script);
    return command;
  }

  test::ScratchDir scratch_;
};

TEST_F(ExecProveTest, AFailingJobKeepsItsStatusAndNoEvidenceIsNoProof) {
  const test::Finished quiet = test::Run(Proving("echo out; printf err >&2")).value();
  EXPECT_EQ(quiet.status, 3);
  EXPECT_EQ(quiet.output, "out\n");
  EXPECT_THAT(quiet.errors, testing::ContainsRegex("err\nHOST .*Not proven: there is no evidence"));
  EXPECT_EQ(test::Run(Proving("exit 42"))->status, 42);
  EXPECT_EQ(test::Run(Proving("kill -USR1 $$"))->status, 128 + SIGUSR1);
  Mapctl("exec --prove -- ./missing", 127);
}

TEST_F(ExecProveTest, InputArrivesAndEachSignalArrivesOnce) {
  // Real-time signals queue and keep their order, so a double of the first would be counted.
  test::Command command = Proving(R"(exec perl -MPOSIX -e '$| = 1;
      sigaction(SIGRTMIN(), POSIX::SigAction->new(sub { ++$count }, POSIX::SigSet->new(SIGRTMIN() + 1)));
      sigaction(SIGRTMIN() + 1, POSIX::SigAction->new(sub { exit 10 + $count }));
      print "ready>"; print scalar <STDIN>, ">"; sleep 1 while 1')");
  test::Process job = test::Process::StartWithConsole(command).value();
  ASSERT_EQ(job.Ask("", ">").value(), "ready");
  EXPECT_EQ(job.Ask("hello", ">").value(), "hello\n");
  kill(-job.pid(), SIGRTMIN);
  job.Signal(SIGRTMIN + 1);
  EXPECT_EQ(job.Wait(), 11);
}

TEST_F(ExecProveTest, AWrongTargetIsAUsageError) {
  ExpectError("prove node1", 2, "write a number, pid:N");
  ExpectError("prove pid:99999999", 2, "pid:99999999 is not a running process");
  ExpectError("prove 1 --for soon", 2, "write a time");
}

}  // namespace
}  // namespace mapperd::prove
