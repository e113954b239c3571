// The probes of observe mode, on a fake fabric: what ibsim and OpenSM cannot be made to do.
#include <endian.h>
#include <gmock/gmock.h>
#include <infiniband/umad_sa.h>

#include <bit>

#include "core/fabric/generate.h"
#include "tests/unit/discovery/fake_fabric.h"

namespace mapperd::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

// Leaves have hosts on ports 1 to 3 and spines on 4 to 6. We are on leaf001.
class ObserverProbeTest : public testing::Test {
 protected:
  std::vector<Guid> Scan() { return prober_.Scan(seen_, seen_.switches()).value(); }
  Guid MakeQuantum(std::string_view name, bool adaptive) {
    fake_.Edit(fake_.Named(name), [&](Node& node) {
      node.vendor_id = 0x2c9;
      node.device_id = 0xd2f0;
      node.adaptive = adaptive;
    });
    return fake_.Named(name);
  }

  FakeFabric fake_{FatTree3(6)};
  Prober prober_ = fake_.NewProber();
  Fabric seen_ = prober_.Discover().value();
};

TEST_F(ObserverProbeTest, AScanCostsOneProbeForEachLinkAndFindsWhatASweepHid) {
  fake_.probes.clear();
  EXPECT_THAT(Scan(), IsEmpty());
  EXPECT_EQ(fake_.probes.size(), Count(seen_).links);

  for (const PortId port : {fake_.Port("leaf009", 2), fake_.Port("leaf001", 4)}) {
    const PortId peer = *fake_.fabric.Find(port)->peer;
    const auto follow = [&] {
      fake_.port_state_change.clear();
      seen_ = prober_.Refresh(seen_, Scan()).value();
      EXPECT_EQ(seen_, fake_.Truth());
      EXPECT_THAT(Scan(), IsEmpty());
    };
    fake_.Unplug(port);
    follow();
    fake_.Plug(port, peer, PortState::kInit);
    follow();
    for (const PortId end : {port, peer}) {  // The manager takes one end at a time.
      fake_.Edit(end.node, [&](Node& node) { node.port(end.port).state = PortState::kActive; });
      follow();
    }
  }
}

TEST_F(ObserverProbeTest, ASwitchIsAdaptiveIfItSaysSoOrIsTooHardToAsk) {
  const Guid on = MakeQuantum("leaf002", true);
  MakeQuantum("leaf003", false);
  fake_.lacks_adaptive.insert(MakeQuantum("leaf004", true));
  const Guid ignores = MakeQuantum("leaf005", true);
  const Guid lossy = MakeQuantum("leaf006", false);
  fake_.tamper = [&](const Probe& probe, Payload&) {
    const Guid node = probe.reached->node;
    if (probe.attribute == Attribute::kSwitchInfo) return node != lossy;
    return probe.attribute != Attribute::kMellanoxAdaptiveRouting ||
           (node != ignores && node != lossy);
  };
  const auto adaptive = [&] {
    std::vector<Guid> switches;
    std::ranges::copy_if(seen_.switches(), std::back_inserter(switches),
                         [&](Guid node) { return seen_.Find(node)->adaptive; });
    return switches;
  };
  seen_ = prober_.Discover().value();
  EXPECT_THAT(adaptive(), ElementsAre(on, lossy));

  // A repair does not ask, and an audit does. No other vendor's switch is ever asked.
  fake_.tamper = {};
  fake_.probes.clear();
  seen_ = prober_.Refresh(seen_, std::array{on, lossy}).value();
  const auto asked = [&] {
    return std::ranges::count(fake_.probes, Attribute::kMellanoxAdaptiveRouting, &Probe::attribute);
  };
  EXPECT_EQ(asked(), 0);
  const std::vector<Guid> differing = prober_.Audit(seen_, seen_.switches()).value();
  EXPECT_EQ(asked(), 5);
  seen_ = prober_.Refresh(seen_, differing).value();
  EXPECT_THAT(adaptive(), ElementsAre(on, ignores));
}

TEST_F(ObserverProbeTest, CountersAreAskedForWithTheFullDefaultKeyOrNotAtAll) {
  std::vector<int> indexes;
  fake_.send_by_lid = [&](const Datagram&, const MadAddress& to) {
    indexes.push_back(to.key_index);
    return absl::OkStatus();
  };
  const auto read_with = [&](std::vector<std::uint16_t> keys) {
    fake_.partition_keys = std::move(keys);
    const std::array queries = {CounterQuery{fake_.Port("leaf002", 1), Lid{2}}};
    return prober_.ReadCounters(queries, [](const CounterQuery&, const PortCounters*) {});
  };
  EXPECT_TRUE(absl::IsPermissionDenied(read_with({0x7fff, 0x8001})));
  EXPECT_TRUE(absl::IsPermissionDenied(read_with({0x80ff, 0xff01})));
  EXPECT_TRUE(read_with({0x8001, 0x7fff, 0xffff}).ok());
  EXPECT_THAT(indexes, ElementsAre(2));
}

TEST_F(ObserverProbeTest, SaysWhyThereAreNoNoticesAndAcceptsOnlyThoseOfTheSa) {
  EXPECT_THAT(std::string(prober_.Subscribe().message()), testing::HasSubstr("no subnet manager"));
  const Port& master = *fake_.fabric.Find(fake_.Port("node0009", 1));
  const Lid lid = master.lid;
  fake_.SetManagers({{master.guid, SubnetManager::State::kMaster}});

  fake_.send_by_lid = [](const Datagram&, const MadAddress&) { return absl::OkStatus(); };
  EXPECT_TRUE(absl::IsUnavailable(prober_.Subscribe()));
  std::vector<Lid> answered;
  fake_.send_by_lid = [&](const Datagram& datagram, const MadAddress& to) {
    auto packet = std::bit_cast<umad_sa_packet>(datagram);
    if (packet.mad_hdr.method == UMAD_METHOD_REPORT_RESP) answered.push_back(to.lid);
    if (packet.mad_hdr.method != UMAD_METHOD_SET) return absl::OkStatus();
    packet.mad_hdr.method = UMAD_METHOD_GET_RESP;
    packet.mad_hdr.status = htobe16(UMAD_SA_STATUS_REQ_INVALID << 8);
    fake_.inbox.push_back({std::bit_cast<Datagram>(packet)});
    return absl::OkStatus();
  };
  EXPECT_TRUE(absl::IsPermissionDenied(prober_.Subscribe()));

  const auto report = [&](Lid from, std::uint8_t trap, std::uint8_t issuer) {
    const umad_sa_packet packet{.mad_hdr = {.mgmt_class = UMAD_CLASS_SUBN_ADM,
                                            .method = UMAD_METHOD_REPORT,
                                            .attr_id = htobe16(UMAD_ATTR_NOTICE)},
                                .data = {0x81, 0, 0, 2, 0, trap, 0, issuer}};
    fake_.inbox.push_back({std::bit_cast<Datagram>(packet), false, {.lid = from}});
  };
  report(lid, 128, 7);
  report(lid, 66, 8);
  report(Lid{1}, 128, 9);
  EXPECT_THAT(prober_.TakeNotices().value(),
              ElementsAre(Notice{.kind = Notice::Kind::kLinkChanged, .lid = Lid{7}}));
  EXPECT_THAT(answered, ElementsAre(lid, lid));
}

}  // namespace
}  // namespace mapperd::test
