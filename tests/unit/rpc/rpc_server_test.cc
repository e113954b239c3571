#include "common/rpc/rpc_server.h"

#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/support/sync_stream.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <deque>

#include "absl/synchronization/notification.h"
#include "common/base/listener.h"
#include "common/rpc/throttle.h"
#include "gmock/gmock.h"
#include "grpc/health/v1/health.pb.h"
#include "grpc/reflection/v1alpha/reflection.pb.h"
#include "tests/support/as_user.h"
#include "tools/sim/files.h"
#include "tools/sim/process.h"

namespace mapperd {
namespace {

using grpc::health::v1::HealthCheckRequest;
using grpc::health::v1::HealthCheckResponse;
using grpc::reflection::v1alpha::ServerReflectionRequest;
using grpc::reflection::v1alpha::ServerReflectionResponse;

constexpr char kWork[] = "/test.Work/Do";

// A call to any kind of method, which sends `request` at once.
template <typename Request = HealthCheckRequest, typename Response = HealthCheckResponse>
struct Call {
  Call(const std::shared_ptr<grpc::Channel>& channel, const char* path,
       const Request& request = {}) {
    context.set_deadline(std::chrono::system_clock::now() + test::kDeadline);
    stream.reset(grpc::internal::ClientReaderWriterFactory<Request, Response>::Create(
        channel.get(), {path, grpc::internal::RpcMethod::BIDI_STREAMING}, &context));
    stream->Write(request);
  }
  Response Next() {
    Response response;
    EXPECT_TRUE(stream->Read(&response));
    return response;
  }
  grpc::StatusCode End() {
    stream->WritesDone();
    for (Response unread; stream->Read(&unread);) {
    }
    return stream->Finish().error_code();
  }

  grpc::ClientContext context;
  std::unique_ptr<grpc::ClientReaderWriter<Request, Response>> stream;
};

class RpcServerTest : public testing::Test {
 protected:
  RpcServerTest() {
    std::filesystem::permissions(folder_.path(), std::filesystem::perms::all);
    EXPECT_EQ(server_.Listen(folder_ / "socket", {.mode = 0666}, {.total = 99, .for_one_user = 99}),
              absl::OkStatus());
  }

  std::shared_ptr<grpc::Channel> Connect() {
    return grpc::CreateInsecureChannelFromFd("local", Dial(folder_ / "socket").value().Release());
  }

  absl::StatusOr<Job> Accept(const std::string& /*request*/) {
    ++accepted_;
    return Job{Job::Queue::kStore, [this] {
                 work_();
                 return std::make_shared<std::vector<std::string>>(1, reply_);
               }};
  }

