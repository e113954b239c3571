// What some real hardware and subnet managers do, on a fake fabric.
#include <endian.h>
#include <gmock/gmock.h>
#include <infiniband/mad.h>
#include <infiniband/umad_sa.h>

#include <atomic>
#include <bit>
#include <thread>

#include "common/base/files.h"
#include "core/fabric/generate.h"
#include "fmt/core.h"
#include "mapperd/discovery/local_port.h"
#include "mapperd/monitor/m_key_files.h"
#include "mapperd/monitor/trap_subscription.h"
#include "tests/unit/discovery/fake_fabric.h"
#include "tests/unit/discovery/matchers.h"
#include "tools/sim/process.h"

namespace mapperd::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

TEST(HardwareTest, ExtendedSpeedsAreAskedForWhereAPortHasThem) {
  FakeFabric fake(FatTree2(4));
  const Guid old = fake.Named("spine001");
  fake.tamper = [&](const Probe& probe, Payload& payload) {
    if (probe.attribute != Attribute::kPortInfo) return true;
    if (probe.reached->node == old) {
      mad_set_field(payload.data(), 0, IB_PORT_CAPMASK_F, 0);
      EXPECT_FALSE(probe.asks_for_extended_speeds);
    }
    if (!probe.asks_for_extended_speeds) {
      mad_set_field(payload.data(), 0, IB_PORT_LINK_SPEED_EXT_ACTIVE_F, 0);
    }
    return true;
  };
  const Fabric found = fake.NewProber().Discover().value();
  EXPECT_EQ(found.Find(fake.Port("leaf002", 1))->speed, Speed::kHdr);
  EXPECT_EQ(found.Find(fake.Port("node0003", 1))->speed, Speed::kHdr);
  EXPECT_EQ(found.Find(fake.origin)->speed, Speed::kHdr);
  EXPECT_EQ(found.Find(fake.Port("spine001", 1))->speed, Speed::kQdr);
}

TEST(HardwareTest, ReadsWhatStandsInTheWayOfAHandOver) {
  FakeFabric fake(FatTree2(4));
  const Guid host = fake.Named("node0003");
  const Guid spine = fake.Named("spine001");
  fake.Edit(spine, [](Node& node) {
    node.device_id = 0xd2f0;
    node.adaptive = true;
  });
  fake.tamper = [&](const Probe& probe, Payload& payload) {
    if (probe.attribute == Attribute::kMellanoxAdaptiveRouting) payload[0] = 1;
    if (probe.attribute == Attribute::kPortInfo && probe.reached->node == host) {
      mad_set_field(payload.data(), 0, IB_PORT_CAPMASK_F, 0xc000);
      mad_set_field(payload.data(), 0, IB_PORT_CAPMASK2_F, 0x4);
    }
    return true;
  };
  Prober prober = fake.NewProber();
  const Fabric found = prober.Discover().value();
  EXPECT_TRUE(found.Find(fake.Port("node0003", 1))->virtual_ports);
  EXPECT_FALSE(found.Find(fake.Port("node0004", 1))->virtual_ports);
  EXPECT_TRUE(found.Find(spine)->rejects_lft_writes);

  const std::array queries = {AttributeQuery{spine, Attribute::kSlToVlTable},
                              AttributeQuery{spine, Attribute::kNodeDescription}};
  const Replies replies = prober.GetAttributes(found, queries);
  EXPECT_FALSE(replies[0].has_value());
  EXPECT_EQ(DecodeDescription(replies[1].value()), "spine001");
}

TEST(HardwareTest, ASilentSwitchDoesNotTurnAdaptive) {
  FakeFabric fake(FatTree2(4));
  const Guid spine = fake.Named("spine001");
  fake.Edit(spine, [](Node& node) { node.device_id = 0xd2f0; });
  fake.hung = {spine};
  EXPECT_TRUE(Same(fake.NewProber().Discover(fake.fabric), fake.fabric));
}

