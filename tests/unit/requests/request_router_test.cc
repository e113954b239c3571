// Two RequestRouters, of an agent and of its coordinator, with the test as the network between
// them.
#include "mapperd/requests/request_router.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <future>

#include "core/fabric/generate.h"
#include "gmock/gmock.h"
#include "tests/unit/mapclient/own_map.h"
#include "tests/unit/requests/channel.h"
#include "tools/sim/credentials.h"
#include "tools/sim/files.h"

namespace mapperd::test {
namespace {

using namespace requests;
using namespace std::literals;
using enum ForwardedRequest::Kind;
using testing::HasSubstr;

class RequestRouterTest : public testing::Test {
 protected:
  RequestRouterTest() {
    settings_.cluster = "alpha";
    settings_.run_dir = scratch_.path();
    settings_.host_name = "node1";
    settings_.peers = {{"beta", {"b1:1", "b2:1"}}};
    coordinator_.SetLeading(true);
    agent_.SetParent(kConnection);
  }

  RequestRouter::Parts PartsOf(Role role, Channel<std::string>& sent) {
    return {
        .loop = loop_,
        .settings = settings_,
        .role = role,
        .send_to_node = [&sent](ConnectionId, std::string bytes) { sent.Add(std::move(bytes)); },
        .report_names =
            [this](const std::string& names) {
              coordinator_.OnReportedNames({std::make_shared<const std::string>(names)});
              reported_.Add(names);
            },
        .ask_peer =
            [this](const std::string& cluster, const std::string& request, const auto& done) {
              to_peer_.Add({cluster, request});
              done(peer_says_);
            },
        .answer_api = [](const ForwardedRequest&) { return "answered here"s; },
        .look_up_user = [](uid_t) { return "root"s; }};
  }

  template <typename Message>
  Message Decode(const std::string& bytes) const {
    return std::get<Message>(TreeCodec().Decode(bytes, *credential_).value());
  }
  // Gives the coordinator a request of the agent, and returns the bytes of its reply.
  std::string ToCoordinator(const std::string& bytes) {
    coordinator_.OnChildRequest(kConnection, Role::kAgent, Decode<ForwardedRequest>(bytes));
    return down_.Take();
  }
  void ToAgent(const std::string& bytes) { agent_.OnParentReply(Decode<ForwardedReply>(bytes)); }

