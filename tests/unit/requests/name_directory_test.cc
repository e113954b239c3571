// The coordinator's directory of port names, and the messages about them.
#include "mapperd/requests/name_directory.h"

#include <random>

#include "fmt/core.h"
#include "gtest/gtest.h"

namespace mapperd::requests {
namespace {

using namespace std::chrono_literals;

UserRequest ClaimOf(const PublishedNames& node, const NameEntry& entry) {
  return {entry.user, "", {Kind::kClaim, "", Packer().Text(Pack(node)).Text(Pack(entry)).Take()}};
}

UserRequest LookUpOf(std::string user, std::string_view name, std::string_view owner = "") {
  return {std::move(user), "", {Kind::kLookUp, "", Packer().Text(name).Text(owner).Take()}};
}

class NameDirectoryTest : public testing::Test {
 protected:
  Reply Ask(const UserRequest& request) {
    return directory_.Answer(request, now_, wall_time_ += 1ms);
  }
  Code Publish(PublishedNames& node, NameEntry entry) {
    const Reply reply = Ask(ClaimOf(node, entry));
    if (reply.code != Code::kOk) return reply.code;
    entry.granted_at_ms = Unpacker(reply.body).Number();
    node.entries.push_back(entry);
    node.version += 2;
    return reply.code;
  }
  std::string Find(const UserRequest& request) {
    const Reply reply = Ask(request);
    return reply.code == Code::kOk ? reply.body : reply.code == Code::kBusy ? "busy" : "none";
  }
  std::string Find() { return Find(LookUpOf("ann", "sea")); }
  std::string List(std::string user) {
    const Reply reply = ListNames(*directory_.Snapshot(now_), {std::move(user)});
    std::string list;
    for (Unpacker from(reply.body); from.has_more();) {
      const NameEntry entry = UnpackNameEntry(from.Text()).value();
      list += fmt::format("{}:{}@{} ", entry.user, entry.name, from.Text());
    }
    return list;
  }
  void Report(const std::vector<PublishedNames>& nodes) {
    std::vector<Bytes> live;
    live.reserve(nodes.size());
    for (const PublishedNames& node : nodes)
      live.push_back(std::make_shared<std::string>(Pack(node)));
    directory_.OnReports(live, now_);
  }

