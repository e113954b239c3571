// What one TreeNode refuses, message by message.

#include "core/tree/tree_node.h"

#include <set>

#include "gmock/gmock.h"

namespace mapperd::test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

Digest DigestOf(std::uint8_t epoch) { return {epoch}; }
Bytes Text(std::string text) { return std::make_shared<const std::string>(std::move(text)); }

std::shared_ptr<const CommitNotice> NoticeOf(std::uint8_t epoch) {
  return std::make_shared<const CommitNotice>(
      CommitNotice{.record = {.epoch = Epoch{epoch}}, .digest = DigestOf(epoch)});
}

ProposeMessage ProposalOf(std::uint8_t epoch) {
  return {std::make_shared<const Proposal>(Proposal{Epoch{epoch}, DigestOf(epoch)}),
          ShortDigestOf(DigestOf(epoch - 1)), Text("patch")};
}

class TreeNodeTest : public testing::Test, public TreeIo {
 protected:
  ConnectionId Dial(const std::string&) override { return dialed_ = ConnectionId{++links_}; }
  void Send(ConnectionId connection, const Message& message) override {
    sent_[connection].push_back(message);
  }
  void Close(ConnectionId connection) override { closed_.insert(connection); }
  absl::Status Stage(const Patch&) override { return staging_; }
  void KeepOnly(std::span<const ShortDigest>) override {}
  absl::StatusOr<Patch> FullPatch(ShortDigest) override {
    return absl::DataLossError("a damaged file");
  }
  std::optional<Objection> Check(ShortDigest) override { return std::nullopt; }
  absl::Status Activate(const std::shared_ptr<const CommitNotice>& notice) override {
    activated_.push_back(Raw(notice->record.epoch));
    return absl::OkStatus();
  }

  // The node restarts with the map of epoch 5, and finds a parent.
  void Start(Role role = Role::kAgent, Epoch floor = {}) {
    tree_node_.emplace(*this, TreeNode::Self{MemberId{1}, role, 7, {"candidate:7"}}, NoticeOf(5),
                       floor);
    Pass(0s);
    Receive(parent_ = dialed_, JoinReply{.parent = MemberId{2}, .has_coordinator = true});
  }
  void Pass(Instant::duration time) { tree_node_->Tick(now_ += time); }
  void Receive(ConnectionId connection, Message message) {
    tree_node_->OnMessage(connection, std::move(message), now_);
    Pass(0s);
  }
  ConnectionId Call(Message message, Role role = Role::kAgent) {
    const ConnectionId connection{++links_};
    tree_node_->OnAccepted(connection, role, std::to_string(links_), now_);
    Receive(connection, std::move(message));
    return connection;
  }
  ConnectionId Child(std::uint32_t weight = 1) {
    return Call(Join{.id = MemberId{100 + links_}, .weight = weight});
  }
  template <typename Kind>
  std::vector<Kind> Sent(ConnectionId connection) {
    std::vector<Kind> found;
    for (const Message& message : sent_[connection]) {
      if (const Kind* kind = std::get_if<Kind>(&message)) found.push_back(*kind);
    }
    return found;
  }
  std::string RefusalOn(ConnectionId connection) {
    return closed_.contains(connection) ? Sent<Refusal>(connection).at(0).reason : "";
  }

  std::optional<TreeNode> tree_node_;
  Instant now_{1h};
  std::uint64_t links_ = 0;
  ConnectionId dialed_{};
  ConnectionId parent_{};
  std::map<ConnectionId, std::vector<Message>> sent_;
  std::set<ConnectionId> closed_;
  absl::Status staging_;
  std::vector<std::uint64_t> activated_;
};

TEST_F(TreeNodeTest, TurnsAwayThoseItCannotServe) {
  Start();
  EXPECT_EQ(RefusalOn(Call(Join{.protocols = {3, 2}})),
            "it speaks protocols 1 to 1, and this node 2 to 3");
  EXPECT_EQ(RefusalOn(Call(Join{.protocols = {2, 1}})), "");
  EXPECT_EQ(RefusalOn(Call(Join{}, Role::kCandidate)), "it is not the coordinator");
  EXPECT_THAT(RefusalOn(Call(Join{.id = MemberId{1}})), HasSubstr("not the coordinator"));
}

