// Runs the provider in the real ibacm, and compares its answers with the real SA's.
#include "tests/fabric/ibacm/ibacm.h"

#include <sched.h>
#include <sys/wait.h>

#include <cstring>
#include <fstream>

#include "absl/strings/str_split.h"
#include "fmt/core.h"
#include "mapclient.h"
#include "tests/fabric/site_test.h"
#include "tests/unit/mapclient/map_file.h"
#include "tools/sim/network.h"

namespace mapperd::test {
namespace {

using namespace std::chrono_literals;
using testing::IsEmpty;

constexpr std::uint16_t kDefault = 0xffff, kBlue = 0x8012;

// ibacm runs on `here`. The route to `slow` has a QDR cable, and `narrow` is attached by a 1x
// cable.
Fabric MixedRates() {
  FabricBuilder builder;
  const Guid spine = builder.AddSwitch("spine", 8);
  const Guid near = builder.AddSwitch("near", 8), far = builder.AddSwitch("far", 8);
  builder.Connect(near, spine);
  builder.Connect(far, spine, 4, Speed::kQdr);
  builder.Connect(builder.AddHost("here"), near);
  builder.Connect(builder.AddHost("narrow"), near, 1, Speed::kEdr);
  builder.Connect(builder.AddHost("slow"), far);
  builder.Connect(builder.AddHost("outsider"), far);
  builder.Connect(builder.AddHost("head"), far);
  return builder.Build();
}

acm_ep_addr_data PathPart(const ibv_path_record& path, std::uint32_t flags = 0) {
  return {.flags = flags, .type = ACM_EP_INFO_PATH, .info = {.path = path}};
}

acm_ep_addr_data NamePart(std::string_view name, std::uint32_t flags) {
  acm_ep_addr_data part{.flags = flags, .type = ACM_EP_INFO_NAME};
  std::memcpy(part.info.name, name.data(), name.size());
  return part;
}

PathFields Ask(const std::vector<acm_ep_addr_data>& parts) {
  AcmClient client;
  client.Send(parts);
  return client.Receive();
}

PathFields AskByName(std::string_view from, std::string_view to) {
  return Ask({NamePart(from, ACM_EP_FLAG_SOURCE), NamePart(to, ACM_EP_FLAG_DEST)});
}

// What ib_acme shows of a record from saquery.
PathFields AsAcmeShows(const PathFields& sa) {
  const auto bits = [&](const char* name, int shift, unsigned long mask) {
    return std::to_string(std::stoul(sa.at(name)) >> shift & mask);
  };
  PathFields shown = {{"flow label", bits("hop_flow_raw", 8, 0xffffff)},
                      {"hop limit", bits("hop_flow_raw", 0, 0xff)},
                      {"reversible", bits("num_path_revers", 7, 1)},
                      {"mtu", bits("mtu", 0, 31)},
                      {"rate", bits("rate", 0, 31)},
                      {"packet lifetime", bits("pkt_life", 0, 31)}};
  for (const char* name : {"dgid", "sgid", "dlid", "slid", "tclass", "pkey", "sl"}) {
    shown[name] = sa.at(name);
  }
  return shown;
}

class IbacmTest : public SiteTest {
 protected:
  // Each test has a network namespace and a /run of its own, so it cannot reach the machine's own
  // ibacm.
  void SetUp() override {
    SKIP_WITHOUT_NAMESPACES();
    ASSERT_EQ(unshare(CLONE_NEWNET), 0);
    run_.emplace("/run", 1 << 20);
    // The head has an address on the fabric and one off it, and `here` is the source for both.
    std::ofstream(scratch_ / "ip")
        << "link add ib0 type veth peer eth0\nlink set lo up\nlink set ib0 up\nlink set eth0 up\n"
           "address add 10.1.0.1/32 dev lo\naddress add 10.1.0.9/24 dev ib0\n"
           "address add fd00::9/64 dev ib0 nodad\naddress add 10.2.0.9/24 dev eth0\n"
           "route replace local 10.1.0.9 dev ib0 table local src 10.1.0.1\n"
           "route replace local 10.2.0.9 dev eth0 table local src 10.1.0.1\n";
    Must(OutputOf({.argv = {"ip", "-batch", scratch_ / "ip"}}));
  }

  void TearDown() override {
    if (HasFailure() && ibacm_) std::cout << EndOf(ibacm_->Log());
    SiteTest::TearDown();
  }

