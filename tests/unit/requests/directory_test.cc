// The coordinator's side: messages, the directory and the dispatcher.
#include <random>

#include "fmt/core.h"
#include "gtest/gtest.h"
#include "mapperd/requests/dispatcher.h"

namespace mapperd::requests {
namespace {

using namespace std::chrono_literals;

Petition ClaimOf(const Holdings& node, const Entry& entry) {
  return {entry.user, "", {Kind::kClaim, "", Packer().Text(Pack(node)).Text(Pack(entry)).Take()}};
}

Petition LookUpOf(std::string user, std::string_view name, std::string_view owner = "") {
  return {std::move(user), "", {Kind::kLookUp, "", Packer().Text(name).Text(owner).Take()}};
}

class DirectoryTest : public testing::Test {
 protected:
  Reply Ask(const Petition& petition) {
    return directory_.Answer(petition, now_, wall_time_ += 1ms);
  }
  Code Publish(Holdings& node, Entry entry) {
    const Reply reply = Ask(ClaimOf(node, entry));
    if (reply.code != Code::kOk) return reply.code;
    entry.granted_at_ms = Unpacker(reply.body).Number();
    node.entries.push_back(entry);
    node.version += 2;
    return reply.code;
  }
  std::string Find(const Petition& petition) {
    const Reply reply = Ask(petition);
    return reply.code == Code::kOk ? reply.body : reply.code == Code::kBusy ? "busy" : "none";
  }
  std::string Find() { return Find(LookUpOf("ann", "sea")); }
  std::string List(std::string user) {
    const Reply reply = ListNames(*directory_.Snapshot(now_), {std::move(user)});
    std::string list;
    for (Unpacker from(reply.body); from.has_more();) {
      const Entry entry = UnpackEntry(from.Text()).value();
      list += fmt::format("{}:{}@{} ", entry.user, entry.name, from.Text());
    }
    return list;
  }
  void SubtreeReport(const std::vector<Holdings>& nodes) {
    std::vector<Bytes> live;
    live.reserve(nodes.size());
    for (const Holdings& node : nodes) live.push_back(std::make_shared<std::string>(Pack(node)));
    directory_.TakeRoll(live, now_);
  }

