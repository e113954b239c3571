// LocalNameRegistry and its files, with the test in the place of the coordinator.
#include "mapperd/requests/local_name_registry.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "gtest/gtest.h"
#include "tests/unit/requests/channel.h"
#include "tools/sim/files.h"

namespace mapperd::requests {
namespace {

class LocalNameRegistryTest : public testing::Test {
 protected:
  struct Asked {
    UserRequest request;
    std::function<void(const Reply&)> done;

    PublishedNames names() const {
      return UnpackPublishedNames(Unpacker(request.request.body).Text()).value();
    }
  };
  struct Response {
    Code code;
    Descriptor writer;  // Stands for the publisher.
  };
  using Responses = std::shared_ptr<test::Channel<Response>>;

  void Start() {
    registry_.reset();
    reported_.reset();
    registry_.emplace(LocalNameRegistry::Parts{
        loop_, scratch_.path(), "node1",
        [this](const UserRequest& request, const auto& done) { asked_.Add({request, done}); },
        [this](const std::string& bytes) { reported_ = UnpackPublishedNames(bytes); }});
  }
  Responses Send(std::string user, Kind kind, std::string_view name) {
    auto responses = std::make_shared<test::Channel<Response>>();
    registry_->Change(
        {std::move(user), "", {kind, "", Packer().Text(name).Text("1").Number(0).Take()}},
        [responses](const Reply& reply, Descriptor writer) {
          responses->Add({reply.code, std::move(writer)});
        });
    return responses;
  }
  Asked Next(Kind kind) {
    Asked asked = asked_.Take();
    while (asked.request.request.kind != kind) asked = asked_.Take();
    return asked;
  }
  Code Publish(std::string_view name, Descriptor& writer, Code answer = Code::kOk) {
    const Responses responses = Send("ann", Kind::kPublish, name);
    Next(Kind::kClaim).done({answer});
    Response response = responses->Take();
    writer = std::move(response.writer);
    return response.code;
  }
  void Plant(const std::string& file) {
    std::filesystem::create_directory(scratch_ / "names");
    ASSERT_TRUE(ReplaceFile(scratch_ / "names/holdings", file).ok());
  }

  test::ScratchDir scratch_;
  EventLoop loop_;
  test::Channel<Asked> asked_;
  std::optional<PublishedNames> reported_;
  std::optional<LocalNameRegistry> registry_;
};

TEST_F(LocalNameRegistryTest, AClaimThatComesToNothingIsUndone) {
  Start();
  Descriptor writer;
  EXPECT_EQ(Publish("sea", writer, Code::kUnavailable), Code::kUnavailable);
  EXPECT_GT(reported_.value().version, 1) << "a grant would be version 1";

  std::filesystem::remove(scratch_ / "names/holdings");
  std::filesystem::create_directory(scratch_ / "names/holdings");  // So that it cannot be saved.
  EXPECT_EQ(Publish("sea", writer), Code::kUnavailable);
  EXPECT_TRUE(reported_.value().entries.empty());
  EXPECT_TRUE(std::filesystem::is_empty(scratch_ / "tethers"));
}

TEST_F(LocalNameRegistryTest, NothingWaitsBehindAnUnansweredRequest) {
  Start();
  Descriptor sea, sky;
  ASSERT_EQ(Publish("sea", sea), Code::kOk);
  ASSERT_EQ(Publish("sky", sky), Code::kOk);
  const Responses bob = Send("bob", Kind::kPublish, "ice");
  const Asked unanswered = Next(Kind::kClaim);

  EXPECT_EQ(Send("ann", Kind::kPublish, "sea")->Take().code, Code::kTaken);
  const Responses withdrawal = Send("ann", Kind::kWithdraw, "sea");
  const Asked release = Next(Kind::kRelease);
  EXPECT_EQ(release.names().entries.size(), 1);
  sky = Descriptor();
  EXPECT_TRUE(Next(Kind::kRelease).names().entries.empty()) << "its publisher has exited";

  const Responses eve = Send("eve", Kind::kPublish, "ice");
  EXPECT_EQ(Send("eve", Kind::kWithdraw, "none")->Take().code, Code::kUnknownName);
  unanswered.done({Code::kUnavailable});
  EXPECT_EQ(bob->Take().code, Code::kUnavailable);
  EXPECT_EQ(eve->Take().code, Code::kUnavailable) << "it does not wait for a second timeout";
  release.done({Code::kUnavailable});
  EXPECT_EQ(withdrawal->Take().code, Code::kOk);
}

TEST_F(LocalNameRegistryTest, AGrantThatAWithdrawalUndidIsClaimedAgain) {
  Start();
  Descriptor sea;
  ASSERT_EQ(Publish("sea", sea), Code::kOk);
  const Responses bob = Send("bob", Kind::kPublish, "ice");
  const Responses eve = Send("eve", Kind::kPublish, "ice");
  const Asked first = Next(Kind::kClaim);
  Send("ann", Kind::kWithdraw, "sea");
  EXPECT_GT(Next(Kind::kRelease).names().version, first.names().version + 1);

  first.done({});
  const Asked second = Next(Kind::kClaim);
  EXPECT_EQ(second.request.user, "bob");
  second.done({Code::kTaken});  // Another node was quicker.
  EXPECT_EQ(bob->Take().code, Code::kTaken);
  Next(Kind::kClaim).done({});
  const Response granted = eve->Take();
  EXPECT_EQ(granted.code, Code::kOk);
  registry_.reset();
  EXPECT_EQ(reported_.value().entries, (std::vector<NameEntry>{{"eve", "ice", "1"}}));
}

TEST_F(LocalNameRegistryTest, ReadsVersion1AndSurvivesADamagedFile) {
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
  EXPECT_EQ(reported_.value().registry, RegistryId{7});
  EXPECT_GT(reported_.value().version, 9);
  EXPECT_EQ(reported_.value().entries, (std::vector<NameEntry>{{"ann", "s", "p1", true, 42}}));

  Plant(file.substr(0, 30));
  Start();
  EXPECT_FALSE(std::filesystem::exists(pipe));
  Descriptor writer;
  EXPECT_EQ(Publish("s", writer), Code::kOk);
  registry_.reset();
}

}  // namespace
}  // namespace mapperd::requests
