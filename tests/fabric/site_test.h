// What the tests of a whole site share.
#pragma once

#include "core/fabric/generate.h"
#include "core/fabric/pruning.h"
#include "core/formats/dump.h"
#include "core/verify/disturbance.h"
#include "core/verify/verifier.h"
#include "gmock/gmock.h"
#include "tests/support/dumps.h"
#include "tools/sim/faults.h"
#include "tools/sim/jobs.h"
#include "tools/sim/site.h"

namespace mapperd::test {

using testing::HasSubstr;
using testing::Not;

inline Disturbance Compare(const Map& before, const Map& after) {
  return Compare(before.fabric, before.routing.routes, after.fabric, after.routing.routes);
}

// ft3-128 unless a test says otherwise: leaf001 to leaf032 have hosts on ports 1 to 4 and spines
// on 5 to 8, four leaves make a pod, and the head is node0128.
class SiteTest : public testing::Test {
 protected:
  Site& Make(Fabric fabric = FatTree3(8), std::optional<Guid> head = std::nullopt) {
    return site_.emplace(std::move(fabric), head);
  }
  Site& site() { return *site_; }
  Simulator& sim() { return site_->simulator(); }
  FabricModel& model() { return site_->model(); }
  const Fabric& whole() { return site_->fabric(); }

  Guid Named(std::string_view name) { return NodeCalled(whole(), name).guid; }
  PortId At(std::string_view name, int port) { return {Named(name), static_cast<PortNum>(port)}; }
  Fabric Without(PortId link) { return WithoutLinks(whole(), std::array{link}); }
  Fabric Without(Guid node) { return WithoutNodes(whole(), std::array{node}); }
  Lid LidOf(const Map& map, std::string_view host) {
    return map.fabric.Find(Named(host))->port(PortNum{1}).lid;
  }

  // Traffic from the first leaf, which is the root of the order, and from two other pods.
  Jobs& StartJobs(const Map& map) {
    return StartJobs(map, {Named("node0001"), Named("node0022"), Named("node0071")});
  }
  Jobs& StartJobs(const Map& map, const std::vector<Guid>& sources) {
    jobs_.reset();
    return jobs_.emplace(sim(), map, sources);
  }
  Jobs& jobs() { return *jobs_; }

  std::uint64_t Writes() { return site().opensm_tap().table_writes; }

  // Runs mapctl, expects it to succeed, and returns what it printed.
  std::string Mapctl(const std::vector<std::string>& arguments) {
    const Finished outcome = site().Mapctl(arguments);
    EXPECT_EQ(outcome.status, 0) << outcome.output << outcome.errors;
    return outcome.output;
  }

  void ExpectSafeAndInSwitches(const Map& map) {
    EXPECT_TRUE(Verify(map.fabric, map.routing.routes).Safe());
    EXPECT_EQ(site().EntriesDifferingFrom(map), 0U);
  }

  void WaitForProblem(const std::string& text) {
    site().WaitForStatus(text, [&](const SiteStatus& status) {
      return status.problems.find(text) != std::string::npos;
    });
  }
  void WaitForNote(const std::string& text) {
    site().WaitForStatus(text, [&](const SiteStatus& status) {
      return status.notes.find(text) != std::string::npos;
    });
  }

  // For a condition that the daemon must meet without a timer. Returns false once the daemon has
  // stayed at one epoch for far longer than any step takes, so the test can say what is wrong.
  bool WaitWhileEpochsAdvance(const std::function<bool()>& condition) {
    const auto epoch = [&] { return site().Status().value_or(SiteStatus()).committed; };
    bool holds = false;
    site().WaitFor("the epochs to stop advancing", [&] {
      const Epoch before = epoch();
      holds = WaitUntil(condition, std::chrono::seconds(10));
      return holds || epoch() == before;
    });
    return holds;
  }

  void TearDown() override {
    if (HasFailure() && site_) std::cout << site_->DaemonLog();
  }

 private:
  std::optional<Site> site_;
  std::optional<Jobs> jobs_;
};

}  // namespace mapperd::test
