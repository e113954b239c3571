#include "mapperd/agent/membership.h"

#include "core/fabric/generate.h"
#include "core/fabric/paths.h"
#include "core/tree/round.h"
#include "gmock/gmock.h"

namespace mapperd::test {
namespace {

struct NullTreeIo final : TreeIo {
  ConnectionId Dial(const std::string&) override { return {}; }
  void Send(ConnectionId, const Message&) override {}
  void Close(ConnectionId) override {}
  absl::Status Stage(const Patch&) override { return absl::OkStatus(); }
  void KeepOnly(std::span<const ShortDigest>) override {}
  absl::StatusOr<Patch> FullPatch(ShortDigest) override { return Patch(); }
  std::optional<Objection> Check(ShortDigest) override { return std::nullopt; }
  absl::Status Activate(const std::shared_ptr<const CommitNotice>&) override {
    return absl::OkStatus();
  }
};

constexpr ShortDigest kProposal{77};

Member AgentOf(std::uint64_t id, Guid port, ShortDigest answered) {
  const auto report =
      std::make_shared<const HostReport>(HostReport{.name = "n", .ports = {{port}}});
  return {.id = MemberId{id},
          .answered = answered,
          .node_report = std::make_shared<const std::string>(EncodeNodeReport({.report = report}))};
}

TEST(MembershipTest, InventedMembersCannotOutvoteTheHostsOwnAgents) {
  const Fabric fabric = FatTree2(4);
  const std::vector<const EndPort*> hosts = HostsInLeafOrder(fabric);
  std::vector<Member> members = {{.id = MemberId{1}, .answered = kProposal}};
  for (std::uint64_t i = 0; i < 1000; ++i) {
    members.push_back(
        AgentOf(1000 + i, i % 2 == 0 ? Guid{i + 1} : hosts[i % hosts.size()]->guid, {}));
  }
  for (const EndPort* host : hosts)
    members.push_back(AgentOf(Raw(host->guid), host->guid, kProposal));
  NullTreeIo io;
  Membership membership;
  membership.Update(members, Children(io), {});

  std::map<MemberId, MemberId> holders;
  Round round(kProposal, {}, false);
  round.Receive(membership.Voters(fabric, kProposal, holders), Instant());
  EXPECT_EQ(round.asked().size(), 1 + hosts.size());
  EXPECT_EQ(round.Evaluate({}, [] { return false; }), Round::Result::kAgreed);
}

TEST(MembershipTest, PortNamesDoNotChangeTheMapAndLeaveWithTheirNode) {
  NullTreeIo io;
  Membership membership;
  NodeReport node_report{.report = std::make_shared<const HostReport>(HostReport{.name = "n"})};
  const auto changed_reports = [&] {
    const Member member{
        .id = MemberId{1},
        .node_report = std::make_shared<std::string>(EncodeNodeReport(node_report))};
    return membership.Update({member}, Children(io), {}).size();
  };
  EXPECT_EQ(changed_reports(), 1);
  node_report.port_names = std::make_shared<std::string>("some");
  EXPECT_EQ(changed_reports(), 0);
  node_report.port_names = std::make_shared<std::string>("more");
  node_report.port_observations = {{Guid{1}}};
  EXPECT_EQ(changed_reports(), 1);
  EXPECT_THAT(membership.PortNames(), testing::ElementsAre(testing::Pointee(std::string("more"))));
  membership.Update({}, Children(io), {});
  EXPECT_TRUE(membership.PortNames().empty());
}

TEST(MembershipTest, AChildCannotMakeItsParentKeepMoreThanALimit) {
  NullTreeIo io;
  Children children(io);
  ASSERT_TRUE(
      children.Admit(ConnectionId{1}, Role::kAgent, "127.0.0.1:1", {.id = MemberId{1}}, {}));
  const Bytes node_report = std::make_shared<const std::string>(60'000, 'x');
  SubtreeReport report;
  for (std::uint64_t id = 1; id <= 2 * tree::kMaxMembers; ++id) {
    report.members.push_back({.id = MemberId{id}, .node_report = node_report});
  }
  children.OnSubtreeReport(ConnectionId{1}, std::move(report), {});
  std::vector<Member> kept;
  children.List({}, kept);
  EXPECT_EQ(kept.size(), tree::kMaxMembers);
  EXPECT_EQ(std::ranges::count(kept, node_report, &Member::node_report),
            tree::kMaxKeptNodeReportBytes / node_report->size());
}

}  // namespace
}  // namespace mapperd::test
