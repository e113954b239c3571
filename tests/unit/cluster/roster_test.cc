#include "mapperd/cluster/roster.h"

#include "gmock/gmock.h"
#include "mapperd/agreement/round.h"
#include "mapperd/fabric/generate.h"
#include "mapperd/fabric/paths.h"

namespace mapperd::test {
namespace {

struct NoWorld final : World {
  LinkId Dial(const std::string&) override { return {}; }
  void Send(LinkId, const Message&) override {}
  void Close(LinkId) override {}
  absl::Status Stage(const Parcel&) override { return absl::OkStatus(); }
  void KeepOnly(std::span<const Tag>) override {}
  absl::StatusOr<Parcel> Whole(Tag) override { return Parcel(); }
  std::optional<Objection> Check(Tag) override { return std::nullopt; }
  absl::Status Activate(const std::shared_ptr<const Verdict>&) override { return absl::OkStatus(); }
};

constexpr Tag kProposal{77};

Member AgentOf(std::uint64_t id, Guid port, Tag answered) {
  const auto report =
      std::make_shared<const HostReport>(HostReport{.name = "n", .ports = {{port}}});
  return {.id = MemberId{id},
          .answered = answered,
          .intro = std::make_shared<const std::string>(EncodeIntro({.report = report}))};
}

TEST(RosterTest, InventedMembersCannotOutvoteTheHostsOwnAgents) {
  const Fabric fabric = FatTree2(4);
  const std::vector<const EndPort*> hosts = HostsInLeafOrder(fabric);
  std::vector<Member> members = {{.id = MemberId{1}, .answered = kProposal}};
  for (std::uint64_t i = 0; i < 1000; ++i) {
    members.push_back(
        AgentOf(1000 + i, i % 2 == 0 ? Guid{i + 1} : hosts[i % hosts.size()]->guid, {}));
  }
  for (const EndPort* host : hosts)
    members.push_back(AgentOf(Raw(host->guid), host->guid, kProposal));
  NoWorld world;
  Roster roster;
  roster.Update(members, Brood(world), {});

  std::map<MemberId, MemberId> holders;
  Round round(kProposal, {}, false);
  round.Hear(roster.Voters(fabric, kProposal, holders));
  EXPECT_EQ(round.asked().size(), 1 + hosts.size());
  EXPECT_EQ(round.Judge({}, [] { return false; }), Round::Result::kAgreed);
}

TEST(RosterTest, PortNamesAreNoNewsForTheMapAndGoWithTheirNode) {
  NoWorld world;
  Roster roster;
  Intro intro{.report = std::make_shared<const HostReport>(HostReport{.name = "n"})};
  const auto news = [&] {
    const Member member{.id = MemberId{1},
                        .intro = std::make_shared<std::string>(EncodeIntro(intro))};
    return roster.Update({member}, Brood(world), {}).size();
  };
  EXPECT_EQ(news(), 1);
  intro.holdings = std::make_shared<std::string>("some");
  EXPECT_EQ(news(), 0);
  intro.holdings = std::make_shared<std::string>("more");
  intro.sightings = {{Guid{1}}};
  EXPECT_EQ(news(), 1);
  EXPECT_THAT(roster.Holdings(), testing::ElementsAre(testing::Pointee(std::string("more"))));
  roster.Update({}, Brood(world), {});
  EXPECT_TRUE(roster.Holdings().empty());
}

TEST(RosterTest, AChildCannotMakeItsParentKeepMoreThanALimit) {
  NoWorld world;
  Brood brood(world);
  ASSERT_TRUE(brood.Admit(LinkId{1}, Role::kAgent, "127.0.0.1:1", {.id = MemberId{1}}, {}));
  const Bytes intro = std::make_shared<const std::string>(60'000, 'x');
  Roll roll;
  for (std::uint64_t id = 1; id <= 2 * tree::kMostMembers; ++id) {
    roll.members.push_back({.id = MemberId{id}, .intro = intro});
  }
  brood.OnRoll(LinkId{1}, std::move(roll), {});
  std::vector<Member> kept;
  brood.List({}, kept);
  EXPECT_EQ(kept.size(), tree::kMostMembers);
  EXPECT_EQ(std::ranges::count(kept, intro, &Member::intro),
            tree::kMostKeptIntroBytes / intro->size());
}

}  // namespace
}  // namespace mapperd::test
