#include "mapperd/agent/request_forwarder.h"

#include "gtest/gtest.h"

namespace mapperd::test {
namespace {

using namespace std::chrono_literals;
using enum ForwardedRequest::Kind;

class ErrandsTest : public testing::Test {
 protected:
  // Returns how many of them are taken in hand.
  std::size_t Send(int count, ForwardedRequest::Kind kind, const std::string& account) {
    const std::size_t before = in_hand_.size();
    for (int i = 0; i < count; ++i) {
      errands_.OnErrand(ConnectionId{1}, Role::kAgent, {1, kind, "", account}, now_);
    }
    return in_hand_.size() - before;
  }
  void AnswerAll(const std::string& response) {
    for (const RequestForwarder::Done& done : std::exchange(in_hand_, {})) done(response);
  }

  Instant now_;
  std::size_t sent_bytes_ = 0;
  std::vector<RequestForwarder::Done> in_hand_;
  RequestForwarder errands_{
      [this](ConnectionId, const std::string& bytes) { sent_bytes_ += bytes.size(); },
      [this](const ForwardedRequest&, RequestForwarder::Done done) {
        in_hand_.push_back(std::move(done));
        return true;
      }};
};

TEST_F(ErrandsTest, NoUserAndNoPeerTakesTheOthersWayUp) {
  EXPECT_EQ(Send(100, kForPeer, "ann"), 32);
  for (int user = 0; user < 20; ++user) Send(32, kForPeer, std::to_string(user));
  EXPECT_EQ(in_hand_.size(), 512);
  EXPECT_EQ(Send(100, kRequest, "ann"), 32);
  EXPECT_EQ(Send(1, kRequest, "bob"), 1);
  EXPECT_EQ(Send(100, kNodes, ""), 8);
  AnswerAll("");
  EXPECT_EQ(Send(100, kForPeer, "ann"), 32);
}

TEST_F(ErrandsTest, LargeRepliesDoNotFloodAChild) {
  const std::string large(3 << 20, 'x');
  Send(10, kRequest, "ann");
  AnswerAll(large);
  EXPECT_EQ(sent_bytes_ / large.size(), 3);
  now_ += 1s;
  Send(1, kRequest, "ann");
  AnswerAll(large);
  EXPECT_EQ(sent_bytes_ / large.size(), 4);
}

}  // namespace
}  // namespace mapperd::test