  std::function<void()> work_;
  std::string reply_;
  std::atomic<int> accepted_ = 0;
  test::ScratchDir folder_;
  RpcServer server_{{Method{kWork, std::bind_front(&RpcServerTest::Accept, this)}}};
};

TEST_F(RpcServerTest, HealthCanBeWatched) {
  constexpr char kWatch[] = "/grpc.health.v1.Health/Watch";
  HealthCheckRequest request;
  request.set_service("test.Work");
  const auto channel = Connect();
  Call known(channel, kWatch, request);
  EXPECT_EQ(known.Next().status(), HealthCheckResponse::NOT_SERVING);
  server_.SetServing();
  EXPECT_EQ(known.Next().status(), HealthCheckResponse::SERVING);
  request.set_service("test.Play");
  EXPECT_EQ(Call(channel, kWatch, request).Next().status(), HealthCheckResponse::SERVICE_UNKNOWN);
  EXPECT_EQ(Call(channel, "/grpc.health.v1.Health/Check", request).End(), grpc::NOT_FOUND);
}

TEST_F(RpcServerTest, IdleReflectionCallsLockNobodyOut) {
  ServerReflectionRequest request;
  request.set_list_services("");
  const auto channel = Connect();
  std::deque<Call<ServerReflectionRequest, ServerReflectionResponse>> calls;
  for (int i = 0; i < RpcServer::kMaxCallsPerConnection; ++i) {
    calls.emplace_back(channel, "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
                       request);
    EXPECT_EQ(calls.back().Next().list_services_response().service_size(), 3);
  }
  request.set_file_containing_symbol("no.such.Symbol");
  calls[0].stream->Write(request);
  EXPECT_EQ(calls[0].Next().error_response().error_code(), grpc::NOT_FOUND);
  EXPECT_EQ(calls[0].End(), grpc::OK);
}

TEST_F(RpcServerTest, OtherServersOfTheProcessGetNeitherService) {
  grpc::ServerBuilder builder;
  grpc::CallbackGenericService refuses_all;
  builder.RegisterCallbackGenericService(&refuses_all);
  const auto server = builder.BuildAndStart();
  const auto channel = server->InProcessChannel({});
  EXPECT_EQ(Call(channel, "/grpc.health.v1.Health/Check").End(), grpc::UNIMPLEMENTED);
  EXPECT_EQ(Call(channel, "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo").End(),
            grpc::UNIMPLEMENTED);
}

TEST_F(RpcServerTest, AUserWithAFullQueueLeavesRoomForOthers) {
  SKIP_UNLESS_ROOT();
  absl::Notification release;
  work_ = [&] { release.WaitForNotification(); };
  std::deque<Call<>> greedy;
  for (int connection = 0; connection < 5; ++connection) {
    const auto channel = Connect();
    for (int i = 0; i < RpcServer::kMaxCallsPerConnection; ++i) greedy.emplace_back(channel, kWork);
  }
  EXPECT_TRUE(test::WaitUntil([&] { return accepted_ == std::ssize(greedy); }));
  std::shared_ptr<grpc::Channel> channel;
  test::AsUser(60001, 60001, [&] { channel = Connect(); });
  Call modest(channel, kWork);
  EXPECT_TRUE(test::WaitUntil([&] { return accepted_ > std::ssize(greedy); }));
  release.Notify();
  EXPECT_EQ(modest.End(), grpc::OK);
  EXPECT_GT(std::ranges::count(greedy, grpc::RESOURCE_EXHAUSTED, &Call<>::End), 0);
}

TEST_F(RpcServerTest, AThrottledUserGetsALargeReplyWhole) {
  SKIP_UNLESS_ROOT();
  HealthCheckRequest large;
  large.set_service(std::string(3'000'000, 'x'));
  reply_ = large.SerializeAsString();
  work_ = [] {};
  std::shared_ptr<grpc::Channel> channel;
  test::AsUser(60001, 60001, [&] { channel = Connect(); });
  Call<HealthCheckRequest, HealthCheckRequest> call(channel, kWork);
  EXPECT_TRUE(call.Next().service() == large.service());
  EXPECT_EQ(call.End(), grpc::OK);
}

TEST_F(RpcServerTest, TheOldestOfTooManyUnreadRepliesIsCancelled) {
  reply_.assign(70 << 20, 'x');  // Two of these exceed the 128 MiB that the server keeps.
  work_ = [] {};
  std::deque<Call<>> unread;
  grpc::ChannelArguments small_window;  // Or the client takes in a reply that nobody reads.
  small_window.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  for (int i = 0; i < 3; ++i) {
    const auto channel = grpc::CreateCustomInsecureChannelFromFd(
        "local", Dial(folder_ / "socket").value().Release(), small_window);
    unread.emplace_back(channel, kWork).stream->WaitForInitialMetadata();
  }
  EXPECT_EQ(unread.front().End(), grpc::CANCELLED);
}

// A client's end, and the server's end behind the throttle.
std::pair<Descriptor, Descriptor> Through(Throttle& throttle, uid_t user) {
  std::array<int, 2> ends{};
  EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()), 0);
  return {Descriptor(ends[0]), throttle.Wrap(Descriptor(ends[1]), user)};
}

