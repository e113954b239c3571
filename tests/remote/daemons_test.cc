// Remote snapshots and watches of real daemons.
#include <gmock/gmock.h>

#include "absl/strings/str_split.h"
#include "common/base/run_dir.h"
#include "core/fabric/generate.h"
#include "core/fabric/pruning.h"
#include "fmt/core.h"
#include "tests/remote/remote.h"
#include "tools/sim/cluster.h"
#include "tools/sim/faults.h"

namespace mapperd::test {
namespace {

using testing::HasSubstr;

// Returns the answer to every look-up, except for mapc_snapshot_self and confirmed_at_ms.
std::string Answers(const mapc_snapshot* map) {
  std::string text;
  const auto say = [&](const auto&... values) {
    ((text += fmt::format("{} ", values)), ...);
    text += '\n';
  };
  const auto found = [&](auto find, auto key) {
    std::uint32_t host = 0, port = 0;
    const int status = find(map, key, &host, &port);
    say(status, host, port);
  };
  mapc_info info{};
  EXPECT_EQ(mapc_snapshot_info(map, &info, sizeof info), MAPC_OK);
  say(info.cluster, info.epoch, info.changed_at_ms, info.installed, info.hosts, info.subnet_prefix);
  std::vector<std::uint64_t> guids;
  for (std::uint32_t index = 0; index < info.hosts; ++index) {
    mapc_host host{};
    mapc_port port{};
    mapc_place place{};
    std::uint32_t named = 0;
    std::uint16_t pkey = 0;
    EXPECT_EQ(mapc_snapshot_host(map, index, &host, sizeof host), MAPC_OK);
    EXPECT_EQ(mapc_snapshot_port(map, index, 0, &port, sizeof port), MAPC_OK);
    EXPECT_EQ(mapc_snapshot_places(map, &host.name, 1, &place, sizeof place), MAPC_OK);
    EXPECT_EQ(mapc_snapshot_find_name(map, host.name, &named), MAPC_OK);
    const int has_pkey = mapc_snapshot_pkey(map, port.guid, 0, &pkey);
    say(host.name, host.name_source, host.present, host.ports, host.state, host.incarnation,
        host.addresses, host.has_agent, named, place.leaf, place.pod, place.order, has_pkey, pkey);
    say(port.guid, port.node_guid, port.leaf_guid, port.leaf_name, port.device, port.mtu, port.lid,
        port.megabits_per_second, port.state, port.leaf_port, port.drained, port.numa_node);
    found(mapc_snapshot_find_guid, port.guid);
    found(mapc_snapshot_find_lid, port.lid);
    const std::array<std::uint64_t, 2> gid = {htobe64(info.subnet_prefix), htobe64(port.guid)};
    found(mapc_snapshot_find_gid, reinterpret_cast<const std::uint8_t*>(gid.data()));
    for (std::uint32_t number = 0; number < host.addresses; ++number) {
      mapc_address address{};
      EXPECT_EQ(mapc_snapshot_address(map, index, number, &address, sizeof address), MAPC_OK);
      say(address.interface, address.text, address.prefix_length, address.network, address.port);
      found(mapc_snapshot_find_address, address.text);
    }
    guids.push_back(port.guid);
  }
  for (std::uint32_t from = 0; from < info.hosts; ++from) {
    for (std::uint32_t to = 0; to < info.hosts; ++to) {
      mapc_path path{};
      std::uint32_t hops = 0, distance = 0, rail = 0;
      say(+mapc_snapshot_path(map, guids[from], guids[to], 0, 0, &path, sizeof path),
          +mapc_snapshot_hops(map, guids[from], guids[to], &hops),
          +mapc_snapshot_distance(map, from, to, &distance),
          +mapc_snapshot_rail_peer(map, guids[from], to, &rail));
      say(path.slid, path.dlid, path.pkey, path.sl, path.rate, path.mtu, path.exact, hops, distance,
          rail);
    }
  }
  return text;
}

// Counts the established TCP connections in the network namespace of `pid`.
int EstablishedConnections(pid_t pid) {
  int count = 0;
  for (const char* table : {"tcp", "tcp6"}) {
    const std::string text =
        ReadFile(fmt::format("/proc/{}/net/{}", pid, table), 1 << 20).value_or("");
    for (const absl::string_view line : absl::StrSplit(text, '\n')) {
      const std::vector<std::string> words = absl::StrSplit(line, ' ', absl::SkipEmpty());
      count += words.size() > 3 && words[3] == "01" ? 1 : 0;
    }
  }
  return count;
}

class RemoteTest : public testing::Test {
 protected:
  Map BringUp(int agents, bool namespaces = false) {
    cluster_.emplace(
        FatTree2(4),
        ClusterOptions{
            .etcd_members = 0, .candidates = 1, .agents = agents, .namespaces = namespaces});
    credential_ = cluster_->credentials().Agent();
    return cluster_->BringUp();
  }
  ClusterNode& head() { return cluster_->candidate(0); }

