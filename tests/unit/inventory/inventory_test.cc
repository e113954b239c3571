// libibverbs is a stand-in here; tests/vm has the real one. Interfaces and host names are real.
#include "mapperd/inventory/inventory.h"

#include <sched.h>

#include <condition_variable>
#include <fstream>

#include "fmt/format.h"
#include "gmock/gmock.h"
#include "mapperd/inventory/interfaces.h"
#include "tests/support/as_user.h"
#include "tests/support/fake_verbs.h"
#include "tools/sim/process.h"

namespace mapperd {
namespace {

using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;

std::string Summary(const Inventory& inventory) {
  std::string text = inventory.report.name;
  for (const HostReport::Port& port : inventory.report.ports) {
    text += fmt::format(", {}={}:{}", Raw(port.guid), port.device, Raw(port.number));
    for (const PortObservation& seen : inventory.observations) {
      if (seen.port == port.guid)
        text += fmt::format(" {} {}", ToString(seen.state), Raw(seen.lid));
    }
  }
  return inventory.error.ok() ? text : text + "; " + std::string(inventory.error.message());
}

std::string Addresses(const Inventory& inventory) {
  std::string text;
  for (const HostReport::Interface& interface : inventory.report.interfaces) {
    text += fmt::format("{}: {};", interface.name, fmt::join(interface.addresses, " "));
  }
  return text;
}

class InventoryTest : public testing::Test {
 protected:
  InventoryTest() { setenv("FAKE_VERBS_DIR", verbs_.Environment()["FAKE_VERBS_DIR"].c_str(), 1); }

  void Start(const std::string& name = "n1", const std::vector<Guid>& guids = {}) {
    watch_ = std::make_unique<InventoryWatch>(
        InventoryWatch::Options{name, guids}, [this](const Inventory& inventory) {
          const MutexLock lock(mutex_);
          EXPECT_TRUE(reported_.empty() || reported_.back() != inventory)
              << "reported without a change";
          reported_.push_back(inventory);
          changed_.notify_all();
        });
  }

  Inventory Last() {
    const MutexLock lock(mutex_);
    return reported_.back();
  }

  void Await(const std::string& want, std::string (*show)(const Inventory&) = Summary) {
    const MutexLock lock(mutex_);
    changed_.wait_for(mutex_, std::chrono::seconds(30), [&] {
      mutex_.AssumeHeld();
      return show(reported_.back()) == want;
    });
    EXPECT_EQ(show(reported_.back()), want);
  }

  // Runs `story` on a thread with a network and a host name of its own.
  static void InNamespaces(const std::function<void()>& story) {
    std::jthread([&] {
      ASSERT_EQ(unshare(CLONE_NEWNET | CLONE_NEWUTS), 0);
      story();
    }).join();
  }

  static void Shell(const std::string& script) {
    EXPECT_EQ(test::OutputOf({.argv = {"sh", "-ec", script}}).status(), absl::OkStatus());
  }

