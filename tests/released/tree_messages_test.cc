// The messages that a released agent and its coordinator sent each other.
#include <gmock/gmock.h>

#include "common/mapfile/map_file_store.h"
#include "mapperd/agent/tree_codec.h"
#include "tests/released/released.h"
#include "tools/sim/files.h"

namespace mapperd::test {
namespace {

class ReleasedTreeMessagesTest : public testing::Test {
 protected:
  // Each direction of a connection has its own state, in the sender and in the receiver.
  ReleasedTreeMessagesTest() {
    const auto credential =
        Credential::Parse("agent.pem", ReleasedBytes("test-only-credentials/agent.pem")).value();
    std::map<std::string, TreeCodec> receivers;
    for (const auto& [direction, bytes] : lines_) {
      received_.push_back(receivers[direction].Decode(bytes, *credential).value());
    }
  }

  template <typename Kind>
  std::vector<Kind> MessagesOfKind() const {
    std::vector<Kind> found;
    for (const Received& received : received_) {
      const auto* message = std::get_if<Kind>(std::get_if<Message>(&received));
      if (message) found.push_back(*message);
    }
    return found;
  }

  const std::vector<std::pair<std::string, std::string>> lines_ =
      ReleasedLines("tree-messages.txt");
  std::vector<Received> received_;
};

TEST_F(ReleasedTreeMessagesTest, AreEncodedTheSameToday) {
  ASSERT_EQ(lines_.size(), 23);
  std::map<std::string, TreeCodec> senders;
  for (std::size_t i = 0; i < lines_.size(); ++i) {
    const auto encode = [&]<typename Kind>(const Kind& message) -> std::string {
      if constexpr (std::is_same_v<Kind, std::monostate>) {
        return "an unknown kind of message";
      } else {
        return senders[lines_[i].first].Encode(message);
      }
    };
    EXPECT_EQ(std::visit(encode, received_[i]), lines_[i].second) << "line " << i + 1;
  }
}

TEST_F(ReleasedTreeMessagesTest, CarrySignedCommitNotices) {
  EXPECT_EQ(MessagesOfKind<Join>().at(0).port, 7474);
  std::vector<std::string> causes;
  for (const auto& [notice] : MessagesOfKind<Activate>()) {
    EXPECT_EQ(Raw(notice->record.epoch), 3 + causes.size());
    EXPECT_EQ(notice->cluster, "test-only");
    EXPECT_EQ(notice->coordinator, "127.0.0.1");
    EXPECT_TRUE(notice->installed);
    causes.push_back(notice->record.cause);
  }
  EXPECT_THAT(causes, testing::ElementsAre("16 links active", "host reported: agent1",
                                           "drain link leaf001 port 3"));
}

TEST_F(ReleasedTreeMessagesTest, CarryPatchesThatBuildEpochs3To5) {
  const ScratchDir run;
  const auto files = MapFileStore::Open(run.path(), "");
  const auto [whole] = MessagesOfKind<Patches>().at(0);
  auto set = files->Stage(nullptr, *whole.at(0).patch, whole.at(0).digest).value();
  std::uint64_t epoch = 3;
  ExpectReleasedMap(set->ReadMap().value(), epoch);
  for (const ProposeMessage& message : MessagesOfKind<ProposeMessage>()) {
    set = files->Stage(set.get(), *message.patch, message.proposal->digest).value();
    ExpectReleasedMap(set->ReadMap().value(), ++epoch);
  }
  EXPECT_EQ(epoch, 5);
}

}  // namespace
}  // namespace mapperd::test