TEST(ThrottleTest, AUsersConnectionsShareOneAllowance) {
  const auto start = std::chrono::steady_clock::now();
  EventLoop loop;
  Throttle throttle(loop);
  const std::array greedy = {Through(throttle, 1), Through(throttle, 1)};
  std::string bytes(Throttle::kBytesPerSecond, 'x');
  std::int64_t passed = 0;
  EXPECT_TRUE(test::WaitUntil([&] {
    for (const auto& [client, server] : greedy) {
      send(client.get(), bytes.data(), bytes.size(), 0);
      passed += std::max<ssize_t>(recv(server.get(), bytes.data(), bytes.size(), 0), 0);
    }
    return passed > Throttle::kBytesPerSecond * 5 / 4;
  }));
  // A busy machine can only make this longer.
  EXPECT_GT(std::chrono::steady_clock::now() - start, std::chrono::milliseconds(249));
}

TEST(ThrottleTest, AConnectionEndsAtEitherEndOrAfterTooManyBytes) {
  EventLoop loop;
  Throttle throttle(loop, 10);
  const auto rest = [](const Descriptor& end) {
    std::string text;
    EXPECT_TRUE(test::WaitUntil([&] {
      char byte = 0;
      const ssize_t count = recv(end.get(), &byte, 1, 0);
      if (count == 1) text += byte;
      return count == 0;
    }));
    return text;
  };
  auto [client, server] = Through(throttle, 1);
  send(server.get(), "bye", 3, 0);
  server = Descriptor();
  EXPECT_EQ(rest(client), "bye");
  const Descriptor abandoned = Through(throttle, 1).second;
  EXPECT_EQ(rest(abandoned), "");

  const auto quiet = Through(throttle, 1);
  const auto talker = Through(throttle, 1);
  send(quiet.first.get(), "123", 3, 0);
  send(talker.first.get(), "12345678", 8, 0);
  EXPECT_EQ(rest(talker.second), "12345678");
  EXPECT_EQ(send(quiet.first.get(), "4", 1, MSG_NOSIGNAL), 1);
}

TEST(ThrottleTest, AServersLastBytesArriveThoughTheClientIsStillSending) {
  EventLoop loop;
  Throttle throttle(loop);
  auto ends = Through(throttle, 1);
  // The loop is busy meanwhile, so it finds the client's bytes first, and the server already gone.
  loop.Call([&] {
    send(ends.first.get(), "more", 4, 0);
    send(ends.second.get(), "!", 1, 0);
    ends.second = Descriptor();
  });
  char byte = 0;
  EXPECT_TRUE(test::WaitUntil([&] { return recv(ends.first.get(), &byte, 1, 0) >= 0; }));
  EXPECT_EQ(byte, '!');
}

// ASan has an allocator of its own.
#ifndef __SANITIZE_ADDRESS__
TEST_F(RpcServerTest, WhatAJobFreedGoesBackToTheSystem) {
  // Small pieces, as in a decoded map, below one that stays.
  std::vector<std::string> pieces;
  std::string stays;
  std::uintptr_t middle = 0;
  work_ = [&] {
    pieces.assign(20'000, std::string(1000, 'x'));
    stays = std::move(pieces.back());
    middle = reinterpret_cast<std::uintptr_t>(pieces[pieces.size() / 2].data());
    pieces.clear();
  };
  ASSERT_EQ(Call(Connect(), kWork).End(), grpc::OK);
  const auto resident = [&] {
    unsigned char state = 0;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the page, which no longer holds an object.
    void* page = reinterpret_cast<void*>(middle - middle % getpagesize());
    return mincore(page, 1, &state) == 0 && (state & 1) != 0;
  };
  EXPECT_TRUE(test::WaitUntil(std::not_fn(resident), std::chrono::seconds(30)));
}
#endif

}  // namespace
}  // namespace mapperd
