#include "mapperd/opensm/protocol/plugin_connection.h"

#include <sys/socket.h>

#include "core/fabric/generate.h"
#include "core/routing/router.h"
#include "gtest/gtest.h"
#include "proto/opensm.pb.h"
#include "tools/sim/files.h"

namespace mapperd::opensm {
namespace {

TEST(PluginConnectionTest, APatchTurnsAnyRoutesIntoAnyOthers) {
  Routes held;
  for (std::uint64_t seed = 1; seed <= 10; ++seed) {
    const Routes next = RouteFabric(RandomFabric(seed, 3 + static_cast<int>(seed % 3))).routes;
    RoutesPatch patch;
    MakePatch(held, next, patch);
    held = ApplyPatch(held, patch).value();
    EXPECT_EQ(held, next) << "seed " << seed;
  }
  RoutesPatch patch;
  MakePatch(held, Apply(held, std::array{Write{2, 1, kNoRoute}}), patch);
  EXPECT_FALSE(patch.has_shape());
  EXPECT_EQ(patch.columns_size(), 1);

  EXPECT_FALSE(ApplyPatch({}, patch));
  patch.mutable_entries(0)->pop_back();
  EXPECT_FALSE(ApplyPatch(held, patch));
}

TEST(PluginConnectionTest, APeerThatStopsReadingNeverBlocksTheSenderAndIsHungUpOn) {
  const test::ScratchDir scratch;
  const Descriptor listener = Listen(scratch / "socket").value();
  EXPECT_EQ(std::filesystem::status(scratch / "socket").permissions(),
            std::filesystem::perms::owner_read | std::filesystem::perms::owner_write);
  PluginConnection ours(Connect(scratch / "socket"));
  const Descriptor stopped_peer(accept(listener.get(), nullptr, nullptr));
  ToDaemon message;
  message.mutable_state()->set_fault(std::string(1000, 'x'));
  for (int i = 0; i < 10'000; ++i) ours.Send(message);
  EXPECT_FALSE(ours.Receive(message));
}

}  // namespace
}  // namespace mapperd::opensm
