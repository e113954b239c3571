#include "mapperd/api/api_server.h"

#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/codegen/client_unary_call.h>

#include <future>
#include <random>

#include "absl/synchronization/notification.h"
#include "common/base/run_dir.h"
#include "common/rpc/api_client.h"
#include "common/rpc/api_messages.h"
#include "common/rpc/rpc_server.h"
#include "core/fabric/generate.h"
#include "gmock/gmock.h"
#include "proto/api.grpc.pb.h"
#include "tests/support/as_user.h"
#include "tests/unit/api/fake_daemon.h"

namespace mapperd {
namespace {

using namespace std::chrono_literals;
using ::testing::HasSubstr;
using ::testing::Not;

Map MapOf(int epoch, Fabric fabric = FatTree2(4)) {
  Map map{.cluster = "alpha", .epoch = Epoch(epoch), .fabric = std::move(fabric)};
  map.routing.routes = Align({}, map.fabric);
  return map;
}

// Random entries do not compress, so this takes several chunks.
Map LargeMap(int epoch) {
  Map map = MapOf(epoch, FatTree3(20));
  std::mt19937 random(epoch);
  for (Column& column : map.routing.routes.columns) {
    Entries entries = *column;
    for (PortNum& entry : entries) entry = PortNum(random() % 20 + 1);
    column = MakeColumn(std::move(entries));
  }
  return map;
}

int Threads() {
  return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/task"));
}

// A Watch call, as any gRPC user would make it.
struct Watcher {
  explicit Watcher(const std::shared_ptr<grpc::Channel>& channel) {
    context.set_deadline(std::chrono::system_clock::now() + 60s);
    reader = v1::Mapper::NewStub(channel)->Watch(&context, {});
  }
  v1::WatchEvent NextEvent() const {
    v1::WatchEvent event;
    EXPECT_TRUE(reader->Read(&event));
    return event;
  }
  std::string Next() const {
    const v1::WatchEvent event = NextEvent();
    return std::to_string(event.record().epoch()) + (event.installed() ? " installed " : " ") +
           event.record().cause();
  }

  grpc::ClientContext context;
  std::unique_ptr<grpc::ClientReader<v1::WatchEvent>> reader;
};

class ApiServerTest : public testing::Test {
 protected:
  absl::StatusOr<ApiClient> Connect(ApiClient::Role role = ApiClient::Role::kReader) {
    return ApiClient::Connect(daemon_.run_dir(), role, std::chrono::system_clock::now() + 60s);
  }

  // A connection of its own, which takes in little unless it is read.
  std::shared_ptr<grpc::Channel> Channel(const char* socket = kApiSocket) {
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
    arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
    return grpc::CreateCustomChannel("unix:" + (daemon_.run_dir() / socket).string(),
                                     grpc::InsecureChannelCredentials(), arguments);
  }

  // One exchange of raw bytes: the answer, or "error CODE".
  std::string Exchange(const char* socket, const char* method, const std::string& request) {
    const grpc::Slice slice(request);
    grpc::ByteBuffer response;
    grpc::ClientContext context;
    const grpc::Status status = grpc::internal::BlockingUnaryCall(
        Channel(socket).get(), {method, grpc::internal::RpcMethod::NORMAL_RPC}, &context,
        grpc::ByteBuffer(&slice, 1), &response);
    if (!status.ok())
      return "error " + absl::StatusCodeToString(absl::StatusCode(status.error_code()));
    grpc::Slice bytes;
    EXPECT_TRUE(response.DumpToSingleSlice(&bytes).ok());
    return {bytes.begin(), bytes.end()};
  }