// Gives each node of the fake its own M_Key, and writes the files that OpenSM would.
void ProtectEachPort(FakeFabric& fake, const std::filesystem::path& folder, std::uint64_t salt) {
  const auto guid_of = [&](PortId port) {
    const Node& node = *fake.fabric.Find(port.node);
    return ToString(node.port(node.IsSwitch() ? PortNum{0} : port.port).guid);
  };
  std::string keys = "not a line of this file\n\n";
  std::string neighbors;
  for (const EndPort& end : fake.fabric.end_ports()) {
    const std::uint64_t key = fake.own_m_keys[end.id.node] = ~Raw(end.guid) - salt;
    keys += fmt::format("{} {:#018x}\n\n", ToString(end.guid), key);
    const Node& node = *fake.fabric.Find(end.id.node);
    for (std::size_t number = 1; number < node.ports.size(); ++number) {
      const PortId far = *node.ports[number].peer;
      neighbors +=
          fmt::format("{}:{} {}:{}\n\n", ToString(end.guid), number, guid_of(far), Raw(far.port));
    }
  }
  for (const auto& [name, text] : {std::pair("guid2mkey", keys), {"neighbors", neighbors}}) {
    ASSERT_EQ(ReplaceFile(folder / name, text), absl::OkStatus());
    last_write_time(folder / name, std::filesystem::file_time_type::clock::now() + salt * 1s);
  }
}

TEST(HardwareTest, EachPortGetsItsOwnMKeyFromOpenSmsFiles) {
  const TemporaryFolder folder =
      TemporaryFolder::Create(std::filesystem::temp_directory_path(), "keys").value();
  StatusRegistry registry({});
  MKeyFiles files({.m_key_files = folder.path()}, registry);
  EXPECT_FALSE(files.Reload());
  EXPECT_THAT(registry.Read().notes, ElementsAre(HasSubstr("guid2mkey")));

  FakeFabric fake(FatTree3(4));
  Prober prober = fake.NewProber();
  for (const std::uint64_t salt : {1, 2}) {
    ProtectEachPort(fake, folder.path(), salt);
    EXPECT_THAT(prober.Discover().status().ToString(), HasSubstr("m_key_files"));
    // The keys of a reading that came between the two files' changes are replaced by the next.
    ASSERT_TRUE(WaitUntil([&] {
      if (!files.Reload()) return false;
      prober.SetMKeys(files.keys());
      return prober.Discover().ok();
    }));
    EXPECT_TRUE(Same(prober.Discover(), fake.fabric));
    EXPECT_THAT(registry.Read().notes, IsEmpty());
  }
}

TEST(HardwareTest, CountersFollowOneRedirection) {
  FakeFabric fake(FatTree2(4));
  Prober prober = fake.NewProber();
  bool redirects_for_ever = false;
  int asked = 0;
  fake.send_by_lid = [&](Datagram mad, const MadAddress& to) {
    ++asked;
    const auto set = [&](MAD_FIELDS field, std::uint32_t value) {
      mad_set_field(mad.data(), IB_PC_DATA_OFFS, field, value);
    };
    mad_set_field(mad.data(), 0, IB_MAD_RESPONSE_F, 1);
    if (to.lid == Lid{77} && to.queue_pair == 9 && to.queue_key == 0x1234 && !redirects_for_ever) {
      set(IB_PC_VL15_DROPPED_F, 42);
    } else {
      mad_set_field(mad.data(), 0, IB_MAD_STATUS_F, UMAD_STATUS_REDIRECT);
      set(IB_CPI_REDIRECT_LID_F, 77);
      set(IB_CPI_REDIRECT_QP_F, 9);
      set(IB_CPI_REDIRECT_QKEY_F, 0x1234);
      set(IB_CPI_REDIRECT_PKEY_F, 0xffff);
    }
    fake.inbox.push_back({mad});
    return absl::OkStatus();
  };
  const std::array queries = {CounterQuery{fake.Port("leaf002", 1), Lid{2}}};
  std::vector<int> dropped;
  const auto take = [&](const CounterQuery&, const PortCounters* counters) {
    dropped.push_back(counters ? counters->errors[Raw(Rise::Counter::kVl15Dropped)] : -1);
  };
  EXPECT_EQ(prober.ReadCounters(queries, take), absl::OkStatus());
  redirects_for_ever = true;
  EXPECT_EQ(prober.ReadCounters(queries, take), absl::OkStatus());
  EXPECT_THAT(dropped, ElementsAre(42, -1));
  EXPECT_EQ(asked, 4);

  fake.send_by_lid = [](const Datagram&, const MadAddress&) {
    return UmadDeviceError("smi0 port 1", EPROTONOSUPPORT);
  };
  EXPECT_THAT(prober.ReadCounters(queries, take).ToString(),
              HasSubstr("PERMISSION_DENIED: no error counters are read: smi0 port 1 sends only"));
}

