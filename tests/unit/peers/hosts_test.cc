// mapclient_peers.h, against a real request socket whose replies the test makes.
#include "common/requests/host_table.h"
#include "core/fabric/generate.h"
#include "gmock/gmock.h"
#include "mapclient_peers.h"
#include "mapperd/peers/answers.h"
#include "mapperd/requests/request_socket.h"
#include "tests/unit/mapclient/own_map.h"
#include "tools/sim/files.h"

namespace mapperd::test {
namespace {

using namespace requests;

class PeerHostsTest : public testing::Test {
 protected:
  PeerHostsTest() {
    const Fabric fabric = FatTree2(4);
    const Guid port{Raw(FirstAdapter(fabric)) + 1};
    PublishAs(scratch_.path(), fabric,
              {.name = "n1.example.org",
               .ports = {{port, "mlx5_0", PortNum{1}}},
               .interfaces = {{"ib0", port, {"10.1.0.1/16"}}}});
    mapc_snapshot* opened = nullptr;
    EXPECT_EQ(mapc_snapshot_open(run_dir_, &opened), MAPC_OK);
    map_.reset(opened, mapc_snapshot_close);
    EXPECT_EQ(layout::OpenMap(scratch_.path(), file_), layout::Opened::kOk);
  }

  // `page` makes the one that starts at a host.
  mapc_status Fetch(const std::function<std::string(std::uint32_t)>& page) {
    const auto daemon = RequestSocket::Start(
        loop_, scratch_ / kSocket, [&](const UserRequest& request, const auto& respond) {
          respond({Code::kOk, page(Unpacker(request.request.body).Number())}, Descriptor());
        });
    mapc_peer* opened = nullptr;
    const mapc_status status = mapc_peer_open(run_dir_, "beta", -1, &opened);
    peer_.reset(opened, mapc_peer_close);
    return status;
  }
  std::string PageAt(std::uint32_t first, std::size_t enough_bytes) const {
    return WritePage(*file_, first, enough_bytes).value();
  }
  static std::string PageOf(int epoch, int total, const std::string& name) {
    const std::string host = Packer().Text(name).Number(1).Number(0).Number(0).Number(0).Take();
    return Packer().Number(epoch).Number(total).Text(host).Take();
  }
  std::string NameAt(std::uint32_t index) const {
    mapc_host host{.name = "no such host"};
    mapc_peer_host(peer_.get(), index, &host, sizeof host);
    return host.name;
  }

