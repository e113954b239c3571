#include "mapperd/status/status_registry.h"

#include <fcntl.h>
#include <unistd.h>

#include <future>
#include <numeric>

#include "gmock/gmock.h"

namespace mapperd {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using Topic = StatusRegistry::Topic;

constexpr auto kTimeout = 20s;

void CountProbe(StatusRegistry& registry) {
  registry.Update([](DaemonStatus& status) { ++status.probes_sent; });
}

// Replaces stderr with a full pipe, so that every write blocks until Unblock().
class BlockedStderr {
 public:
  BlockedStderr() {
    static std::once_flag once;
    std::call_once(once, [] { StartLog("info"); });
    EXPECT_EQ(pipe(pipe_.data()), 0);
    const std::string filler(fcntl(pipe_[1], F_GETPIPE_SZ), '.');
    EXPECT_EQ(write(pipe_[1], filler.data(), filler.size()), std::ssize(filler));
    dup2(pipe_[1], STDERR_FILENO);
    close(pipe_[1]);
  }

  void Unblock() {
    text_ = std::async(std::launch::async, [this] {
      std::string text;
      for (char byte = 0; read(pipe_[0], &byte, 1) == 1;) text += byte;
      return text;
    });
  }

  // Restores stderr, and returns what was written meanwhile.
  std::string Restore() {
    dup2(original_, STDERR_FILENO);
    close(original_);
    const std::string text = text_.get();
    close(pipe_[0]);
    return text.substr(text.find_first_not_of('.'));
  }

 private:
  const int original_ = dup(STDERR_FILENO);
  std::array<int, 2> pipe_{};
  std::future<std::string> text_;
};

TEST(StatusRegistryTest, APostReplacesItsTopicAndTopicsKeepTheirOrder) {
  StatusRegistry registry({});
  const Problem no_master(ProblemKind::kNoMaster, "no master");
  registry.SetProblems(Topic::kManager, {no_master});
  registry.SetProblem(Topic::kStore, ProblemKind::kStoreFailed, absl::DataLossError("damaged"));
  registry.SetProblem(Topic::kStore, ProblemKind::kStoreFailed, absl::InternalError("full"));
  EXPECT_THAT(registry.Read().problems,
              ElementsAre(Problem(ProblemKind::kStoreFailed, "full"), no_master));
  registry.SetProblem(Topic::kStore, ProblemKind::kStoreFailed, absl::OkStatus());
  EXPECT_THAT(registry.Read().problems, ElementsAre(no_master));
}

TEST(StatusRegistryTest, ABlockedStderrDelaysNobodyAndEachLineIsLoggedOnceLater) {
  BlockedStderr blocked;
  {
    StatusRegistry registry({});
    std::future<std::size_t> shown = std::async(std::launch::async, [&] {
      const Problem first(ProblemKind::kDuplicateGuid, "first");
      registry.SetProblems(Topic::kDuplicates, {first});
      registry.SetProblems(Topic::kDuplicates, {first, {first.kind, "second"}});
      registry.SetProblems(Topic::kCoordinator, {{first.kind, "logged by the coordinator"}});
      registry.SetNotes(Topic::kAdvice, {"third"});
      CountProbe(registry);
      return registry.Read().problems.size();
    });
    const std::future_status result = shown.wait_for(kTimeout);
    blocked.Unblock();
    EXPECT_EQ(result, std::future_status::ready);
    EXPECT_EQ(shown.get(), 3);
  }
  EXPECT_THAT(
      blocked.Restore(),
      testing::MatchesRegex("[^\n]* error: first\n[^\n]* error: second\n[^\n]* info: third\n"));
}

TEST(StatusRegistryTest, ASlowListenerDelaysNeitherReadersNorPostsThatChangeNothing) {
  StatusRegistry registry({});
  std::promise<void> entered;
  std::promise<void> resume;
  registry.Listen([&](const DaemonStatus& status) {
    if (status.probes_sent == 0) return;
    entered.set_value();
    resume.get_future().wait();
  });
  const std::jthread poster([&] { CountProbe(registry); });
  entered.get_future().wait();
  std::future<std::uint64_t> probes = std::async(std::launch::async, [&] {
    registry.SetProblems(Topic::kPort, {});
    return registry.Read().probes_sent;
  });
  EXPECT_EQ(probes.wait_for(kTimeout), std::future_status::ready);
  resume.set_value();
  EXPECT_EQ(probes.get(), 1);
}

TEST(StatusRegistryTest, TheListenerGetsEveryChangeInOrderBeforeItsPostReturns) {
  constexpr int kThreads = 4;
  constexpr int kPosts = 500;
  StatusRegistry registry({});
  std::vector<std::uint64_t> seen;
  std::atomic<std::uint64_t> latest = 0;
  registry.Listen([&](const DaemonStatus& status) { seen.push_back(latest = status.probes_sent); });
  std::vector<std::jthread> threads(kThreads);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < kPosts; ++i) {
        std::uint64_t own = 0;
        registry.Update([&](DaemonStatus& status) { own = ++status.probes_sent; });
        EXPECT_GE(latest, own);
      }
    });
  }
  threads.clear();
  registry.Listen(nullptr);
  CountProbe(registry);

  std::vector<std::uint64_t> want(kThreads * kPosts + 1);
  std::iota(want.begin(), want.end(), 0);
  EXPECT_EQ(seen, want);
}

}  // namespace
}  // namespace mapperd