TEST_F(TreeNodeTest, LeavesAParentOfAnotherProtocol) {
  Start();
  Receive(parent_, JoinReply{.protocols = {3, 2}});
  EXPECT_EQ(tree_node_->parent_connection().last_error(),
            "candidate:7: it speaks protocols 2 to 3, and this node 1 to 1");
}

TEST_F(TreeNodeTest, TakesNoOrderFromBelowOrFromAStranger) {
  Start();
  const ConnectionId child = Child();
  Receive(parent_, ProposalOf(6));
  Receive(child, mapperd::Activate{NoticeOf(6)});
  EXPECT_TRUE(closed_.contains(child));
  EXPECT_TRUE(closed_.contains(Call(mapperd::Activate{NoticeOf(6)}, Role::kCandidate)));
  Call(ParentFailed{MemberId{3}});
  EXPECT_EQ(tree_node_->parent_connection().parent(), parent_);
  EXPECT_TRUE(activated_.empty());
}

TEST_F(TreeNodeTest, HangsUpOnACallerThatSaysNothing) {
  Start();
  tree_node_->OnAccepted(ConnectionId{99}, Role::kAgent, "host", now_);
  Pass(tree_node_->NextTick() - now_);
  EXPECT_TRUE(closed_.contains(ConnectionId{99}));
}

TEST_F(TreeNodeTest, ActivatesNothingBelowTheFloorThoughItsOwnMapIsOlder) {
  Start(Role::kAgent, Epoch{7});
  for (const std::uint8_t epoch : {5, 6, 7}) Receive(parent_, mapperd::Activate{NoticeOf(epoch)});
  Receive(parent_, Patches{{{.digest = DigestOf(7), .patch = Text("whole")}}});
  EXPECT_THAT(activated_, testing::ElementsAre(7));
}

TEST_F(TreeNodeTest, TakesNoSecondMapForItsEpoch) {
  Start();
  Receive(parent_, mapperd::Activate{std::make_shared<const CommitNotice>(CommitNotice{
                       .record = {.epoch = Epoch{5}, .at = Time(1s)}, .digest = DigestOf(55)})});
  EXPECT_TRUE(Sent<FetchRequest>(parent_).empty());
  Receive(parent_, mapperd::Activate{NoticeOf(5)});
  EXPECT_THAT(activated_, testing::ElementsAre(5));
}

TEST_F(TreeNodeTest, ADeposedCoordinatorSaysNothing) {
  Start(Role::kCandidate);
  tree_node_->Lead(now_);
  const ConnectionId candidate = Call(Join{}, Role::kCandidate);
  const ConnectionId agent = Child();
  tree_node_->Follow(now_);
  tree_node_->Propose(ProposalOf(6), now_);
  tree_node_->Announce(NoticeOf(6), now_);
  EXPECT_TRUE(closed_.contains(candidate));
  EXPECT_TRUE(Sent<ProposeMessage>(agent).empty());
  EXPECT_TRUE(activated_.empty());
}

TEST_F(TreeNodeTest, AsksForTheWholeAfterABadPatchAndLeavesIfThatIsBadToo) {
  for (const ShortDigest base :
       {ShortDigest{}, ShortDigest{5}}) {  // A second patch is refused too.
    Start();
    const ConnectionId child = Child();
    staging_ = absl::DataLossError("another digest");
    Receive(parent_, ProposalOf(6));
    EXPECT_TRUE(Sent<FetchRequest>(parent_).at(0).held.empty());
    Receive(parent_, Patches{{{base, DigestOf(6), Text("bad")}}});
    EXPECT_TRUE(closed_.contains(parent_));
    EXPECT_TRUE(Sent<ProposeMessage>(child).empty());
  }
}