  const ScratchDir scratch_;
  const char* run_dir_ = scratch_.path().c_str();
  std::shared_ptr<mapc_snapshot> map_;
  std::unique_ptr<layout::MappedMap> file_;
  std::shared_ptr<mapc_peer> peer_;
  EventLoop loop_;
};

TEST_F(PeerHostsTest, PagesAddUpToTheTable) {
  const HostTable table = ReadHostTable(*file_).value();
  const Reply whole = peers::AnswerHosts(scratch_.path(), Packer().Number(0).Take());
  EXPECT_EQ(ReadPage(whole.body).value().hosts, table.hosts);
  EXPECT_EQ(ReadPage(PageAt(3, 1)).value().hosts.size(), 1);
  ASSERT_EQ(Fetch([&](std::uint32_t first) { return PageAt(first, 1); }), MAPC_OK);

  mapc_info info{};
  ASSERT_EQ(mapc_peer_info(peer_.get(), &info, sizeof info), MAPC_OK);
  ASSERT_EQ(info.hosts, 8);
  for (std::uint32_t i = 0; i < info.hosts; ++i) EXPECT_EQ(NameAt(i), table.hosts[i].name);
  std::uint32_t host = 0;
  for (const char* name : {"N1", "beta/n1.example.org", "n1.example.org.", "10.1.0.1"}) {
    ASSERT_EQ(mapc_peer_find_name(peer_.get(), name, &host), MAPC_OK) << name;
    EXPECT_THAT(NameAt(host), testing::StartsWith("n1"));
  }
  EXPECT_EQ(mapc_peer_find_name(peer_.get(), "alpha/n1", &host), MAPC_ERR_UNKNOWN_HOST);
  EXPECT_EQ(mapc_peer_find_name(peer_.get(), "n1.other.org", &host), MAPC_ERR_UNKNOWN_HOST);
  mapc_port port{};
  mapc_address address{};
  ASSERT_EQ(mapc_peer_port(peer_.get(), host, 0, &port, sizeof port), MAPC_OK);
  ASSERT_EQ(mapc_peer_address(peer_.get(), host, 0, &address, sizeof address), MAPC_OK);
  EXPECT_STREQ(port.device, "mlx5_0");
  EXPECT_STREQ(address.text, "10.1.0.1");
  EXPECT_EQ(address.network, MAPC_NETWORK_FABRIC);
  EXPECT_EQ(mapc_peer_port(peer_.get(), host, 1, &port, sizeof port), MAPC_ERR_INVALID);
}

TEST_F(PeerHostsTest, ATableIsOfOneEpoch) {
  int asked = 0;
  const auto changing = [&](std::uint32_t first) {
    return ++asked == 1 ? PageOf(1, 2, "old") : PageOf(2, 2, "new" + std::to_string(first));
  };
  ASSERT_EQ(Fetch(changing), MAPC_OK);
  EXPECT_EQ(NameAt(0) + NameAt(1), "new0new1");
}

TEST_F(PeerHostsTest, WhatAPeerSendsStaysText) {
  ASSERT_EQ(Fetch([](auto) { return PageOf(1, 1, std::string("a\x1b[2J\n\xff\0", 8)); }), MAPC_OK);
  EXPECT_EQ(NameAt(0), R"(a\x1b[2J\x0a\xff\x00)");
  for (const std::string& page :
       {PageOf(1, 0, "a"), PageOf(1, 1 << 30, "a"), PageOf(1, 1, ""),
        PageOf(1, 1, std::string(5000, 'a')), std::string(), Packer().Number(1).Number(5).Take()}) {
    EXPECT_EQ(Fetch([&](auto) { return page; }), MAPC_ERR_DAMAGED);
  }
}

TEST_F(PeerHostsTest, ADamagedPageNamesNoPortOrAddressThatIsNone) {
  const std::string sound = PageAt(0, 1 << 20);
  for (std::size_t bit = 0; bit < 8 * sound.size(); ++bit) {
    std::string bytes = sound;
    bytes[bit / 8] ^= 1 << bit % 8;
    const HostPage page = ReadPage(bytes).value_or(HostPage());
    for (const HostTable::Host& host : page.hosts) {
      for (const HostTable::Address& address : host.addresses) {
        EXPECT_TRUE(address.port == MAPC_NONE || address.port < host.ports.size()) << bit;
        EXPECT_TRUE(layout::ParseIpAddress(address.text.c_str()) && address.prefix_length <= 32);
      }
    }
  }
}

TEST_F(PeerHostsTest, TheListNamesEachPeer) {
  const auto daemon =
      RequestSocket::Start(loop_, scratch_ / kSocket, [](const UserRequest&, const auto& respond) {
        respond(peers::AnswerPeers({{"beta", {"b1:1"}}, {"gamma", {"g1:1", "g2:1"}}}),
                Descriptor());
      });
  mapc_peer_list* list = nullptr;
  ASSERT_EQ(mapc_peer_list_open(run_dir_, -1, &list), MAPC_OK);
  EXPECT_STREQ(mapc_peer_list_name(list, 1), "gamma");
  EXPECT_EQ(mapc_peer_list_name(list, 2), nullptr);
  mapc_peer_list_close(list);
}

TEST_F(PeerHostsTest, AFailedReachTellsItsCause) {
  const auto daemon =
      RequestSocket::Start(loop_, scratch_ / kSocket, [](const UserRequest&, const auto& respond) {
        respond({Code::kNotPeer, "peer beta at b1: not listed"}, Descriptor());
      });
  const auto cause_of = [&](const char* to, std::size_t size, mapc_status want) {
    mapc_reach* reach = nullptr;
    std::vector<char> cause(size, '?');
    EXPECT_EQ(
        mapc_reach_open_with_cause(map_.get(), run_dir_, "n1", to, -1, &reach, cause.data(), size),
        want);
    return std::string(cause.data());
  };
  EXPECT_EQ(cause_of("beta/n1", 100, MAPC_ERR_CREDENTIAL), "peer beta at b1: not listed");
  EXPECT_EQ(cause_of("beta/n1", 5, MAPC_ERR_CREDENTIAL), "peer");
  EXPECT_EQ(cause_of("nobody", 100, MAPC_ERR_UNKNOWN_HOST), "cluster alpha has no host 'nobody'");
  EXPECT_EQ(cause_of(nullptr, 100, MAPC_ERR_INVALID), "invalid argument");
}

TEST_F(PeerHostsTest, TwoLocalHostsNeedNoDaemon) {
  mapc_reach* reach = nullptr;
  const auto open = [&](const char* to) {
    return mapc_reach_open(map_.get(), run_dir_, "n1", to, -1, &reach);
  };
  EXPECT_EQ(open("beta/n1"), MAPC_ERR_NO_DAEMON);
  EXPECT_EQ(open("alpha/nobody"), MAPC_ERR_UNKNOWN_HOST);
  ASSERT_EQ(open("alpha/node0008"), MAPC_OK);
  mapc_reach_answer answer{};
  mapc_reach_end end{};
  EXPECT_EQ(mapc_reach_get(reach, &answer, sizeof answer), MAPC_OK);
  EXPECT_EQ(answer.kind, MAPC_REACH_RDMA);
  EXPECT_EQ(answer.verified, 1);
  EXPECT_EQ(mapc_reach_get_end(reach, 0, &end, sizeof end), MAPC_OK);
  EXPECT_STREQ(end.devices, "mlx5_0:1");
  EXPECT_STREQ(mapc_reach_setting(reach, 0, 0), "FI_VERBS_DEVICE_NAME=mlx5_0");
  EXPECT_EQ(mapc_reach_setting(reach, 1, 0), nullptr);
  EXPECT_THAT(mapc_reach_note(reach, 0), testing::HasSubstr("alpha/node0008 has no agent"));
  mapc_reach_close(reach);
}

}  // namespace
}  // namespace mapperd::test
