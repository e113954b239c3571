// The released keys, loaded into a real etcd.
#include <gmock/gmock.h>

#include "tests/fabric/etcd/candidate.h"
#include "tests/released/released.h"

namespace mapperd::test {
namespace {

TEST(ReleasedEtcdTest, HoldsEveryEpochAndTakesTheNext) {
  EtcdSite site;
  site.options.cluster = "test-only";
  site.options.store = {};
  const auto released = ReleasedLines("etcd-keys.txt");
  ASSERT_EQ(released.size(), 81);
  for (const auto& [key, value] : released) {
    // The old coordinator's claim went with its lease.
    if (key.find("/claims/") == std::string::npos) site.Write(etcd::Put{key, value});
  }
  const auto candidate = site.Campaign("head2");
  ASSERT_TRUE(WaitUntil([&] { return candidate->now().leader == "head1"; }));
  site.Write(etcd::Delete{{"/mapperd/test-only/leader"}});  // As when the lease runs out.

  const std::unique_ptr<Store> store = candidate->LeadersStore();
  ExpectReleasedHistory(*store, 37);
  const Map latest = store->Latest().value().value();
  EXPECT_EQ(latest.changed_at.time_since_epoch().count(), 1798888445196);

  Map next = NextMap(latest, latest.fabric);
  next.changed_at = Time{std::chrono::milliseconds{1798888446000}};
  ASSERT_OK(store->Commit(latest, next, RecordOf(next)));
  std::map<std::string, std::string> changed;
  for (const etcd::KeyValue& entry : site.Entries()) {
    if (std::ranges::count(released, std::pair(entry.key, entry.value)) == 0) {
      changed[entry.key.substr(std::strlen("/mapperd/test-only/"))] = entry.value;
    }
  }
  using testing::ContainsRegex, testing::Pair, testing::StartsWith;
  EXPECT_THAT(
      changed,
      testing::ElementsAre(
          Pair("head", "38 1798888446000"), Pair("leader", "head2"),
          Pair("tables/deltas/rows/00000000000000000038", ContainsRegex("^[0-9]+ [0-9a-f]{16}\n")),
          Pair("tables/records/rows/00000000000000000038", StartsWith("\x89mapperd"))));
}

}  // namespace
}  // namespace mapperd::test
