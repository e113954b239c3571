// Two OpenSMs on one node read the same opensm.conf, as under Debian's PORTS=ALL without the
// drop-in. Only one of their subnets has a daemon.

#include <optional>

#include "fmt/core.h"
#include "tests/fabric/handover/handover_test.h"

namespace mapperd::test {
namespace {

class OtherSubnetTest : public HandoverTest {
 protected:
  // The other subnet is a ring of switches, each with a host on port 1.
  void StartOtherSubnet(int size, const std::string& settings) {
    FabricBuilder builder;
    for (int i = 0; i < 20; ++i) {  // So that no GUID is the same.
      builder.AddHost("unused");
      builder.AddSwitch("unused", 1);
    }
    std::vector<Guid> ring;
    for (int i = 0; i < size; ++i) {
      ring.push_back(builder.AddSwitch(fmt::format("switch{}", i), 4));
      builder.Connect(ring.back(), builder.AddHost(fmt::format("storage{}", i)));
    }
    for (int i = 0; i < size; ++i) {
      builder.Connect({ring[i], PortNum{2}}, {ring[(i + 1) % size], PortNum{3}});
    }
    cable_ = {ring[0], PortNum{2}};
    Must(other_.emplace(ReachableFrom(builder.Build(), ring[0]))
             .StartOpenSm(settings)
             .WaitForSubnetUp());
  }

  void HandOver(const std::string& shared_settings) {
    Make(FatTree2(4)).StartDaemon();
    site().StartOpenSm(shared_settings);
    site().Settle(whole());
    OpenSmOptions options = other_->OpenSmOptionsFor(shared_settings);
    options.environment["MAPPERD_RUN_DIR"] = site().run_dir();
    Must(other_->opensm().Restart(options));
    Must(other_->opensm().WaitForSubnetUp(2));
  }

  std::optional<Site> other_;
  PortId cable_;
};

TEST_F(OtherSubnetTest, ItsOldEngineRepairsACut) {
  StartOtherSubnet(3, "routing_engine dor\n");
  HandOver(std::string("routing_engine dor\n") + kWithPlugin);
  ExpectACutToBeRepaired(*other_, cable_);
  EXPECT_GT(other_->opensm().CountInLog("dor tables configured"), 1);
  ExpectACutToBeRepaired(site(), At("leaf001", 3));
  EXPECT_EQ(site().ActiveMap().mode, Mode::kRoute);
}

TEST_F(OtherSubnetTest, ACutIsRepairedThoughNoEngineIsNamed) {
  StartOtherSubnet(3, "");
  HandOver(kWithPlugin);
  ExpectACutToBeRepaired(*other_, cable_);
}

TEST_F(OtherSubnetTest, RoutesThatHaveLostTheirLanesAreReplacedBeforeTheSaAnswers) {
  StartOtherSubnet(7, "qos TRUE\nrouting_engine dfsssp\n");
  ASSERT_FALSE(VerifySwitches(*other_).host_credit_loop.empty());
  HandOver(std::string("qos TRUE\n") + kWithPlugin);
  EXPECT_TRUE(VerifySwitches(*other_).SafeForHosts());
}

}  // namespace
}  // namespace mapperd::test