  static constexpr ConnectionId kConnection{1};
  const ScratchDir scratch_;
  const std::shared_ptr<const Credential> credential_ =
      OpenKeyring(Credentials(scratch_.path()).Agent())->current();
  Settings settings_;
  Channel<std::string> up_, down_, reported_;
  Channel<std::pair<std::string, std::string>> to_peer_;  // The cluster, and the request.
  absl::StatusOr<std::string> peer_says_ = "\0\3far"s;
  EventLoop loop_;
  RequestRouter coordinator_{PartsOf(Role::kCandidate, down_)};
  RequestRouter agent_{PartsOf(Role::kAgent, up_)};
};

TEST_F(RequestRouterTest, ANodeAnswersWhatItCanAndSendsTheRestToItsParent) {
  RequestRouter standby(PartsOf(Role::kCandidate, up_));
  EXPECT_THAT(standby.Ask({.kind = kNodes}).status().ToString(), HasSubstr("none can be reached"));
  standby.SetParent(kConnection);
  const struct {
    const char* why;
    RequestRouter& router;
    ForwardedRequest::Kind kind;
    bool is_answered_here;
  } kStory[] = {
      {"an agent has no store", agent_, kHistory, false},
      {"a standby has one", standby, kHistory, true},
      {"but no reports", standby, kNodes, false},
      {"and changes nothing", standby, kApply, false},
      {"the coordinator knows the nodes", coordinator_, kNodes, true},
      {"and makes changes", coordinator_, kApply, true},
  };
  for (const auto& row : kStory) {
    auto reply = std::async(std::launch::async, [&] { return row.router.Ask({.kind = row.kind}); });
    if (!row.is_answered_here) {
      row.router.OnParentReply({Decode<ForwardedRequest>(up_.Take()).number, "answered above"s});
    }
    EXPECT_EQ(reply.get().value(), row.is_answered_here ? "answered here" : "answered above")
        << row.why;
  }
  coordinator_.SetLeading(false);
  EXPECT_TRUE(absl::IsUnavailable(coordinator_.Ask({.kind = kApply}).status()));
}

TEST_F(RequestRouterTest, ANodesOwnRequestsWaitBehindNoOtherRequest) {
  for (const ForwardedRequest::Kind kind : {kHistory, kNodes, kApply}) {
    Channel<bool> has_started, may_finish;
    RequestRouter::Parts parts = PartsOf(Role::kCandidate, down_);
    parts.answer_api = [&](const ForwardedRequest& request) {
      if (request.request == "slow") {
        has_started.Add(true);
        may_finish.Take();
      }
      return request.request;
    };
    RequestRouter router(parts);
    router.SetLeading(true);
    router.OnChildRequest(kConnection, Role::kCandidate, {1, kind, "slow"});
    has_started.Take();
    auto reply = std::async(std::launch::async, [&] { return router.Ask({0, kind, "own"}); });
    EXPECT_EQ(reply.wait_for(5s), std::future_status::ready);
    may_finish.Add(true);
    EXPECT_EQ(reply.get().value(), "own");
  }
}

TEST_F(RequestRouterTest, ASilentParentFailsARequestAtItsDeadlineWithNoOtherEvent) {
  RequestRouter::Parts parts = PartsOf(Role::kAgent, up_);
  parts.parent_timeout = 50ms;
  RequestRouter router(parts);
  router.SetParent(kConnection);
  const Clock::time_point start = Clock::now();
  EXPECT_THAT(router.Ask({.kind = kNodes}).status().ToString(), HasSubstr("did not answer"));
  EXPECT_GE(Clock::now() - start, parts.parent_timeout);
  EXPECT_LT(Clock::now() - start,
            parts.parent_timeout + kReplyTimeout - RequestForwarder::kTimeout);
}

TEST_F(RequestRouterTest, StoppingReleasesThoseWhoWait) {
  auto reply = std::async(std::launch::async, [&] { return agent_.Ask({.kind = kApply}); });
  up_.Take();
  agent_.Stop();
  EXPECT_THAT(reply.get().status().ToString(), HasSubstr("may still happen"));
  EXPECT_THAT(agent_.Ask({.kind = kNodes}).status().ToString(), HasSubstr("is stopping"));
  coordinator_.Stop();
  EXPECT_THAT(coordinator_.Ask({.kind = kNodes}).status().ToString(), HasSubstr("is stopping"));
}

TEST_F(RequestRouterTest, PeersOnlyReadAndAreNotPassedOn) {
  const UserRequest look_up{"ann", "", {Kind::kLookUp, "", Packer().Text("sea").Text("").Take()}};
  const std::string entry = Pack(NameEntry{"ann", "sea", "1"});
  const UserRequest claim{
      "ann", "", {Kind::kClaim, "", Packer().Text(Pack(PublishedNames())).Text(entry).Take()}};
  const struct {
    const char* why;
    UserRequest request;
    const char* origin;
    const char* cluster;
    absl::StatusOr<std::string> peer_says;
    Code want;
  } kStory[] = {
      {"a peer cannot claim", claim, "beta", "alpha", "", Code::kInvalid},
      {"nor can we there", claim, "", "beta", "", Code::kInvalid},
      {"so there is none", look_up, "", "", "", Code::kUnknownName},
      {"our own node can", claim, "", "", "", Code::kOk},
      {"by our own name", look_up, "", "Alpha", "", Code::kOk},
      {"a peer reads", look_up, "beta", "alpha", "", Code::kOk},
      {"but not a third", look_up, "beta", "gamma", "", Code::kUnknownCluster},
      {"a later kind", {"ann", "", {Kind{200}}}, "", "", "", Code::kUnsupported},
      {"found there", look_up, "", "b1", Encode(Reply()), Code::kOk},
      {"unlisted", look_up, "", "b2", absl::NotFoundError(""), Code::kUnknownCluster},
      {"refused", look_up, "", "b3", absl::PermissionDeniedError(""), Code::kNotPeer},
      {"silent", look_up, "", "b4", absl::DeadlineExceededError(""), Code::kPeerDown},
      {"leaderless", look_up, "", "b5", Encode(Reply{Code::kUnavailable}), Code::kPeerDown},
      {"garbled", look_up, "", "b6", std::string("\xff"), Code::kPeerDown},
  };
  for (const auto& row : kStory) {
    UserRequest request = row.request;
    request.origin = row.origin;
    request.request.cluster = row.cluster;
    peer_says_ = row.peer_says;
    const std::string bytes =
        ToCoordinator(TreeCodec::Encode(ForwardedRequest{1, kRequest, Encode(request)}));
    EXPECT_EQ(DecodeReply(Decode<ForwardedReply>(bytes).response.value()).value().code, row.want)
        << row.why;
  }
  for (const char* peer : {"b1", "b2", "b3", "b4", "b5", "b6"}) {
    EXPECT_EQ(to_peer_.Take().first, peer);
  }
}

// Every literal below was recorded from the code of release 5821833. Daemons and libraries of
// different releases exchange these bytes, so they must never change.
class ReleasedRequestBytesTest : public RequestRouterTest {
 protected:
  struct Bytes {
    std::string request;
    std::string to_parent;    // Empty if the agent answers by itself.
    std::string from_parent;  // Not compared if it is empty.
    std::string reply;
  };