  test::FakeDaemon daemon_;
};

TEST_F(ApiServerTest, BeforeTheFirstMapStatusAnswersAndTheRestSayWhy) {
  daemon_.server().SetStatus(
      {.cluster = "alpha", .problems = {{ProblemKind::kNoFabricAccess, "no adapter \xff"}}});
  const v1::GetStatusResponse status = Connect()->GetStatus().value();
  EXPECT_EQ(status.cluster(), "alpha");
  EXPECT_EQ(status.epoch(), 0);
  EXPECT_THAT(status.problems(), testing::ElementsAre("no adapter \\xff"));
  EXPECT_THAT(Connect()->GetMap().status().ToString(), HasSubstr("no map yet"));
}

TEST_F(ApiServerTest, InstalledIsSaidOfTheActiveEpochAlone) {
  daemon_.Commit(MapOf(1));
  EXPECT_TRUE(Connect()->GetStatus()->installed());
  daemon_.server().SetStatus({.committed = Epoch{2}, .installed = true});
  EXPECT_FALSE(Connect()->GetStatus()->installed());
  daemon_.server().Publish(std::make_shared<Map>(MapOf(2)), {});
  EXPECT_TRUE(Connect()->GetStatus()->installed());
}

TEST_F(ApiServerTest, ALatePublisherCannotTakeTheEpochBack) {
  daemon_.server().Publish(std::make_shared<Map>(MapOf(8)), {.cause = "new coordinator"});
  const Watcher watcher(Channel());
  EXPECT_EQ(watcher.Next(), "8 new coordinator");
  daemon_.server().Publish(std::make_shared<Map>(MapOf(7)), {.cause = "deposed coordinator"});
  EXPECT_EQ(Connect()->GetStatus()->epoch(), 8);
  EXPECT_EQ(Connect()->GetMap()->epoch, Epoch{8});
  daemon_.server().Publish(std::make_shared<Map>(MapOf(9)), {.cause = "cut"});
  EXPECT_EQ(watcher.Next(), "9 cut");
}

TEST_F(ApiServerTest, AnotherClustersMapIsServedThoughItsEpochIsLower) {
  daemon_.Commit(MapOf(2));
  EXPECT_EQ(Connect()->GetMap()->cluster, "alpha");  // Puts this cluster's epoch 2 in the cache.
  daemon_.Commit(MapOf(8));
  Map moved = MapOf(2);
  moved.cluster = "beta";
  daemon_.Commit(moved);
  EXPECT_TRUE(Connect()->GetMap().value() == moved);
}

TEST_F(ApiServerTest, MapsArriveWholeAndAnOldOneIsLoadedOnce) {
  const Map large = LargeMap(1);
  ASSERT_GT(MapChunks(large).size(), 1);
  daemon_.Commit(large);
  EXPECT_TRUE(Connect()->GetMap().value() == large);
  daemon_.Commit(MapOf(2));
  EXPECT_TRUE(Connect()->GetMap(Epoch{2}).value() == MapOf(2));
  EXPECT_EQ(daemon_.maps_loaded(), 0);
  for (int i = 0; i < 2; ++i) EXPECT_TRUE(Connect()->GetMap(Epoch{1}).value() == large);
  EXPECT_EQ(daemon_.maps_loaded(), 1);
  EXPECT_EQ(Connect()->GetMap(Epoch{3}).status(), absl::NotFoundError("no such epoch is kept"));
}

TEST_F(ApiServerTest, TopologyNeedsNoCodec) {
  daemon_.Commit(MapOf(7, FatTree3(16)));
  grpc::ClientContext context;
  const auto reader = v1::Mapper::NewStub(Channel())->GetTopology(&context, {});
  v1::Topology whole;
  int parts = 0;
  for (v1::Topology part; reader->Read(&part); ++parts) whole.MergeFrom(part);
  EXPECT_TRUE(reader->Finish().ok());
  EXPECT_GT(parts, 1);
  EXPECT_EQ(whole.epoch(), 7);
  EXPECT_EQ(whole.switches_size(), 320);
  EXPECT_EQ(whole.links_size(), 3072);
  ASSERT_EQ(whole.hosts_size(), 1024);
  EXPECT_EQ(whole.hosts(0).name(), "node0001");
  EXPECT_EQ(whole.hosts(0).ports(0).peer().port(), 1);
  EXPECT_EQ(whole.links(0).megabits_per_second(), 200'000);
}

TEST_F(ApiServerTest, AWatcherGetsThePresentAndThenEachChange) {
  const Watcher early(Channel());
  EXPECT_EQ(early.Next(), "0 ");
  daemon_.Commit(MapOf(1), {.cause = "start"}, false);
  daemon_.server().SetStatus({.committed = Epoch{1}, .probes_sent = 5});  // No event.
  daemon_.server().SetStatus({.committed = Epoch{1}, .installed = true});
  daemon_.Commit(MapOf(2), {.cause = "cut"});
  for (const char* want : {"1 start", "1 installed start", "1 start", "2 installed cut"}) {
    EXPECT_EQ(early.Next(), want);
  }
  EXPECT_EQ(Watcher(Channel()).Next(), "2 installed cut");
}

TEST_F(ApiServerTest, ASlowWatcherSkipsAheadAndDelaysNobody) {
  constexpr int kEpochs = 400;
  const Watcher slow(Channel());
  const Watcher quick(Channel());
  slow.Next();
  quick.Next();
  for (int epoch = 1; epoch <= kEpochs; ++epoch) {
    daemon_.Commit(MapOf(epoch), {.cause = std::string(4000, 'x')}, false);
    ASSERT_EQ(quick.NextEvent().record().epoch(), epoch);
  }
  int events = 0;
  for (std::uint64_t last = 0; last < kEpochs; ++events) {
    const std::uint64_t epoch = slow.NextEvent().record().epoch();
    ASSERT_GT(epoch, std::exchange(last, epoch));
  }
  EXPECT_LT(events, kEpochs / 2);
}

TEST_F(ApiServerTest, WatchersAndStalledReadersHoldNoThreadAndDoNotDelayTheEnd) {
  daemon_.Commit(LargeMap(1));
  grpc::ClientContext context;
  const auto stalled = v1::Mapper::NewStub(Channel())->GetMap(&context, {});
  stalled->WaitForInitialMetadata();
  const int threads = Threads();
  std::deque<Watcher> watchers;
  for (int i = 0; i < 100; ++i) EXPECT_EQ(watchers.emplace_back(Channel()).Next(), "1 installed ");
  EXPECT_LT(Threads(), threads + 20);
  EXPECT_TRUE(Connect()->GetMap().ok());
  daemon_.Stop();
  for (const Watcher& watcher : watchers) {
    EXPECT_EQ(watcher.reader->Finish().error_code(), grpc::UNAVAILABLE);
  }
  EXPECT_TRUE(std::filesystem::is_empty(daemon_.run_dir()));
}

TEST_F(ApiServerTest, StoppingSkipsTheShutdownOfGrpcWhichCanTakeTenSeconds) {
  daemon_.Stop();
  EXPECT_TRUE(grpc_is_initialized());
}

TEST_F(ApiServerTest, HistoryIsNewestFirst) {
  const EpochRecord record{
      .epoch = Epoch{2}, .cause = "cut", .steps = {{StepKind::kRoute, 1500us}}};
  daemon_.Commit(MapOf(1));
  daemon_.Commit(MapOf(2), record);
  EXPECT_THAT(Connect()->GetHistory(1).value(), testing::ElementsAre(record));
  EXPECT_EQ(Connect()->GetHistory(0)->size(), 2);
}

TEST_F(ApiServerTest, AChangeThatTakesLongDelaysNoReader) {
  daemon_.Commit(MapOf(1));
  absl::Notification begun;
  absl::Notification release;
  daemon_.OnApply([&](const AdminChange&) {
    begun.Notify();
    release.WaitForNotification();
    return absl::UnavailableError("OpenSM is not running");
  });
  auto outcome = std::async([&] { return Connect(ApiClient::Role::kAdmin)->Apply({}); });
  begun.WaitForNotification();
  EXPECT_TRUE(Connect()->GetStatus().ok());
  EXPECT_TRUE(Connect()->GetHistory(1).ok());
  release.Notify();
  EXPECT_EQ(outcome.get().status(), absl::UnavailableError("OpenSM is not running"));
}

TEST_F(ApiServerTest, BadRequestsNeverReachTheBackend) {
  constexpr char kApply[] = "/mapperd.v1.Admin/Apply";
  v1::ApplyRequest request = ToProto(AdminChange{.kind = AdminChange::Kind::kDrain, .links = {{}}});
  EXPECT_EQ(Exchange(kApiSocket, kApply, request.SerializeAsString()), "error UNIMPLEMENTED");
  request.mutable_links(0)->set_port(257);
  const std::string no_kind;
  const std::string drain_nothing =
      ToProto(AdminChange{.kind = AdminChange::Kind::kDrain}).SerializeAsString();
  for (const std::string& bad :
       {request.SerializeAsString(), no_kind, drain_nothing, std::string("\xff")}) {
    EXPECT_EQ(Exchange(kAdminSocket, kApply, bad), "error INVALID_ARGUMENT");
  }
  EXPECT_EQ(Exchange(kAdminSocket, kApply, std::string(RpcServer::kMaxRequestBytes + 1, 'x')),
            "error RESOURCE_EXHAUSTED");
  EXPECT_TRUE(daemon_.changes().empty());
}

TEST_F(ApiServerTest, HealthFollowsTheFirstMap) {
  constexpr char kCheck[] = "/grpc.health.v1.Health/Check";
  EXPECT_EQ(Exchange(kApiSocket, kCheck, ""), "\x08\x02");  // NOT_SERVING.
  daemon_.Commit(MapOf(1));
  EXPECT_EQ(Exchange(kApiSocket, kCheck, ""), "\x08\x01");  // SERVING.
}

TEST_F(ApiServerTest, ReflectionDescribesWhatEachSocketServes) {
  constexpr char kInfo[] = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo";
  const std::string list_services = "\x3a\x01*";
  EXPECT_THAT(Exchange(kApiSocket, kInfo, list_services),
              testing::AllOf(HasSubstr("mapperd.v1.Mapper"), Not(HasSubstr("Admin"))));
  EXPECT_THAT(Exchange(kAdminSocket, kInfo, list_services), HasSubstr("mapperd.v1.Admin"));
  EXPECT_THAT(Exchange(kApiSocket, kInfo, "\x22\x11mapperd.v1.Mapper"), HasSubstr("GetTopology"));
}

TEST_F(ApiServerTest, EverybodyReadsButOnlyTheAdminGroupChanges) {
  SKIP_UNLESS_ROOT();
  const auto expect = [&](gid_t group, bool may_change) {
    absl::StatusOr<ApiClient> reader;
    absl::StatusOr<ApiClient> admin;
    test::AsUser(60001, group, [&] {
      reader = Connect();
      admin = Connect(ApiClient::Role::kAdmin);
    });
    EXPECT_TRUE(reader.value().GetStatus().ok());
    EXPECT_EQ(admin.ok() ? admin->Apply({}).status().code() : admin.status().code(),
              may_change ? absl::StatusCode::kOk : absl::StatusCode::kPermissionDenied);
  };
  expect(getegid(), false);
  daemon_.Stop();
  daemon_.Start("60002");
  expect(60001, false);
  expect(60002, true);
}

TEST_F(ApiServerTest, AnUnknownGroupIsNamed) {
  const test::ScratchDir empty;
  EXPECT_THAT(ApiServer(daemon_).Listen(empty.path(), "no-such-group").ToString(),
              HasSubstr("there is no group 'no-such-group'"));
  EXPECT_TRUE(std::filesystem::is_empty(empty.path()));
}

}  // namespace
}  // namespace mapperd