  Directory directory_;
  Instant now_ = Instant() + 1h;
  Time wall_time_;
  Holdings a_{HolderId{1}, 0, "a"};
  Holdings b_{HolderId{2}, 0, "b"};
};

TEST_F(DirectoryTest, AGrantHoldsUntilALaterVersionLacksIt) {
  const Holdings before = a_;
  ASSERT_EQ(Publish(a_, {"ann", "sea", "1"}), Code::kOk);
  SubtreeReport({before});
  EXPECT_EQ(Find(), "1") << "a roll that was under way";
  EXPECT_EQ(Publish(b_, {"ann", "sea", "2"}), Code::kTaken);
  EXPECT_EQ(Publish(b_, {"bob", "sea", "3"}), Code::kOk);

  const Holdings with = a_;
  a_.entries.clear();
  ++a_.version;
  EXPECT_EQ(Ask({"/", "", {Kind::kRelease, "", Packer().Text(Pack(a_)).Take()}}).code, Code::kOk);
  SubtreeReport({with, b_});
  EXPECT_EQ(Find(), "none");
  EXPECT_EQ(Publish(b_, {"ann", "sea", "2"}), Code::kOk);
}

TEST_F(DirectoryTest, HiddenLooksLikeAbsent) {
  const std::string absent = Encode(Ask(LookUpOf("bob", "sea", "ann")));
  Publish(a_, {"ann", "sea", "1"});
  Publish(a_, {"ann", "sky", "2", true});
  Publish(b_, {"#7", "sea", "3"});
  EXPECT_EQ(Encode(Ask(LookUpOf("bob", "sea", "ann"))), absent);
  EXPECT_EQ(Encode(Ask(LookUpOf("root", "sea", "ann"))), absent);
  EXPECT_EQ(Find(LookUpOf("bob", "sky", "ann")), "2");
  EXPECT_EQ(Find(LookUpOf("bob", "sky")), "none") << "nobody can plant a name on another";
  EXPECT_EQ(List("ann"), "ann:sea@a ann:sky@a ");
  EXPECT_EQ(List("bob"), "ann:sky@a ");

  const auto from_peer = [](Petition petition) {
    petition.origin = "beta";
    return petition;
  };
  EXPECT_EQ(Find(from_peer(LookUpOf("ann", "sea"))), "1");
  EXPECT_EQ(Find(LookUpOf("#7", "sea")), "3");
  EXPECT_EQ(Find(from_peer(LookUpOf("#7", "sea"))), "none");
  Publish(a_, {"ann", "mapperd-grow-1", "secret"});
  EXPECT_EQ(Find(LookUpOf("ann", "mapperd-grow-1")), "secret");
  EXPECT_EQ(Find(from_peer(LookUpOf("ann", "mapperd-grow-1"))), "none");
}

TEST_F(DirectoryTest, NamelessUsersShareOneQuotaOnANode) {
  Holdings holdings;
  for (std::size_t uid = 0; uid < kForUserOnNode.entries; ++uid) {
    const Entry entry{"#" + std::to_string(uid), "sea", "1"};
    ASSERT_EQ(CheckRoom(holdings, entry).code, Code::kOk);
    holdings.entries.push_back(entry);
  }
  EXPECT_EQ(CheckRoom(holdings, {"#999", "sea", "1"}).code, Code::kLimit);
  EXPECT_EQ(CheckRoom(holdings, {"ann", "sea", "1"}).code, Code::kOk);
}

TEST_F(DirectoryTest, ALostNodeHasAGraceAndThenYieldsToALaterGrant) {
  Publish(a_, {"ann", "sea", "1"});
  SubtreeReport({a_});
  now_ += 1h;
  SubtreeReport({});
  now_ += kGrace - 1ms;
  EXPECT_EQ(Publish(b_, {"ann", "sea", "2"}), Code::kTaken);
  now_ += 1ms;
  EXPECT_EQ(Find(), "none");
  EXPECT_EQ(Publish(b_, {"ann", "sea", "2"}), Code::kOk);
  SubtreeReport({a_, b_});
  EXPECT_EQ(Find(), "2");
  EXPECT_EQ(List("ann"), "ann:sea@b ");
  SubtreeReport({a_});
  now_ += kGrace;
  EXPECT_EQ(Find(), "1");
}

TEST_F(DirectoryTest, AGrantGoesIfItsNodeIsNeverHeardOf) {
  Publish(a_, {"ann", "sea", "1"});
  now_ += kGrace;
  EXPECT_EQ(Find(), "none");
}

TEST_F(DirectoryTest, ANewCoordinatorDeniesNothingUntilItHasGathered) {
  Publish(a_, {"ann", "sea", "1"});
  directory_ = Directory(now_ + kGathering);
  EXPECT_EQ(Find(), "busy");
  EXPECT_EQ(directory_.Snapshot(now_), nullptr);
  EXPECT_EQ(Publish(b_, {"ann", "sea", "2"}), Code::kBusy);
  SubtreeReport({a_, b_});
  EXPECT_EQ(Find(), "1");
  EXPECT_EQ(Find(LookUpOf("bob", "sea", "ann")), "busy");
  now_ += kGathering;
  EXPECT_EQ(Find(LookUpOf("ann", "sky")), "none");
}

TEST_F(DirectoryTest, EachLimitHolds) {
  std::uint64_t serial = 0;
  // Returns how many fit. An empty `user` is a new one each time, and likewise a null `node`.
  const auto fill = [&](Holdings* node, const std::string& user, std::size_t port_bytes) {
    directory_ = Directory();
    for (std::size_t count = 0;; ++count) {
      Holdings fresh{HolderId{100 + ++serial}};
      const std::string name = fmt::format("{:06}", serial);
      const Code code = Publish(node ? *node : fresh,
                                {user.empty() ? name : user, name, std::string(port_bytes, 'p')});
      if (code == Code::kOk) continue;
      EXPECT_EQ(code, Code::kLimit);
      return count;
    }
  };
  Holdings c{HolderId{3}};
  Holdings d{HolderId{4}};
  EXPECT_EQ(fill(&a_, "annika", 1), 32);
  EXPECT_EQ(fill(&b_, "annika", 1012), 8);
  EXPECT_EQ(fill(&c, "", 1012), 48);
  EXPECT_EQ(fill(&d, "", 180), 256);
  EXPECT_LT(Pack(d).size(), 56 << 10) << "it must fit in an intro";
  EXPECT_EQ(fill(nullptr, "annika", 1012), 512);
  EXPECT_EQ(fill(nullptr, "", 1012), 8192);
}

TEST_F(DirectoryTest, DamagedMessagesAreRefusedOrHarmless) {
  Publish(a_, {"ann", "sea", "1", true});
  EXPECT_EQ(UnpackHoldings(Pack(a_)), a_);
  const std::string whole = Encode(ClaimOf(a_, {"ann", "sky", "2"}));
  EXPECT_TRUE(DecodePetition(whole + "a field of a later release"));
  for (std::size_t size = 0; size < whole.size(); ++size) {
    EXPECT_FALSE(DecodePetition(whole.substr(0, size))) << size;
  }
  EXPECT_FALSE(DecodeRequest("\x02\x05\x01x\x01y")) << "a later version";
  EXPECT_FALSE(DecodeReply("\x01\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"));
  for (const char* name : {"", "a b", "a/b", "a\n", "\xc3\xa9"}) {
    EXPECT_EQ(Publish(b_, {"ann", name, "1"}), Code::kInvalid) << name;
  }
  EXPECT_EQ(Publish(b_, {"ann", "zero", std::string("a\0b", 3)}), Code::kInvalid);

  constexpr unsigned kSeed = 6;
  SCOPED_TRACE(kSeed);
  std::mt19937 random(kSeed);
  b_ = {HolderId{1ULL << 40}, 1, "b", {{"zoe", "safe", "9"}}};
  for (int round = 0; round < 5000; ++round) {
    std::string bytes = whole;
    bytes[random() % bytes.size()] = static_cast<char>(random());
    const std::optional<Petition> petition = DecodePetition(bytes);
    if (!petition) continue;
    directory_ = Directory();
    SubtreeReport({a_, b_});
    Ask(*petition);
    ASSERT_EQ(Find(LookUpOf("zoe", "safe")), "9");
  }
}

class ScriptedEmbassy final : public Embassy {
 public:
  absl::Status Open(Visitor /*visitor*/) override { return absl::OkStatus(); }
  void Ask(const std::string& cluster, std::string /*request*/, Done done) override {
    asked += cluster + " ";
    done(answer);
  }

  std::string asked;
  absl::StatusOr<std::string> answer;
};

TEST(DispatcherTest, PeersOnlyReadAndAreNotPassedOn) {
  const Petition look_up = LookUpOf("ann", "sea");
  const Petition claim = ClaimOf({}, {"ann", "sea", "1"});
  const struct {
    const char* why;
    Petition petition;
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
  ScriptedEmbassy embassy;
  Dispatcher dispatcher("alpha", embassy, nullptr);
  for (const auto& row : kStory) {
    Petition petition = row.petition;
    petition.origin = row.origin;
    petition.request.cluster = row.cluster;
    embassy.answer = row.peer_says;
    std::optional<Code> code;
    dispatcher.Answer(petition, [&](const Reply& reply) { code = reply.code; });
    EXPECT_EQ(code, row.want) << row.why;
  }
  EXPECT_EQ(embassy.asked, "b1 b2 b3 b4 b5 b6 ");
}

}  // namespace
}  // namespace mapperd::requests