  // Each port has two LIDs. `here` and `outsider` are limited members of the default partition.
  void BringUp(const std::string& more_options = "") {
    Make(MixedRates());
    std::ofstream(scratch_ / "partitions") << fmt::format(
        "Default=0x7fff : ALL=full, {0}=limited, {1}=limited ;\n"
        "Blue=0x12, sl=3 : {0}=full, {2}=full, {3}=limited ;\n",
        ToString(PortOf("here")), ToString(PortOf("outsider")), ToString(PortOf("slow")),
        ToString(PortOf("narrow")));
    site().StartDaemon(
        fmt::format("mode = 'route'\nhold_down = '300ms'\nhost_name = 'head'\n"
                    "port_guids = ['{}']\nfabric_interfaces = ['ib0']\n",
                    ToString(PortOf("head"))));
    site().StartOpenSm(fmt::format("{}lmc 1\nsubnet_timeout 17\npartition_config_file {}\n{}",
                                   kWithPlugin, (scratch_ / "partitions").string(), more_options));
    site().Settle(whole());
    site().WaitFor("the partitions and the head's addresses", [&] {
      mapc_snapshot* snapshot = nullptr;
      mapc_info info{};
      std::uint16_t pkey = 0;
      std::uint32_t host = 0;
      const bool is_whole =
          mapc_snapshot_open(site().run_dir().c_str(), &snapshot) == MAPC_OK &&
          mapc_snapshot_info(snapshot, &info, sizeof info) == MAPC_OK && info.installed == 1 &&
          mapc_snapshot_pkey(snapshot, Raw(PortOf("here")), 1, &pkey) == MAPC_OK &&
          mapc_snapshot_find_address(snapshot, "10.1.0.9", &host, nullptr) == MAPC_OK;
      mapc_snapshot_close(snapshot);
      return is_whole;
    });
    map_ = site().ActiveMap();
  }

  void StartIbacm(const std::filesystem::path& run_dir) {
    ibacm_.emplace(sim(), Named("here"), run_dir,
                   "here ibsim0 1 0xffff\n10.1.0.1 ibsim0 1 0xffff\nfd00::1 ibsim0 1 0xffff\n"
                   "here-blue ibsim0 1 0x8012\n");
  }

  Guid PortOf(std::string_view host) { return whole().Find(Named(host))->port(PortNum{1}).guid; }
  ibv_gid GidOf(std::string_view host) {
    return {.global = {htobe64(0xfe80ULL << 48), htobe64(Raw(PortOf(host)))}};
  }
  std::string GidText(std::string_view host) { return FieldsOf({.dgid = GidOf(host)})["dgid"]; }
  ibv_path_record To(std::string_view host, std::uint16_t pkey = kDefault) {
    return {.dgid = GidOf(host), .pkey = htobe16(pkey)};
  }

  // The SA's first path from `here`.
  PathFields Saquery(std::string_view host, std::uint16_t pkey = kDefault,
                     std::vector<std::string> options = {}) {
    options.insert(options.begin(), {"saquery", "PR", "--sgid", GidText("here"), "--dgid",
                                     GidText(host), "--numb_path", "1"});
    if (pkey != 0) options.insert(options.end(), {"--pkey", std::to_string(pkey)});
    return ParseFields(Must(OutputOf(Must(sim().At(Named("here"), options)))));
  }

  // Waits until a request for `slow` costs that many SA queries. Every answer must be right.
  void WaitForCost(std::size_t queries, const std::string& logged) {
    const PathFields right = Saquery("slow");
    ASSERT_THAT(right, Not(IsEmpty()));
    site().WaitFor(logged, [&] {
      const std::size_t before = ibacm_->SaQueries();
      EXPECT_EQ(Ask({PathPart(To("slow"))}), right) << logged;
      const std::string log = ibacm_->Log();
      return ibacm_->SaQueries() - before == queries &&
             log.find(logged, log.rfind("mapperd: ibsim0")) != std::string::npos;
    });
  }
  void WaitForMapInUse() { WaitForCost(0, "the map is in use"); }
  void WaitForSaInUse(const std::string& reason) { WaitForCost(1, reason); }

  std::size_t CountInLog(const std::string& text) {
    return std::vector<std::string>(absl::StrSplit(ibacm_->Log(), text)).size() - 1;
  }