  void Relay(const Bytes& want) {
    if (want.to_parent.empty()) return;
    EXPECT_EQ(up_.Take(), want.to_parent);
    const std::string reply = ToCoordinator(want.to_parent);
    EXPECT_TRUE(want.from_parent.empty() || reply == want.from_parent)
        << testing::PrintToString(reply);
    ToAgent(reply);
  }
  Descriptor Send(const std::string& request) const {
    Descriptor socket = Dial(scratch_ / kSocket).value();
    fcntl(socket.get(), F_SETFL, 0);
    EXPECT_EQ(write(socket.get(), request.data(), request.size()), std::ssize(request));
    shutdown(socket.get(), SHUT_WR);
    return socket;
  }
  static std::string Receive(const Descriptor& socket) {
    std::string reply(4096, '\0');
    reply.resize(std::max<ssize_t>(read(socket.get(), reply.data(), reply.size()), 0));
    return reply;
  }
  void ExpectOnSocket(const Bytes& want) {
    const Descriptor socket = Send(want.request);
    Relay(want);
    EXPECT_EQ(Receive(socket), want.reply);
  }
  void ExpectFromPeer(const Bytes& want) {
    agent_.OnPeerRequest("beta", want.request,
                         [this](std::string reply) { peer_replies_.Add(std::move(reply)); });
    Relay(want);
    EXPECT_EQ(peer_replies_.Take(), want.reply);
  }

