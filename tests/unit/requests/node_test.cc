// A node's side: the socket with the library's end of it, and the keeper's files.
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <future>
#include <latch>
#include <semaphore>

#include "libmapclient/src/request.h"
#include "mapperd/requests/keeper.h"
#include "tests/support/as_user.h"
#include "tools/sim/files.h"

namespace mapperd::requests {
namespace {

using namespace std::chrono_literals;

class ReceptionTest : public testing::Test {
 protected:
  // Keeps requests for another cluster in hand, and answers others with the user and the body.
  void Start(Logins::Source logins = [](uid_t user) { return std::to_string(user); }) {
    chmod(scratch_.path().c_str(), 0755);
    const auto handle = [this](const Petition& petition, const Reception::Respond& respond) {
      if (!petition.request.cluster.empty()) return kept_.release();
      respond({.body = petition.user + ":" + petition.request.body + padding_}, Descriptor());
    };
    reception_ = Reception::Start(scratch_ / kSocket, handle, std::move(logins)).value();
  }
  Reply Ask() { return mapclient::Ask(scratch_.path(), {Kind::kLookUp, "", "hello"}); }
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
  std::unique_ptr<Reception> reception_;
};

TEST_F(ReceptionTest, RefusesBadRequestsAndCarriesLargeReplies) {
  EXPECT_EQ(Ask().code, Code::kUnavailable);
  padding_.assign(3 << 20, 'x');
  Start();
  EXPECT_EQ(CodeOf(""), Code::kInvalid);
  EXPECT_EQ(CodeOf("\x01\x05\x7f"), Code::kInvalid);
  EXPECT_EQ(CodeOf("\x02"), Code::kUnsupported);
  EXPECT_EQ(CodeOf(std::string(kMaxRequestBytes + 1, '\x01')), Code::kLimit);
  EXPECT_TRUE(Ask().body == hello_ + padding_);
}

TEST_F(ReceptionTest, ASlowPeerHoldsUpNothingLocal) {
  Start();
  std::vector<Descriptor> waiting(10);
  for (Descriptor& socket : waiting) socket = Send(Encode(Request{Kind::kLookUp, "beta"}));
  for (int i = 0; i < 4; ++i) kept_.acquire();
  EXPECT_EQ(Ask().body, hello_);
  EXPECT_FALSE(kept_.try_acquire()) << "one user has four in hand at most";
  const Descriptor other = Send(Encode(Request{Kind::kLookUp, "gamma"}));
  EXPECT_TRUE(kept_.try_acquire_for(1min)) << "but as many again for another cluster";
}

TEST_F(ReceptionTest, ANameServiceThatHangsHoldsUpOnlyThatUser) {
  SKIP_UNLESS_ROOT();
  const auto asked = std::make_shared<std::latch>(1);
  const auto mended = std::make_shared<std::latch>(1);
  Start([=](uid_t user) -> absl::StatusOr<std::string> {
    if (user == 8) return absl::UnavailableError("it is down");
    if (user == 7) {
      asked->count_down();
      mended->wait();
    }
    return std::to_string(user);
  });
  Descriptor stuck;
  test::AsUser(7, 7, [&] { stuck = Send(Encode(Request{Kind::kLookUp})); });
  asked->wait();
  EXPECT_EQ(Ask().body, hello_);
  test::AsUser(8, 8, [&] { EXPECT_EQ(Ask().body, "it is down"); });
  reception_.reset();
  mended->count_down();
}

class KeeperTest : public testing::Test {
 protected:
  void Start() {
    keeper_.reset();
    reported_.reset();
    keeper_.emplace(Keeper::Parts{
        scratch_.path(), "node1", [this](const Petition&, const auto& done) { done(verdict_); },
        [this](const std::string& bytes) { reported_ = UnpackHoldings(bytes); }});
  }
  // The writer stands for the publisher.
  Code Publish(std::string_view name, Descriptor& writer) {
    std::promise<Code> code;
    std::future<Code> result = code.get_future();
    keeper_->Change(
        {"ann", "", {Kind::kPublish, "", Packer().Text(name).Text("1").Number(0).Take()}},
        [&](const Reply& reply, Descriptor kept) {
          writer = std::move(kept);
          code.set_value(reply.code);
        });
    return result.get();
  }
  void Plant(const std::string& file) {
    std::filesystem::create_directory(scratch_ / "names");
    ASSERT_TRUE(ReplaceFile(scratch_ / "names/holdings", file).ok());
  }

  test::ScratchDir scratch_;
  Reply verdict_;
  std::optional<Holdings> reported_;
  std::optional<Keeper> keeper_;
};

TEST_F(KeeperTest, AClaimThatComesToNothingIsUndone) {
  Start();
  Descriptor writer;
  verdict_ = {Code::kUnavailable};
  EXPECT_EQ(Publish("sea", writer), Code::kUnavailable);
  EXPECT_GT(reported_.value().version, 1) << "a grant would be version 1";

  verdict_ = {};
  std::filesystem::remove(scratch_ / "names/holdings");
  std::filesystem::create_directory(scratch_ / "names/holdings");  // So that it cannot be saved.
  EXPECT_EQ(Publish("sea", writer), Code::kUnavailable);
  EXPECT_TRUE(reported_.value().entries.empty());
  EXPECT_TRUE(std::filesystem::is_empty(scratch_ / "tethers"));
}

TEST_F(KeeperTest, ReadsVersion1AndSurvivesADamagedFile) {
  const std::string file =
      "\x12mapperd port names\x01\x15\x07\x09\x05node1\x01\x0b\x03"
      "ann\x01s\x02p1\x01\x2a\x09tethers/t";
  std::filesystem::create_directory(scratch_ / "tethers");
  const std::filesystem::path pipe = scratch_ / "tethers/t";
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  const Descriptor publisher(open(pipe.c_str(), O_RDWR));
  ASSERT_EQ(write(publisher.get(), "noise", 5), 5);
  Plant(file);
  Start();
  EXPECT_EQ(reported_.value().holder, HolderId{7});
  EXPECT_GT(reported_.value().version, 9);
  EXPECT_EQ(reported_.value().entries, (std::vector<Entry>{{"ann", "s", "p1", true, 42}}));

  Plant(file.substr(0, 30));
  Start();
  EXPECT_FALSE(std::filesystem::exists(pipe));
  Descriptor writer;
  EXPECT_EQ(Publish("s", writer), Code::kOk);
  keeper_.reset();
}

}  // namespace
}  // namespace mapperd::requests