  test::FakeVerbs verbs_;
  Mutex mutex_;
  std::condition_variable_any changed_;
  std::vector<Inventory> reported_ ABSL_GUARDED_BY(mutex_);
  std::unique_ptr<InventoryWatch> watch_;
};

TEST_F(InventoryTest, SaysWhereADeviceSitsAndKeepsItsKeysWhileItIsDown) {
  const std::filesystem::path sysfs = verbs_.Environment()["FAKE_VERBS_DIR"];
  for (const char* folder : {"pci", "0000:3b:00.0", "mlx5_0"}) create_directory(sysfs / folder);
  create_symlink(sysfs / "pci", sysfs / "0000:3b:00.0/subsystem");
  create_symlink(sysfs / "0000:3b:00.0", sysfs / "mlx5_0/device");
  std::ofstream(sysfs / "0000:3b:00.0/numa_node") << "1\n";
  verbs_.Add("mlx5_0", {{Guid{1}}});
  verbs_.Add("soft0", {{Guid{2}, PortState::kInit}});
  Start();
  const std::vector<HostReport::Port> want = {{Guid{1},
                                               "mlx5_0",
                                               PortNum{1},
                                               "0000:3b:00.0",
                                               1,
                                               0xfe80ULL << 48,
                                               {PKey{0xffff}, PKey{0x12}}},
                                              {Guid{2}, "soft0", PortNum{1}}};
  EXPECT_EQ(Last().report.ports, want);
  verbs_.Set("mlx5_0", PortNum{1}, {Guid{1}, PortState::kDown});
  Await("Down",
        [](const Inventory& now) { return std::string(ToString(now.observations[0].state)); });
  EXPECT_EQ(Last().report.ports, want);
}

TEST_F(InventoryTest, WithoutVerbsTheConfiguredPortsAreAll) {
  unsetenv("FAKE_VERBS_DIR");
  Start("n1", {Guid{9}, Guid{7}, Guid{9}});
  EXPECT_EQ(Summary(Last()), "n1, 7=:0, 9=:0");
}

TEST_F(InventoryTest, TheIncarnationOutlastsARestart) {
  Start();
  const std::uint64_t first = Last().report.incarnation;
  Start("n2");
  EXPECT_NE(first, 0);
  EXPECT_EQ(Last().report.incarnation, first);
}

TEST_F(InventoryTest, FollowsAPortThroughItsLife) {
  verbs_.Add("mlx5_0", {{Guid{8}, PortState::kInit, Lid{0xffff}}, {Guid{7}, PortState::kDown}});
  Start("n1", {Guid{7}});
  EXPECT_EQ(Summary(Last()), "n1, 7=mlx5_0:2 Down 0, 8=mlx5_0:1 Init 0");
  verbs_.Set("mlx5_0", PortNum{1}, {Guid{8}, PortState::kActive, Lid{12}, Lid{1}});
  Await("n1, 7=mlx5_0:2 Down 0, 8=mlx5_0:1 Active 12");
  verbs_.Set("mlx5_0", PortNum{1}, {Guid{8}, PortState::kActive, Lid{12}, Lid{2}});
  verbs_.Set("mlx5_0", PortNum{1}, {Guid{8}, PortState::kActive, Lid{40}, Lid{2}});
  Await("n1, 7=mlx5_0:2 Down 0, 8=mlx5_0:1 Active 40");
  verbs_.Kill("mlx5_0");
  Await(
      "n1, 7=mlx5_0:2 Down 0, 8=mlx5_0:1 Down 0; cannot open the adapter mlx5_0: Input/output "
      "error");
  verbs_.Remove("mlx5_0");
  Await("n1, 7=:0");
}

TEST_F(InventoryTest, NoticesALateAdapterAndALateGuid) {
  Start();
  verbs_.Add("mlx5_1", {{Guid{}}}, false);
  Await("n1; cannot open the adapter mlx5_1: Permission denied");
  verbs_.Permit("mlx5_1");
  Await("n1");
  verbs_.Set("mlx5_1", PortNum{1}, {Guid{5}, PortState::kActive, Lid{3}});
  Await("n1, 5=mlx5_1:1 Active 3");
}

TEST_F(InventoryTest, OfTooManyPortsThoseWithALidAreKept) {
  std::vector<test::FakeVerbs::Port> ports;
  for (int i = 1; i <= 70; ++i) ports.push_back({Guid(i)});
  ports.back().lid = Lid{4};
  verbs_.Add("mlx5_0", ports);
  Start();
  EXPECT_EQ(Last().report.ports.size(), 64);
  EXPECT_THAT(Summary(Last()), HasSubstr("70=mlx5_0:70 Active 4"));
}

TEST_F(InventoryTest, FollowsALateHostName) {
  SKIP_UNLESS_ROOT();
  InNamespaces([&] {
    Shell("hostname localhost");
    Start("");
    EXPECT_EQ(Last().report.name, "localhost");
    Shell("hostname node7.example.org");
    Await("node7");
  });
}

TEST_F(InventoryTest, FollowsTheAddressesThatLast) {
  SKIP_UNLESS_ROOT();
  InNamespaces([&] {
    Start();
    Shell(R"(ip link add a0 type veth peer name b0
             echo 2 >/proc/sys/net/ipv6/conf/a0/use_tempaddr
             echo 0 >/proc/sys/net/ipv6/conf/a0/accept_dad
             for link in lo a0 b0; do ip link set $link up; done
             ip address add 10.9.9.9/32 dev lo
             ip address add 169.254.3.3/16 dev a0
             ip address add fd00::7/64 dev a0 nodad mngtmpaddr
             ip address add 10.1.0.7/16 dev a0
             ip address add 10.1.0.8/16 dev a0
             ip address show temporary | grep -q fd00::)");
    Await("a0: 10.1.0.7/16 10.1.0.8/16 fd00::7/64;", Addresses);
    Shell("ip link set a0 down");
    Await("", Addresses);
    Shell("ip link set a0 up");
    Await("a0: 10.1.0.7/16 10.1.0.8/16;", Addresses);
    Shell("ip link delete a0");
    Await("", Addresses);
  });
}

TEST(InterfacesTest, ContainersChangeNothing) {
  const auto named = [](const char* name, Guid port = {}) {
    return HostReport::Interface{name, port, {"10.0.0.1/8"}};
  };
  const std::vector<NetDevice> devices = {
      {.index = 1, .kind = "bridge", .interface = named("br0")},
      {.index = 2, .kind = "vlan", .parent = 3, .master = 1},
      {.index = 3, .kind = "bond"},
      {.index = 4, .master = 3},
      {.index = 5, .kind = "ipoib", .interface = named("ib0", Guid{7})},
      {.index = 6, .kind = "bridge", .interface = named("docker0")},
      {.index = 7, .kind = "veth", .master = 6, .interface = named("veth1f")},
      {.index = 8, .kind = "veth", .master = 1, .interface = named("veth2e")},
      {.index = 9, .kind = "dummy", .interface = named("kube-ipvs0")}};
  EXPECT_THAT(StableInterfaces(devices), ElementsAre(Field(&HostReport::Interface::name, "br0"),
                                                     Field(&HostReport::Interface::name, "ib0")));
}

}  // namespace
}  // namespace mapperd