  NameDirectory directory_;
  Instant now_ = Instant() + 1h;
  Time wall_time_;
  PublishedNames a_{RegistryId{1}, 0, "a"};
  PublishedNames b_{RegistryId{2}, 0, "b"};
};

TEST_F(NameDirectoryTest, AGrantHoldsUntilALaterVersionLacksIt) {
  const PublishedNames before = a_;
  ASSERT_EQ(Publish(a_, {"ann", "sea", "1"}), Code::kOk);
  Report({before});
  EXPECT_EQ(Find(), "1") << "a report that was under way";
  EXPECT_EQ(Publish(b_, {"ann", "sea", "2"}), Code::kTaken);
  EXPECT_EQ(Publish(b_, {"bob", "sea", "3"}), Code::kOk);

  const PublishedNames with = a_;
  a_.entries.clear();
  ++a_.version;
  EXPECT_EQ(Ask({"/", "", {Kind::kRelease, "", Packer().Text(Pack(a_)).Take()}}).code, Code::kOk);
  Report({with, b_});
  EXPECT_EQ(Find(), "none");
  EXPECT_EQ(Publish(b_, {"ann", "sea", "2"}), Code::kOk);
}

TEST_F(NameDirectoryTest, HiddenLooksLikeAbsent) {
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

  const auto from_peer = [](UserRequest request) {
    request.origin = "beta";
    return request;
  };
  EXPECT_EQ(Find(from_peer(LookUpOf("ann", "sea"))), "1");
  EXPECT_EQ(Find(LookUpOf("#7", "sea")), "3");
  EXPECT_EQ(Find(from_peer(LookUpOf("#7", "sea"))), "none");
  Publish(a_, {"ann", "mapperd-grow-1", "secret"});
  EXPECT_EQ(Find(LookUpOf("ann", "mapperd-grow-1")), "secret");
  EXPECT_EQ(Find(from_peer(LookUpOf("ann", "mapperd-grow-1"))), "none");
}

TEST_F(NameDirectoryTest, NamelessUsersShareOneQuotaOnANode) {
  PublishedNames names;
  for (std::size_t uid = 0; uid < kUserOnNodeQuota.entries; ++uid) {
    const NameEntry entry{"#" + std::to_string(uid), "sea", "1"};
    ASSERT_EQ(CheckNodeCanAdd(names, entry).code, Code::kOk);
    names.entries.push_back(entry);
  }
  EXPECT_EQ(CheckNodeCanAdd(names, {"#999", "sea", "1"}).code, Code::kLimit);
  EXPECT_EQ(CheckNodeCanAdd(names, {"ann", "sea", "1"}).code, Code::kOk);
}

TEST_F(NameDirectoryTest, ALostNodeHasAGraceAndThenYieldsToALaterGrant) {
  Publish(a_, {"ann", "sea", "1"});
  Report({a_});
  now_ += 1h;
  Report({});
  now_ += kGracePeriod - 1ms;
  EXPECT_EQ(Publish(b_, {"ann", "sea", "2"}), Code::kTaken);
  now_ += 1ms;
  EXPECT_EQ(Find(), "none");
  EXPECT_EQ(Publish(b_, {"ann", "sea", "2"}), Code::kOk);
  Report({a_, b_});
  EXPECT_EQ(Find(), "2");
  EXPECT_EQ(List("ann"), "ann:sea@b ");
  Report({a_});
  now_ += kGracePeriod;
  EXPECT_EQ(Find(), "1");
}

TEST_F(NameDirectoryTest, AGrantGoesIfItsNodeIsNeverHeardOf) {
  Publish(a_, {"ann", "sea", "1"});
  now_ += kGracePeriod;
  EXPECT_EQ(Find(), "none");
}

TEST_F(NameDirectoryTest, ANewCoordinatorDeniesNothingUntilItHasRebuilt) {
  Publish(a_, {"ann", "sea", "1"});
  directory_ = NameDirectory(now_ + kRebuildTime);
  EXPECT_EQ(Find(), "busy");
  EXPECT_EQ(directory_.Snapshot(now_), nullptr);
  EXPECT_EQ(Publish(b_, {"ann", "sea", "2"}), Code::kBusy);
  Report({a_, b_});
  EXPECT_EQ(Find(), "1");
  EXPECT_EQ(Find(LookUpOf("bob", "sea", "ann")), "busy");
  now_ += kRebuildTime;
  EXPECT_EQ(Find(LookUpOf("ann", "sky")), "none");
}

TEST_F(NameDirectoryTest, EachLimitHolds) {
  std::uint64_t serial = 0;
  // Returns how many fit. An empty `user` is a new one each time, and likewise a null `node`.
  const auto fill = [&](PublishedNames* node, const std::string& user, std::size_t port_bytes) {
    directory_ = NameDirectory();
    for (std::size_t count = 0;; ++count) {
      PublishedNames fresh{RegistryId{100 + ++serial}};
      const std::string name = fmt::format("{:06}", serial);
      const Code code = Publish(node ? *node : fresh,
                                {user.empty() ? name : user, name, std::string(port_bytes, 'p')});
      if (code == Code::kOk) continue;
      EXPECT_EQ(code, Code::kLimit);
      return count;
    }
  };
  PublishedNames c{RegistryId{3}};
  PublishedNames d{RegistryId{4}};
  EXPECT_EQ(fill(&a_, "annika", 1), 32);
  EXPECT_EQ(fill(&b_, "annika", 1012), 8);
  EXPECT_EQ(fill(&c, "", 1012), 48);
  EXPECT_EQ(fill(&d, "", 180), 256);
  EXPECT_LT(Pack(d).size(), 56 << 10) << "it must fit in a NodeReport";
  EXPECT_EQ(fill(nullptr, "annika", 1012), 512);
  EXPECT_EQ(fill(nullptr, "", 1012), 8192);
}

TEST_F(NameDirectoryTest, DamagedMessagesAreRefusedOrHarmless) {
  Publish(a_, {"ann", "sea", "1", true});
  EXPECT_EQ(UnpackPublishedNames(Pack(a_)), a_);
  const std::string whole = Encode(ClaimOf(a_, {"ann", "sky", "2"}));
  EXPECT_TRUE(DecodeUserRequest(whole + "a field of a later release"));
  for (std::size_t size = 0; size < whole.size(); ++size) {
    EXPECT_FALSE(DecodeUserRequest(whole.substr(0, size))) << size;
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
  b_ = {RegistryId{1ULL << 40}, 1, "b", {{"zoe", "safe", "9"}}};
  for (int round = 0; round < 5000; ++round) {
    std::string bytes = whole;
    bytes[random() % bytes.size()] = static_cast<char>(random());
    const std::optional<UserRequest> request = DecodeUserRequest(bytes);
    if (!request) continue;
    directory_ = NameDirectory();
    Report({a_, b_});
    Ask(*request);
    ASSERT_EQ(Find(LookUpOf("zoe", "safe")), "9");
  }
}

}  // namespace
}  // namespace mapperd::requests