TEST_F(TreeNodeTest, WithAFullDiskItObjectsAndShedsItsChildrenButFetchesNothing) {
  Start();
  const ConnectionId child = Child();
  staging_ = absl::ResourceExhaustedError("no space left");
  Receive(parent_, ProposalOf(6));
  EXPECT_EQ(Sent<SubtreeReport>(parent_).back().members.at(0).objection->reason, "no space left");
  EXPECT_TRUE(Sent<FetchRequest>(parent_).empty());
  EXPECT_TRUE(closed_.contains(child));
  EXPECT_EQ(RefusalOn(Child()), "it cannot keep a map");
}

TEST_F(TreeNodeTest, FetchesAFileSetAgainThatItCouldNotServe) {
  Start();
  Receive(Child(), FetchRequest{ShortDigest{5}});
  EXPECT_TRUE(Sent<mapperd::Activate>(Child()).empty());
  Receive(parent_, mapperd::Activate{NoticeOf(5)});
  EXPECT_EQ(Sent<FetchRequest>(parent_).at(0).file_set, ShortDigest{5});
}

TEST_F(TreeNodeTest, DropsAChildThatAsksWithoutEnd) {
  Start();
  const ConnectionId child = Child();
  for (int i = 0; i < 100; ++i) Receive(child, FetchRequest{ShortDigest{9}});
  EXPECT_EQ(Sent<Patches>(child).size(), 32U);
  EXPECT_TRUE(closed_.contains(child));
}

TEST_F(TreeNodeTest, AChildCannotCauseEndlessDialsOrReports) {
  Start();
  Receive(
      Child(),
      SubtreeReport{.members = {{.id = MemberId{8}, .node_report = Text(std::string(2 << 20, 'x'))},
                                {.id = MemberId{9}, .node_report = Text("small")}},
                    .children = std::vector<std::string>(1000, "host:7")});
  Pass(100ms);
  EXPECT_NE(Sent<SubtreeReport>(parent_).back().members.at(2).node_report, nullptr);
  EXPECT_GT(tree_node_->NextTick(), now_ + 1s);
  const std::uint64_t links = links_;
  Pass(tree::kChildTimeout);
  EXPECT_EQ(links_ - links, tree::kFanOut);
}

TEST_F(TreeNodeTest, SpreadsLongNodeReportsOverSubtreeReportsAndSendsEachOnce) {
  Start();
  const Bytes node_report = Text(std::string(600 << 10, 'x'));
  Receive(Child(), SubtreeReport{.answers = 2,
                                 .members = {{.id = MemberId{8}, .node_report = node_report},
                                             {.id = MemberId{9}, .node_report = node_report}}});
  for (int i = 0; i < 3; ++i) Pass(100ms);
  Receive(parent_, mapperd::Activate{NoticeOf(5)});
  Pass(500ms);
  std::vector<int> intros;
  for (const SubtreeReport& roll : Sent<SubtreeReport>(parent_)) {
    intros.push_back(std::ranges::count(roll.members, node_report, &Member::node_report));
  }
  EXPECT_THAT(intros, testing::ElementsAre(0, 1, 1, 0));
}

TEST_F(TreeNodeTest, WhenFullItRedirectsALeafAndMakesRoomForASubtree) {
  Start();
  const ConnectionId lightest = Child(2);
  for (std::size_t i = 1; i < tree::kFanOut; ++i) Child(10);
  EXPECT_EQ(Sent<Redirect>(Child()).at(0).address, std::to_string(Raw(lightest)) + ":0");
  EXPECT_EQ(Sent<JoinReply>(Child(10)).size(), 1U);
  EXPECT_EQ(RefusalOn(lightest), "it needs the place for another node");
}

TEST_F(TreeNodeTest, PausesBeforeItReturnsToAParentThatKeepsDroppingIt) {
  Start();
  for (Instant end = now_ + 10s; now_ < end; Pass(1ms)) {
    Receive(dialed_, JoinReply{});
    Receive(dialed_, Refusal{});
  }
  EXPECT_LT(links_, 12U);
}

}  // namespace
}  // namespace mapperd::test
