// The coordinator dies or stops at each step of a round. The test holds it at a step by stopping
// the processes that it waits for.
#include <set>
#include <sstream>

#include "fmt/core.h"
#include "tests/cluster/cluster_test.h"

namespace mapperd::test {
namespace {

enum class Step { kProposed, kBeingCommitted, kHalfInstalled, kInstalled };

constexpr char kCable[] = "leaf002:6";
constexpr std::size_t kMoreThanAPoll = 500;  // Bytes. A commit has the routes that move.

// A node that stages a proposal writes files under new names: "map.KIND.DIGEST".
std::set<std::filesystem::path> FilesOf(const ClusterNode& node) {
  std::set<std::filesystem::path> files;
  for (const auto& entry : std::filesystem::directory_iterator(node.run_dir())) {
    if (entry.path().stem().has_extension()) files.insert(entry.path());
  }
  return files;
}

// The change is a drain: it moves working routes, so it needs a majority and may lose no probe.
class RoundTest : public ClusterTest {
 protected:
  void Story(int signal) {
    Make(FullSize());
    BringUp();
    const std::uint64_t writes = Writes();
    Administer(head(), {"drain", "link", kCable});
    blocks_ = Writes() - writes;
    Administer(head(), {"undrain", "link", kCable});
    for (const Step step :
         {Step::kProposed, Step::kBeingCommitted, Step::kHalfInstalled, Step::kInstalled}) {
      SCOPED_TRACE(fmt::format("step {}", static_cast<int>(step)));
      Interrupt(step, signal);
    }
    ExpectOnlyCommittedMaps();
  }

 private:
  void Interrupt(Step step, int signal) {
    const Map before = cluster().Converge(whole());
    const std::uint64_t writes = Writes();
    Process drain = HoldAt(step);
    for (const ClusterNode& node : cluster().nodes()) EXPECT_EQ(node.ServedEpoch(), before.epoch);
    if (signal == SIGKILL) head().Kill();
    LetGo(step);

    const std::uint64_t written = Writes();
    const Map inherited = WaitForHeir();
    const bool is_committed = inherited.policy != before.policy;
    if (step != Step::kBeingCommitted) {
      EXPECT_EQ(is_committed, step != Step::kProposed);
    }
    EXPECT_EQ(Writes(), written) << "a change of coordinator wrote a table";
    if (step == Step::kHalfInstalled) {
      EXPECT_GT(cluster().EntriesDifferingFrom(before), 0U);
      EXPECT_GT(cluster().EntriesDifferingFrom(inherited), 0U);
      EXPECT_FALSE(cluster().WaitForCoordinator().Status()->installed);
      cluster().opensm_tap().stall_after = Tap::kNever;
    }

    signal == SIGKILL ? head().Start() : head().Continue();
    const std::optional<int> status = drain.Wait();
    ASSERT_TRUE(status);
    EXPECT_TRUE(is_committed || *status == 1) << "mapctl ended with " << *status;
    WaitForLead(head());
    const Map after = ExpectAllWell(whole());
    EXPECT_EQ(after.policy, inherited.policy) << "the deposed coordinator has committed";
    EXPECT_EQ(after.routing.routes, inherited.routing.routes);
    EXPECT_LE(Writes() - writes, is_committed ? blocks_ : 0);
    if (is_committed) Administer(head(), {"undrain", "link", kCable});
  }

  // Starts the drain, and returns with the coordinator stopped at `step`.
  Process HoldAt(Step step) {
    Tap& tap = cluster().opensm_tap();
    const ClusterNode& observer = cluster().candidate(1);
    const auto files = FilesOf(observer);
    const auto is_staged = [&] { return !std::ranges::includes(files, FilesOf(observer)); };
    const std::uint64_t stall =
        Writes() + (step == Step::kHalfInstalled ? blocks_ / 2 : blocks_ - 1);
    if (step == Step::kProposed) {
      for (ClusterNode* node : cluster().agents()) node->Stop();
    } else if (step == Step::kBeingCommitted) {
      agent(0).Stop();  // The round waits for it, while etcd is stopped.
    } else {
      tap.stall_after = stall;
    }
    Process drain = Must(Process::Start(MapctlAt(head().run_dir(), {"drain", "link", kCable})));
    cluster().WaitFor("the proposal", is_staged);
    if (step == Step::kBeingCommitted) {
      for (std::size_t i = 0; i < 3; ++i) cluster().etcd().Stop(i);
      const std::size_t earlier = UnreadByEtcd();
      agent(0).Continue();
      cluster().WaitFor("the commit to reach etcd",
                        [&] { return UnreadByEtcd() > earlier + kMoreThanAPoll; });
    } else if (step != Step::kProposed) {
      cluster().WaitFor("OpenSM to stall", [&] { return tap.is_stalled.load(); });
    }
    head().Stop();
    if (step == Step::kInstalled) {
      const Map next = Must(observer.Reader().GetMap(Epoch{Raw(observer.ServedEpoch()) + 1}));
      tap.stall_after = Tap::kNever;
      cluster().WaitFor("the plug-in to finish",
                        [&] { return cluster().EntriesDifferingFrom(next) == 0; });
    }
    return drain;
  }

  // The coordinator's bytes that have reached the stopped members.
  std::size_t UnreadByEtcd() {
    std::size_t sum = 0;
    for (const char* member : {"etcd1", "etcd2", "etcd3"}) {
      Command list{.argv = cluster().network().Find(member).prefix};
      list.argv.insert(list.argv.end(), {"ss", "-Htn", "dst", head().setup().host});
      std::istringstream lines(Must(OutputOf(list)));
      std::size_t unread = 0;
      for (std::string word; lines >> word >> unread && std::getline(lines, word);) sum += unread;
    }
    return sum;
  }

  void LetGo(Step step) {
    for (ClusterNode* node : cluster().agents()) node->Continue();
    if (step != Step::kBeingCommitted) return;
    for (std::size_t i = 0; i < 3; ++i) cluster().etcd().Continue(i);
  }

  // Waits until another candidate leads all the other nodes, and they serve the store's latest map.
  Map WaitForHeir() {
    Map map;
    cluster().WaitFor("the others to follow a new coordinator", [&] {
      const ClusterNode& heir = cluster().WaitForCoordinator(&head());
      const absl::StatusOr<std::vector<EpochRecord>> latest = heir.Reader().GetHistory(1);
      if (!latest.ok() || heir.Status()->nodes + 1 < cluster().nodes().size()) return false;
      map = Must(heir.Reader().GetMap());
      return map.epoch == latest->at(0).epoch &&
             std::ranges::all_of(cluster().nodes(), [&](const ClusterNode& node) {
               return !node.is_running() || node.ServedEpoch() == map.epoch;
             });
    });
    return map;
  }

  std::uint64_t blocks_ = 0;  // The LFT blocks that an undisturbed drain writes.
};

TEST_F(RoundTest, TheCoordinatorIsKilledAtEachStep) {
  SKIP_WITHOUT_NAMESPACES();
  Story(SIGKILL);
}

TEST_F(RoundTest, TheCoordinatorIsStoppedAtEachStepAndWakesDeposed) {
  SKIP_WITHOUT_NAMESPACES();
  Story(SIGSTOP);
}

}  // namespace
}  // namespace mapperd::test
