// mapperd-soak MINUTES [SEED]
//
// Runs storms with successive seeds until the time is over, and always at least one. Exits with 1
// if any broke a promise.
#include <cstdio>
#include <random>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "fmt/core.h"
#include "tests/soak/runner.h"

int main(int argc, char** argv) {
  using namespace mapperd::test;
  using Clock = std::chrono::steady_clock;
  unsigned minutes = 0;
  std::uint64_t seed = std::random_device()() % 1'000'000;
  if (argc < 2 || argc > 3 || !absl::SimpleAtoi(argv[1], &minutes) ||
      (argc == 3 && !absl::SimpleAtoi(argv[2], &seed))) {
    fmt::print(stderr, "usage: mapperd-soak MINUTES [SEED]\n");
    return 2;
  }
  const Clock::time_point end = Clock::now() + std::chrono::minutes(minutes);
  int storms = 0;
  std::vector<std::uint64_t> failed;
  for (; storms == 0 || Clock::now() < end; ++storms, ++seed) {
    const Storm storm = PlanStorm(seed);
    fmt::print("seed {}: {}, {}\n", seed, storm.shape, storm.heads > 1 ? "a cluster" : "alone");
    std::fflush(stdout);
    const Clock::time_point start = Clock::now();
    const StormOutcome outcome = RunStorm(storm, /*prints_log=*/minutes == 0);
    if (outcome.failure) {
      failed.push_back(seed);
      fmt::print("  BROKEN\n{}\n{}\nRun it again with: tools/dev soak 0 {}\n\n",
                 absl::StrJoin(outcome.log, "\n"), *outcome.failure, seed);
      continue;
    }
    std::size_t events = 0;
    for (const Burst& burst : storm.bursts) events += burst.size();
    fmt::print("  ok, {} events and {} readings of the LFTs in {:.0f} s{}\n", events,
               outcome.readings, std::chrono::duration<double>(Clock::now() - start).count(),
               outcome.went_home ? "" : "; status names the command that brings the routes home");
  }
  fmt::print("{} storms, {} with a broken promise{}{}\n", storms, failed.size(),
             failed.empty() ? "" : ": seeds ", absl::StrJoin(failed, ", "));
  return failed.empty() ? 0 : 1;
}
