// RequestSocket, with the library's client at the other end.
#include "mapperd/requests/request_socket.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <latch>
#include <semaphore>

#include "common/requests/client.h"
#include "tests/support/as_user.h"
#include "tools/sim/files.h"

namespace mapperd::requests {
namespace {

using namespace std::chrono_literals;

class RequestSocketTest : public testing::Test {
 protected:
  // Never answers requests for another cluster, and answers others with the user and the body.
  void Start(UserNameCache::LookUp look_up = [](uid_t user) { return std::to_string(user); }) {
    chmod(scratch_.path().c_str(), 0755);
    const auto handle = [this](const UserRequest& request, const RequestSocket::Respond& respond) {
      if (!request.request.cluster.empty()) return kept_.release();
      respond({.body = request.user + ":" + request.request.body + padding_}, Descriptor());
    };
    socket_ = RequestSocket::Start(loop_, scratch_ / kSocket, handle, std::move(look_up)).value();
  }
  Reply Ask() { return AskDaemon(scratch_.path(), {Kind::kLookUp, "", "hello"}); }
  Descriptor Send(const std::string& bytes) {
    Descriptor socket = Dial(scratch_ / kSocket).value();
    send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    shutdown(socket.get(), SHUT_WR);
    return socket;
  }
  Code CodeOf(const std::string& request) {
    const Descriptor socket = Send(request);
    pollfd readable{.fd = socket.get(), .events = POLLIN};
    poll(&readable, 1, -1);
    std::string reply(100, '\0');
    EXPECT_GT(read(socket.get(), reply.data(), reply.size()), 0);
    return DecodeReply(reply).value().code;
  }

  const std::string hello_ = std::to_string(geteuid()) + ":hello";
  test::ScratchDir scratch_;
  std::string padding_;
  std::counting_semaphore<> kept_{0};
  EventLoop loop_;
  std::unique_ptr<RequestSocket> socket_;
};

TEST_F(RequestSocketTest, RefusesBadRequestsAndCarriesLargeReplies) {
  EXPECT_EQ(Ask().code, Code::kUnavailable);
  padding_.assign(3 << 20, 'x');
  Start();
  EXPECT_EQ(CodeOf(""), Code::kInvalid);
  EXPECT_EQ(CodeOf("\x01\x05\x7f"), Code::kInvalid);
  EXPECT_EQ(CodeOf("\x02"), Code::kUnsupported);
  EXPECT_EQ(CodeOf(std::string(kMaxRequestBytes + 1, '\x01')), Code::kLimit);
  EXPECT_TRUE(Ask().body == hello_ + padding_);
}

TEST_F(RequestSocketTest, ASlowPeerHoldsUpNothingLocal) {
  Start();
  std::vector<Descriptor> waiting(10);
  for (Descriptor& socket : waiting) socket = Send(Encode(Request{Kind::kLookUp, "beta"}));
  for (int i = 0; i < 4; ++i) kept_.acquire();
  EXPECT_EQ(Ask().body, hello_);
  EXPECT_FALSE(kept_.try_acquire()) << "one user has four in progress at most";
  const Descriptor other = Send(Encode(Request{Kind::kLookUp, "gamma"}));
  EXPECT_TRUE(kept_.try_acquire_for(1min)) << "but as many again for another cluster";
}

TEST_F(RequestSocketTest, ANameServiceThatHangsHoldsUpOnlyThatUser) {
  SKIP_UNLESS_ROOT();
  const auto asked = std::make_shared<std::latch>(1);
  const auto repaired = std::make_shared<std::latch>(1);
  Start([=](uid_t user) -> absl::StatusOr<std::string> {
    if (user == 8) return absl::UnavailableError("it is down");
    if (user == 7) {
      asked->count_down();
      repaired->wait();
    }
    return std::to_string(user);
  });
  Descriptor stuck;
  test::AsUser(7, 7, [&] { stuck = Send(Encode(Request{Kind::kLookUp})); });
  asked->wait();
  EXPECT_EQ(Ask().body, hello_);
  test::AsUser(8, 8, [&] { EXPECT_EQ(Ask().body, "it is down"); });
  socket_.reset();
  repaired->count_down();
}

}  // namespace
}  // namespace mapperd::requests