// An SA that grants every request, and counts the answers to its Reports.
class AdministratorTest : public testing::Test {
 protected:
  AdministratorTest() {
    const Port& master = *fake_.fabric.Find(fake_.Port("node0005", 1));
    lid_ = master.lid;
    fake_.SetManagers({{master.guid, SubnetManager::State::kMaster}});
    fake_.send_by_lid = [this](const Datagram& datagram, const MadAddress&) {
      auto packet = std::bit_cast<umad_sa_packet>(datagram);
      if (packet.mad_hdr.method == UMAD_METHOD_REPORT_RESP) {
        ++answered_;
        return absl::OkStatus();
      }
      constexpr std::size_t kSubscribe = 23;  // Offsets in InformInfo.
      constexpr std::size_t kTrapLowByte = 27;
      traps_.erase(packet.data[kTrapLowByte]);
      if (packet.data[kSubscribe] != 0) traps_.insert(packet.data[kTrapLowByte]);
      packet.mad_hdr.method = UMAD_METHOD_GET_RESP;
      fake_.inbox.push_back({std::bit_cast<Datagram>(packet)});
      return absl::OkStatus();
    };
  }

  FakeFabric fake_{FatTree2(4)};
  Lid lid_{};
  std::set<int> traps_;
  std::atomic<int> answered_ = 0;
  Prober prober_ = fake_.NewProber();
};

TEST_F(AdministratorTest, ReportsAreAnsweredWhileNobodyCallsTheProber) {
  ASSERT_EQ(prober_.Subscribe(), absl::OkStatus());
  const umad_sa_packet report{.mad_hdr = {.mgmt_class = UMAD_CLASS_SUBN_ADM,
                                          .method = UMAD_METHOD_REPORT,
                                          .attr_id = htobe16(UMAD_ATTR_NOTICE)},
                              .data = {0x81, 0, 0, 2, 0, 128, 0, 7}};
  fake_.inbox.assign(1500, {std::bit_cast<Datagram>(report), false, {.lid = lid_}});
  prober_.AnswerReportsInBackground();
  for (const auto deadline = Clock::now() + 30s; answered_ < 1500 && Clock::now() < deadline;) {
    std::this_thread::sleep_for(1ms);
  }
  EXPECT_EQ(answered_, 1500);
  EXPECT_THAT(prober_.TakeNotices().value(),
              ElementsAre(Notice{.kind = Notice::Kind::kLinkChanged, .lid = Lid{7}}));
}

TEST_F(AdministratorTest, AFabricThatWasEverLargeGetsNoNoticeForEachPort) {
  StatusRegistry registry({});
  TrapSubscription subscription(registry);
  const auto traps_after_seeing = [&](const Fabric& fabric) {
    subscription.NoteSize(fabric);
    EXPECT_TRUE(subscription.Poll(prober_, fake_.fabric).ok());
    return traps_;
  };
  EXPECT_THAT(traps_after_seeing(fake_.fabric), ElementsAre(64, 65, 128, 144));
  EXPECT_THAT(traps_after_seeing(FatTree2(30)), ElementsAre(128, 144));
  subscription.Renew();
  EXPECT_THAT(traps_after_seeing(fake_.fabric), ElementsAre(128, 144));
  prober_.Unsubscribe();
  EXPECT_THAT(traps_, IsEmpty());
}

}  // namespace
}  // namespace mapperd::test