  Channel<std::string> peer_replies_;
};

TEST_F(ReleasedRequestBytesTest, UserRequestsOnTheSocketInTheTreeAndBetweenPeers) {
  // The agent restarts with one published name.
  std::filesystem::create_directory(scratch_ / "names");
  std::filesystem::create_directory(scratch_ / "tethers");
  ASSERT_EQ(mkfifo((scratch_ / "tethers/t").c_str(), 0600), 0);
  const Descriptor publisher(open((scratch_ / "tethers/t").c_str(), O_RDWR));
  ASSERT_TRUE(
      ReplaceFile(scratch_ / "names/holdings",
                  "\022mapperd port names\1\025\7\011\5node1\1\013\3ann\1s\2p1\1*\011tethers/t"s)
          .ok());
  ASSERT_TRUE(agent_.Listen().ok());
  EXPECT_EQ(reported_.Take(), "\7\212\200\200\200\020\5node1\1\013\3ann\1s\2p1\1*"s);
  Relay({.to_parent =
             "Z+\010\1\020\4\032\042\036\1\4\0\032\031\7\212\200\200\200\020\5node1\1\013\3ann\1s"
             "\2p1\1*\1/\0\042\1/"s,
         .from_parent = "b\6\010\1\042\2\0\0"s});

  // A look-up.
  ExpectOnSocket({"\1\5\0\6\1s\3ann"s,
                  "Z\035\010\2\020\4\032\021\012\1\5\0\6\1s\3ann\4root\0\042\4root"s,
                  "b\010\010\2\042\4\0\2p1"s, "\0\2p1"s});
  // A look-up at a peer.
  ExpectOnSocket({"\1\5\4beta\6\1s\3ann"s,
                  "Z!\010\3\020\5\032\025\016\1\5\4beta\6\1s\3ann\4root\0\042\4root"s,
                  "b\011\010\3\042\5\0\3far"s, "\0\3far"s});
  EXPECT_EQ(to_peer_.Take().second, "\016\1\5\4beta\6\1s\3ann\4root\0"s);
  // An unknown name.
  ExpectOnSocket({"\1\5\0\3\1x\0"s, "Z\032\010\4\020\4\032\016\7\1\5\0\3\1x\0\4root\0\042\4root"s,
                  "b2\010\4\042.\010,no such port name is published for this user"s,
                  "\010,no such port name is published for this user"s});
  // The list of names.
  ExpectOnSocket({"\1\6\0\0"s, "Z\027\010\5\020\4\032\013\4\1\6\0\0\4root\0\042\4root"s,
                  "b\030\010\5\042\024\0\022\013\3ann\1s\2p1\1*\5node1"s,
                  "\0\022\013\3ann\1s\2p1\1*\5node1"s});
  // The list of peers.
  ExpectOnSocket({"\1\010\0\0"s, "Z\027\010\6\020\4\032\013\4\1\010\0\0\4root\0\042\4root"s,
                  "b\026\010\6\042\022\0\020\017\4beta\011b1:1,b2:1"s,
                  "\0\020\017\4beta\011b1:1,b2:1"s});
  // Hosts, with no map.
  ExpectOnSocket(
      {"\1\7\0\1\0"s, "Z\030\010\7\020\4\032\014\5\1\7\0\1\0\4root\0\042\4root"s,
       "bN\010\7\042J\3Hthere is no map in the run folder: start mapperd, or set MAPPERD_RUN"
       "_DIR"s,
       "\3Hthere is no map in the run folder: start mapperd, or set MAPPERD_RUN_DIR"s});
  const Fabric fabric = FatTree2(4);
  const Guid port{Raw(FirstAdapter(fabric)) + 1};
  PublishAs(scratch_.path(), fabric,
            {.name = "n1.example.org",
             .ports = {{port, "mlx5_0", PortNum{1}}},
             .interfaces = {{"eth0", {}, {"fd00::1/64"}}, {"ib0", port, {"10.1.0.1/16"}}}});
  // Hosts.
  ExpectOnSocket(
      {"\1\7\0\1\0"s, "Z\030\010\010\020\4\032\014\5\1\7\0\1\0\4root\0\042\4root"s, ""s,
       "\0\307\2\1\010O\016n1.example.org\1\1\1\025\201\202\200\200\240\200\200\200\2\7\4\1"
       "\1\0\6mlx5_0\2\024\4eth0\7fd00::1@\0\377\377\377\377\017\020\3ib0\01010.1.0.1\020\1"
       "\0\042\010node0002\1\0\1\024\201\204\200\200\240\200\200\200\2\010\4\1\0\0\5HCA-1\0"
       "\042\010node0003\1\0\1\024\201\206\200\200\240\200\200\200\2\011\4\1\0\0\5HCA-1\0"
       "\042\010node0004\1\0\1\024\201\210\200\200\240\200\200\200\2\012\4\1\0\0\5HCA-1\0"
       "\042\010node0005\1\0\1\024\201\212\200\200\240\200\200\200\2\013\4\1\0\0\5HCA-1\0"
       "\042\010node0006\1\0\1\024\201\214\200\200\240\200\200\200\2\014\4\1\0\0\5HCA-1\0"
       "\042\010node0007\1\0\1\024\201\216\200\200\240\200\200\200\2\015\4\1\0\0\5HCA-1\0"
       "\042\010node0008\1\0\1\024\201\220\200\200\240\200\200\200\2\016\4\1\0\0\5HCA-1\0"s});
  // Only a daemon may claim.
  ExpectOnSocket({"\1\3\0\0"s, ""s, ""s, "\1\032the request cannot be read"s});
  // A later version.
  ExpectOnSocket({"\2"s, ""s, ""s, "\2\037the daemon has an older release"s});
  // A peer's look-up.
  ExpectFromPeer({"\017\1\5\5alpha\6\1s\3ann\3bob\0"s,
                  "Z&\010\011\020\4\032\031\017\1\5\5alpha\6\1s\3ann\3bob\4beta\042\5/beta"s,
                  "b\010\010\011\042\4\0\2p1"s, "\0\2p1"s});
  // A peer lists the peers.
  ExpectFromPeer({"\011\1\010\5alpha\0\3bob\0"s,
                  "Z \010\012\020\4\032\023\011\1\010\5alpha\0\3bob\4beta\042\5/beta"s,
                  "b#\010\012\042\037\1\035a peer may not list the peers"s,
                  "\1\035a peer may not list the peers"s});
  // A peer tries a change.
  ExpectFromPeer({"\011\1\4\5alpha\0\3bob\0"s,
                  "Z \010\013\020\4\032\023\011\1\4\5alpha\0\3bob\4beta\042\5/beta"s,
                  "b/\010\013\042+\1)one cluster can change nothing in another"s,
                  "\1)one cluster can change nothing in another"s});

  // A publish. The grant holds the time, so the recorded one stands in for the coordinator's.
  const Descriptor publishing = Send("\1\1\0\010\3sea\2p2\1"s);
  EXPECT_EQ(up_.Take(),
            "Z@\010\014\020\4\0324-\1\3\0)\031\7\212\200\200\200\020\5node1\1\013\3ann\1s\2p1\1*"
            "\016\4root\3sea\2p2\1\0\4root\0\042\4root"s);
  ToAgent("b\014\010\014\042\010\0\6\234\353\244\261\2554"s);
  const std::string granted = Receive(publishing);
  EXPECT_EQ(granted.substr(0, 10), "\0(tethers/"s);
  EXPECT_TRUE(std::filesystem::is_fifo(scratch_ / granted.substr(2)));
  EXPECT_EQ(reported_.Take(),
            "\7\214\200\200\200\020\5node1\2\013\3ann\1s\2p1\1*\023\4root\3sea\2p2\1\234\353\244"
            "\261\2554"s);
  // A withdrawal.
  ExpectOnSocket(
      {"\1\2\0\4\3sea"s,
       "Z+\010\015\020\4\032\042\036\1\4\0\032\031\7\215\200\200\200\020\5node1\1\013\3ann\1"
       "s\2p1\1*\1/\0\042\1/"s,
       "b\6\010\015\042\2\0\0"s, "\0\0"s});
}

TEST_F(ReleasedRequestBytesTest, ApiRequestsInTheTree) {
  const std::string apply = "Z\010\010\1\020\3\032\2\010\5"s;
  for (const auto& [kind, bytes] :
       {std::pair(kHistory, "Z\010\010\1\020\1\032\2\010\5"s),
        std::pair(kNodes, "Z\010\010\1\020\2\032\2\010\5"s), std::pair(kApply, apply)}) {
    RequestRouter router(PartsOf(Role::kAgent, up_));
    router.SetParent(kConnection);
    const ForwardedRequest request{.kind = kind, .request = "\010\5"};
    auto reply = std::async(std::launch::async, [&] { return router.Ask(request); });
    EXPECT_EQ(up_.Take(), bytes);
    router.Stop();
    EXPECT_TRUE(absl::IsUnavailable(reply.get().status()));
  }
  EXPECT_EQ(ToCoordinator(apply),
            "b;\010\1\020\7\0325an agent's credential may only read, relay and report"s);
}

}  // namespace
}  // namespace mapperd::test