  ScratchDir scratch_;
  std::optional<SmallDisk> run_;
  Map map_;
  std::optional<Ibacm> ibacm_;
};

TEST_F(IbacmTest, EveryKindOfClientGetsTheSasPathsWithNoQuery) {
  BringUp();
  StartIbacm(site().run_dir());
  std::set<std::string> rates;
  for (const std::string host : {"here", "narrow", "slow", "head"}) {
    SCOPED_TRACE(host);
    // The head is not in the blue partition, and `here` is only a limited member of the other.
    const std::uint16_t pkey = host == "head" ? 0x7fff : kBlue;
    const std::string source = host == "head" ? "here" : "here-blue";
    const PathFields keyed = Saquery(host, pkey), open = Saquery(host, 0);
    ASSERT_THAT(keyed, Not(IsEmpty()));
    EXPECT_EQ(keyed.at("pkey"), std::to_string(pkey));
    EXPECT_EQ(keyed.at("sl"), "0") << "without QoS, OpenSM ignores a partition's SL";
    rates.insert(keyed.at("rate"));
    EXPECT_EQ(ParseFields(ibacm_->Acme({"-f", "n", "-s", source, "-d", host})), AsAcmeShows(keyed));
    EXPECT_EQ(ParseFields(ibacm_->Acme({"-f", "g", "-d", GidText(host)})), AsAcmeShows(open));
    EXPECT_EQ(ParseFields(ibacm_->Acme({"-f", "l", "-d", open.at("dlid")})), AsAcmeShows(open));
    EXPECT_EQ(AskByName(source, host), keyed);
    EXPECT_EQ(ibacm_->AskAsKernel(GidOf("here"), GidOf(host), pkey), keyed);

    for (const int offsets : {1, 2, 3}) {
      const int slid = Raw(LidOf(map_, "here")) + offsets % 2;
      const int dlid = Raw(LidOf(map_, host)) + offsets / 2;
      EXPECT_EQ(Ask({PathPart({.dlid = htobe16(dlid), .slid = htobe16(slid)})}),
                Saquery(host, 0, {"--slid", std::to_string(slid), "--dlid", std::to_string(dlid)}));
    }
  }
  EXPECT_EQ(rates.size(), 3U);

  const PathFields head = Saquery("head", 0x7fff);
  EXPECT_EQ(ibacm_->AskAsLibrdmacm("10.1.0.9"), head);
  EXPECT_EQ(ParseFields(ibacm_->Acme({"-f", "i", "-s", "fd00::1", "-d", "fd00::9"})),
            AsAcmeShows(head));
  EXPECT_THAT(ibacm_->Acme({"-f", "i", "-d", "10.1.0.9"}), HasSubstr("Source: 10.1.0.1"));
  EXPECT_THAT(ibacm_->AskAsLibrdmacm("10.2.0.9"), IsEmpty()) << "that is an Ethernet address";
  EXPECT_THAT(AskByName("here", "nobody"), IsEmpty());
  EXPECT_THAT(AskByName("here", std::string(ACM_MAX_ADDRESS, 'x')), IsEmpty());
  EXPECT_EQ(ibacm_->SaQueries(), 0U);
  // The counters are: errors, requests, no data, addresses by query, addresses from the map, paths
  // from the SA, and paths from the map.
  EXPECT_THAT(ibacm_->Acme({"-P"}), HasSubstr(",0,38,3,0,11,0,35\n"));

  // Each request that the map cannot answer costs one SA query.
  std::size_t queries = 0;
  const auto expect_from_sa = [&](const PathFields& got, const PathFields& right) {
    EXPECT_EQ(got, right) << "query " << queries;
    EXPECT_EQ(ibacm_->SaQueries(), ++queries);
  };
  ASSERT_THAT(Saquery("outsider", 0), IsEmpty());
  expect_from_sa(AskByName("here", "outsider"), {});
  expect_from_sa(Ask({PathPart(To("outsider", 0))}), {});
  expect_from_sa(AskByName("here-blue", "head"), {});
  expect_from_sa(Ask({PathPart({.dlid = htobe16(999)})}), {});
  expect_from_sa(Ask({PathPart(To("slow"), ACM_FLAGS_QUERY_SA)}), Saquery("slow"));
  const auto with = [&](auto ibv_path_record::* field, unsigned value) {
    ibv_path_record wanted = To("slow");
    wanted.*field = value;
    return PathPart(wanted);
  };
  using Path = ibv_path_record;
  expect_from_sa(Ask({with(&Path::qosclass_sl, htobe16(5))}),
                 Saquery("slow", kDefault, {"--sl", "5"}));
  expect_from_sa(Ask({with(&Path::mtu, 0x82)}), Saquery("slow", kDefault, {"--mtu", "0x82"}));
  expect_from_sa(Ask({with(&Path::rate, 0x47)}), Saquery("slow", kDefault, {"--rate", "0x47"}));
  expect_from_sa(Ask({with(&Path::packetlifetime, 0x85)}),
                 Saquery("slow", kDefault, {"--pkt_lifetime", "0x85"}));
  EXPECT_EQ(Ask({with(&Path::service_id, 1)}), Saquery("slow"));  // From the map.
  expect_from_sa(Ask({with(&Path::qosclass_sl, htobe16(16))}), Saquery("slow"));
  expect_from_sa(Ask({with(&Path::tclass, 1)}), Saquery("slow"));
  expect_from_sa(Ask({with(&Path::flowlabel_hoplimit, htobe32(1))}), Saquery("slow"));
  expect_from_sa(Ask({with(&Path::dlid, htobe16(Raw(LidOf(map_, "narrow"))))}), {});
  expect_from_sa(Ask({NamePart("here", ACM_EP_FLAG_SOURCE), NamePart("slow", ACM_EP_FLAG_DEST),
                      with(&Path::mtu, 0x82)}),
                 Saquery("slow", kDefault, {"--mtu", "0x82"}));
  EXPECT_THAT(Ask({PathPart(To("outsider"), ACM_FLAGS_NODELAY)}), IsEmpty());
  EXPECT_EQ(ibacm_->SaQueries(), queries);
  EXPECT_THAT(ibacm_->Acme({"-P"}), HasSubstr(",0,54,9,0,14,14,36\n"));

  // New epochs are followed, and the daemon is not needed.
  Must(sim().Unlink(Named("narrow")));
  site().WaitFor("no path to narrow", [&] { return AskByName("here", "narrow").empty(); });
  Must(sim().ReLink(Named("narrow")));
  site().Settle(whole());
  const PathFields narrow = Saquery("narrow", kBlue);
  ASSERT_THAT(narrow, Not(IsEmpty()));
  const std::vector<acm_ep_addr_data> at_once = {PathPart(To("narrow", kBlue), ACM_FLAGS_NODELAY)};
  site().WaitFor("the map's path to narrow", [&] { return Ask(at_once) == narrow; });
  site().daemon().Stop(SIGKILL);
  ibacm_.reset();
  StartIbacm(site().run_dir());
  EXPECT_EQ(Ask(at_once), narrow);
}

TEST_F(IbacmTest, UnderQosTheSaGivesThePartitionsSl) {
  BringUp("qos TRUE\n");
  StartIbacm(site().run_dir());
  const PathFields right = Saquery("slow", kBlue);
  ASSERT_THAT(right, testing::Contains(testing::Pair("sl", "3")));
  EXPECT_EQ(AskByName("here-blue", "slow"), right);
  EXPECT_EQ(ibacm_->AskAsKernel(GidOf("here"), GidOf("slow"), kBlue), right);
  EXPECT_EQ(ibacm_->AskAsLibrdmacm("10.1.0.9"), Saquery("head", 0x7fff));
  EXPECT_EQ(ibacm_->SaQueries(), 3U);
  EXPECT_THAT(ibacm_->Log(), HasSubstr("the SA is asked, since the map's paths are not exact"));
  EXPECT_THAT(ibacm_->Acme({"-P"}), HasSubstr(",0,3,0,0,2,3,0\n"));
  EXPECT_THAT(ibacm_->Acme({"-P", "s", "-f", "n", "-s", "here-blue"}),
              HasSubstr(",0,2,0,0,1,2,0\n"));
}

TEST_F(IbacmTest, AStaleOrInexactMapIsNotUsed) {
  BringUp();
  const auto now = [] {
    return std::chrono::ceil<std::chrono::milliseconds>(std::chrono::system_clock::now()) + 1ms;
  };
  const auto folder = [&](const char* name) {
    std::filesystem::create_directory(scratch_ / name);
    return scratch_ / name;
  };
  StartIbacm(scratch_ / "run");
  WaitForSaInUse("no local map has this port");
  EXPECT_THAT(AskByName("here", "slow"), IsEmpty());

  // Of two subnets, the second is the port's.
  Must(MapFileWriter(folder("run")).Publish(Map{.epoch = Epoch{1}}, now(), true));
  MapFileWriter writer(folder("run-b"));
  Must(writer.Publish(map_, now(), true));
  WaitForMapInUse();

  for (const auto age : {50s, -600s}) {
    Must(writer.Confirm(now() - age, true));
    WaitForSaInUse("not confirmed lately");
    EXPECT_THAT(AskByName("here", "slow"), IsEmpty()) << "the name may have moved";
    Must(writer.Confirm(now(), true));
    WaitForMapInUse();
  }
  Must(writer.Confirm(now(), false));
  WaitForSaInUse("do not hold the map's routes");
  EXPECT_EQ(AskByName("here", "slow"), Saquery("slow", 0x7fff));
  Must(writer.Confirm(now(), true));
  WaitForMapInUse();

  const Lid lid = LidOf(map_, "here");
  for (const ibv_event_type event : {IBV_EVENT_CLIENT_REREGISTER, IBV_EVENT_PKEY_CHANGE}) {
    ibacm_->Raise(event, IBV_PORT_ACTIVE, lid);
    WaitForSaInUse("not confirmed since this port or its subnet manager changed");
    Must(writer.Confirm(now(), true));
    WaitForMapInUse();
  }
  ibacm_->Raise(IBV_EVENT_LID_CHANGE, IBV_PORT_ACTIVE, Lid{998});
  Must(writer.Confirm(now() + 1s, true));
  WaitForSaInUse("another LID");
  ibacm_->Raise(IBV_EVENT_LID_CHANGE, IBV_PORT_ACTIVE, lid);
  Must(writer.Confirm(now() + 30s, true));
  WaitForMapInUse();

  // A map with a route to the destination, but no route back.
  Routes& routes = map_.routing.routes;
  const Write gap{.column = static_cast<std::uint32_t>(routes.IndexOf({PortOf("here")}).value()),
                  .row = map_.fabric.RowOf(Named("far")).value()};
  routes = Apply(routes, std::array{gap});
  map_.epoch = Epoch{Raw(map_.epoch) + 1};
  Must(writer.Publish(map_, now() + 30s, true));
  WaitForCost(1, "the map is in use");

  Must(ReplaceFile(scratch_ / "run-b/map.root", std::string(4096, 'x')));
  WaitForSaInUse("damaged");
}

TEST_F(IbacmTest, APortGoesDownWithQueriesInFlight) {
  BringUp();
  StartIbacm(site().run_dir());
  const PathFields right = Saquery("slow");
  Process& opensm = site().opensm().process();
  opensm.Signal(SIGSTOP);
  siginfo_t stopped{};
  ASSERT_EQ(waitid(P_PID, opensm.pid(), &stopped, WSTOPPED), 0);

  // One query is sent, and ibacm queues the rest. Meanwhile the map goes on answering.
  std::vector<AcmClient> clients(5);
  for (AcmClient& client : clients) client.Send({PathPart(To("slow"), ACM_FLAGS_QUERY_SA)});
  site().WaitFor("five queries", [&] { return CountInLog("acm_send_sa_mad:") == 5; });
  EXPECT_EQ(AskByName("here", "slow").at("dlid"), right.at("dlid"));

  const Lid lid = LidOf(map_, "here");
  ibacm_->Raise(IBV_EVENT_PORT_ERR, IBV_PORT_DOWN, lid);
  for (AcmClient& client : clients) {
    EXPECT_THAT(client.Receive(), IsEmpty());
    EXPECT_EQ(client.status(), ACM_STATUS_ENOTCONN);
  }
  ibacm_->Raise(IBV_EVENT_PORT_ACTIVE, IBV_PORT_ACTIVE, lid);
  opensm.Signal(SIGCONT);
  site().WaitFor("all five to be freed", [&] { return CountInLog("acm_free_sa_mad:") == 5; });

  // The SA's late answers were dropped.
  for (AcmClient& client : clients) {
    client.Send({PathPart(To("head"), ACM_FLAGS_QUERY_SA)});
    EXPECT_EQ(client.Receive().at("dgid"), GidText("head"));
  }

  Must(sim().Unlink(Named("here")));
  clients[0].Send({PathPart(To("head"), ACM_FLAGS_QUERY_SA)});
  EXPECT_THAT(clients[0].Receive(), IsEmpty());
  EXPECT_EQ(clients[0].status(), ACM_STATUS_ETIMEDOUT);
}

}  // namespace
}  // namespace mapperd::test
