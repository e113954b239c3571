// The real installer, with this test in the place of OpenSM's plug-in.
#include "mapperd/install/installer.h"

#include <future>

#include "common/base/busy_timer.h"
#include "common/base/run_dir.h"
#include "core/fabric/generate.h"
#include "gmock/gmock.h"
#include "mapperd/opensm/protocol/plugin_connection.h"
#include "proto/opensm.pb.h"
#include "tools/sim/faults.h"
#include "tools/sim/files.h"
#include "tools/sim/process.h"

namespace mapperd {
namespace {

using namespace std::chrono_literals;
using ::testing::UnorderedElementsAre;

class InstallerTest : public testing::Test {
 protected:
  // Connects as a master whose switches hold the map's routes. Returns the id of that snapshot.
  std::uint64_t ConnectMaster() {
    plugin_.emplace(opensm::Connect(run_dir_ / kPluginSocket));
    opensm::ToDaemon message;
    message.mutable_state()->set_protocol(opensm::kProtocol);
    message.mutable_state()->set_port(Raw(map_->fabric.end_ports().back().guid));
    message.mutable_state()->set_master(true);
    plugin_->Send(message);
    opensm::MakePatch({}, map_->routing.routes, *message.mutable_snapshot()->mutable_routes());
    plugin_->Send(message);
    return snapshot_id_.get_future().get();
  }

  // Confirms the next wave, and returns the blocks of `node` that the wave asked to read back.
  std::vector<int> ConfirmWave(Guid node) {
    opensm::ToPlugin message;
    while (plugin_->Receive(message) && !message.has_wave()) continue;
    opensm::ToDaemon answer;
    answer.mutable_written()->set_in_sync(true);
    plugin_->Send(answer);
    for (const opensm::ToPlugin::SwitchPath& path : message.wave().paths()) {
      if (Guid{path.node()} == node)
        return {path.suspect_blocks().begin(), path.suspect_blocks().end()};
    }
    return {};
  }

  const std::shared_ptr<const Map> map_ =
      std::make_shared<Map>(test::RoutedMap(RandomFabric(1, 3)));
  const test::ScratchDir run_dir_;
  StatusRegistry registry_{{}};
  std::promise<std::uint64_t> snapshot_id_;
  std::promise<std::set<PortId>> unhealthy_;
  std::promise<void> installed_;
  std::once_flag first_install_;
  std::unique_ptr<Installer> installer_ =
      Installer::Start(run_dir_.path(), {.hold = 1s}, registry_,
                       {.on_sm_events =
                            [this](const SmEvents& events) {
                              if (events.snapshot) snapshot_id_.set_value(events.snapshot->id);
                              if (events.unhealthy_ports)
                                unhealthy_.set_value(*events.unhealthy_ports);
                            },
                        .on_local_master = [](bool) {},
                        .on_attempt =
                            [this](const InstallRequest& request) {
                              if (!request.installed) return;
                              std::call_once(first_install_, [this] { installed_.set_value(); });
                            },
                        .on_superseded = [](const InstallRequest&) {}})
          .value();
  std::optional<opensm::PluginConnection> plugin_;
};

TEST_F(InstallerTest, EveryDriftedBlockOfASwitchIsReadBackThoughOthersWerePending) {
  const Guid node = map_->fabric.switches().front();
  installer_->Install({.map = map_}, 0);
  installer_->VerifyBlocks({{node, {0, 1}}});
  const std::uint64_t snapshot = ConnectMaster();
  installer_->VerifyBlocks({{node, {1, 2}}});
  installer_->VerifyBlocks({{node, {3}}});

  installer_->Install({.map = map_}, snapshot);
  EXPECT_THAT(ConfirmWave(node), UnorderedElementsAre(0, 1, 2, 3));
  EXPECT_THAT(ConfirmWave(node), testing::IsEmpty());
  installed_.get_future().wait();
}

TEST_F(InstallerTest, AWaveNamesItsPlaceInThePlanAndThePortsThatHaveNoLink) {
  installer_->Install({.map = map_}, 0);
  installer_->Install({.map = map_}, ConnectMaster());
  opensm::ToPlugin message;
  while (plugin_->Receive(message) && !message.has_wave()) continue;
  EXPECT_EQ(message.wave().position(), opensm::ToPlugin::Wave::POSITION_LAST);
  ASSERT_EQ(message.wave().paths_size(), 3);
  for (const opensm::ToPlugin::SwitchPath& path : message.wave().paths()) {
    const std::vector<Port>& ports = map_->fabric.Find(Guid{path.node()})->ports;
    EXPECT_EQ(std::ssize(path.unlinked_ports()),
              std::ssize(ports) - 1 - std::ranges::count_if(ports, &Port::LinkIsUp));
  }
}

TEST_F(InstallerTest, UnhealthyPortsReachTheCoordinator) {
  installer_->Install({.map = map_}, 0);
  ConnectMaster();
  const PortId port{map_->fabric.switches().front(), PortNum{1}};
  opensm::ToDaemon message;
  opensm::Pack(std::array{port}, *message.mutable_unhealthy());
  plugin_->Send(message);
  EXPECT_THAT(unhealthy_.get_future().get(), UnorderedElementsAre(port));
}

TEST(InstallerWatchdogTest, TheWatchdogSeesAHungInstaller) {
  const test::ScratchDir run_dir;
  StatusRegistry registry({});
  std::promise<void> hanging;
  std::promise<void> released;
  const auto hang = [&](const InstallRequest&) {
    hanging.set_value();
    released.get_future().wait();
  };
  const std::unique_ptr<Installer> installer =
      Installer::Start(run_dir.path(), {.hold = 1s}, registry, {.on_attempt = hang}).value();
  installer->Install({.map = std::make_shared<const Map>()}, 0);
  hanging.get_future().wait();
  const Clock::time_point later = Clock::now() + 2 * BusyTimer::kMaxWork;
  EXPECT_FALSE(installer->IsStuck(Clock::now()));
  EXPECT_TRUE(installer->IsStuck(later));
  released.set_value();
  EXPECT_TRUE(test::WaitUntil([&] { return !installer->IsStuck(later); }));
}

}  // namespace
}  // namespace mapperd