  Map Cut(const char* node, int port) {
    const PortId cable{NodeCalled(cluster_->fabric(), node).guid, static_cast<PortNum>(port)};
    cut_.push_back(cable);
    Must(cluster_->simulator().Unlink(cable));
    return cluster_->Converge(WithoutLinks(cluster_->fabric(), cut_));
  }

  // Returns what it printed, which begins with its protobuf's version.
  std::string ExpectTheGuestWorks(const std::string& program, const std::string& library_dir) {
    const Finished guest = Must(test::Run({{program, head().address(), credential_},
                                           {{"LD_LIBRARY_PATH", library_dir}},
                                           scratch_.path()}));
    EXPECT_EQ(guest.status, 0);
    EXPECT_EQ(guest.errors, "");
    EXPECT_EQ(guest.output.substr(guest.output.find('\n') + 1),
              "early child: status 0, 8 hosts\n"
              "own: seconds is 42\n"
              "parent: status 0, 8 hosts\n"
              "late child: status 15, 0 hosts\n"
              "its watch: status 15, 0 hosts\n"
              "watch: status 0, 8 hosts\n"
              "own: seconds is 42\n");
    return guest.output;
  }

  const ScratchDir scratch_;
  const std::string guest_ = Built("test-bin/mapclient-guest");
  std::optional<Cluster> cluster_;
  std::filesystem::path credential_;
  std::vector<PortId> cut_;
};

TEST_F(RemoteTest, LookUpsEqualTheLocalOnesAcrossFaultsAndRestarts) {
  BringUp(1);
  ClusterNode& agent = cluster_->agent(0);
  const std::string socket = "unix:" + (agent.run_dir() / kApiSocket).string();
  const Snapshot local = agent.OpenSnapshot();
  const Opened first = Fetch(agent.address(), credential_);
  ASSERT_EQ(first.status, MAPC_OK);
  EXPECT_EQ(Answers(first.snapshot.get()), Answers(local.get()));
  EXPECT_EQ(Answers(Fetch(socket, "").snapshot.get()), Answers(local.get()));
  const std::string by_name = fmt::format("localhost:{}", head().port());
  EXPECT_EQ(Answers(Fetch(by_name, head().setup().credential).snapshot.get()),
            Answers(local.get()));
  std::uint32_t self = 0;
  EXPECT_EQ(mapc_snapshot_self(local.get(), &self), MAPC_OK);
  EXPECT_EQ(mapc_snapshot_self(first.snapshot.get(), &self), MAPC_ERR_UNKNOWN_HOST);

  const std::filesystem::path strangers = Credentials(scratch_.path()).Agent();
  EXPECT_EQ(Fetch(agent.address(), strangers).status, MAPC_ERR_CREDENTIAL);
  EXPECT_EQ(Next(Follow(agent.address(), strangers)).status, MAPC_ERR_CREDENTIAL);

  const std::array watches = {Follow(agent.address(), credential_, first.snapshot.get()),
                              Follow(head().address(), credential_, local.get()),
                              Follow(socket, "", local.get())};
  const auto expect_all_reach = [&](const Map& map, Epoch from) {
    for (const Watch& watch : watches) {
      for (Epoch last = from; last < map.epoch;) {
        const Epoch next = Next(watch).epoch();
        ASSERT_GT(next, std::exchange(last, next));
      }
    }
  };
  const Map second = Cut("leaf003", 3);
  expect_all_reach(second, first.epoch());

  head().Kill();
  agent.Kill();
  agent.LoseRunDir();
  EXPECT_EQ(Fetch(agent.address(), credential_, 100).status, MAPC_ERR_REMOTE);
  const Watch early = Follow(agent.address(), credential_);
  head().Start();
  agent.Start();
  EXPECT_EQ(Next(early).status, MAPC_OK);
  const Map third = Cut("leaf002", 2);
  expect_all_reach(third, second.epoch);
  EXPECT_EQ(Answers(Fetch(agent.address(), credential_).snapshot.get()),
            Answers(agent.OpenSnapshot().get()));
  EXPECT_EQ(Answers(first.snapshot.get()), Answers(local.get())) << "a snapshot never changes";
  EXPECT_EQ(agent.Terminate(), 0) << "with readers";
}

TEST_F(RemoteTest, TheModuleIsFoundBesideTheLibraryAndKeepsToItself) {
  BringUp(0);
  EXPECT_THAT(Must(OutputOf({{"nm", "-D", "--defined-only", Built("lib/libmapclient-grpc.so")}})),
              testing::MatchesRegex("[0-9a-f]+ T mapclient_module_1\n"));
  EXPECT_THAT(
      Must(OutputOf({{"objdump", "-p", Built("lib/libmapclient-grpc.so")}})),
      testing::Not(testing::ContainsRegex("NEEDED +lib(grpc|gpr|upb|protobuf|spdlog|toml)")));
  ExpectTheGuestWorks(guest_, "");

  Must(OutputOf({{CMAKE_COMMAND, "--install", Built("libmapclient"), "--component", "mapclient",
                  "--prefix", scratch_.path()}}));
  ExpectTheGuestWorks(guest_,
                      INSTALL_LIBDIR);  // A relative path, and the guest changes its folder.

  const std::filesystem::path installed = scratch_ / INSTALL_LIBDIR;
  ASSERT_TRUE(std::filesystem::remove(installed / "libmapclient-grpc.so"));
  const Finished guest =
      Must(test::Run({{guest_, head().address(), credential_}, {{"LD_LIBRARY_PATH", installed}}}));
  EXPECT_EQ(guest.status, MAPC_ERR_MODULE);
  EXPECT_THAT(guest.output, HasSubstr("parent: status 15"));
  EXPECT_EQ(guest.errors, "");
}

TEST_F(RemoteTest, ItWorksBesideAnotherProtobufAbseilAndGrpc) {
  const std::filesystem::path other = Built("conda/protobuf");
  if (!std::filesystem::exists(other)) {
    GTEST_SKIP() << "needs conda-forge's protobuf, which tools/dev installs if it finds micromamba";
  }
  const std::string program = scratch_ / "guest";
  Must(OutputOf({{"bash", "-c",
                  R"(c++ -std=c++17 "$1/tests/remote/guest.cc" -o "$0" -I"$1/libmapclient/include" \
                     -isystem "$2/include" "$2"/lib/lib{protobuf,grpc,gpr,stdc++}.so "$2"/lib/libabsl_log_*.so \
                     -Wl,-rpath,"$2/lib" "$3")",
                  program, PROJECT_DIR, other, Built("lib/libmapclient.so")}}));
  BringUp(0);
  EXPECT_THAT(ExpectTheGuestWorks(program, Built("lib")),
              testing::StartsWith("protobuf 7035001\n"));
}

TEST_F(RemoteTest, AWatchNoticesASilentPeer) {
  SKIP_WITHOUT_NAMESPACES();
  BringUp(0, true);
  Command command{.argv = cluster_->network().Add("reader").prefix, .log = scratch_ / "log"};
  command.argv.insert(command.argv.end(), {guest_, head().address(), credential_, "follow"});
  const Process guest = Must(Process::Start(command));
  const std::string line = "watch: status 0, 8 hosts\n";
  const auto said = [&] { return ReadFile(command.log, 1 << 20).value_or(""); };
  ASSERT_TRUE(WaitUntil([&] { return said().starts_with(line); })) << said();
  ASSERT_EQ(EstablishedConnections(guest.pid()), 1);

  cluster_->network().Partition({"reader"});
  Cut("leaf003", 3);
  ASSERT_TRUE(WaitUntil([&] { return EstablishedConnections(guest.pid()) == 0; }));
  const std::string before = said();
  cluster_->network().Heal();
  EXPECT_TRUE(WaitUntil([&] { return said().starts_with(before + line); })) << said();
}

}  // namespace
}  // namespace mapperd::test
