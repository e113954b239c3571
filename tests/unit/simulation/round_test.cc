// How a Round judges the nodes' answers.

#include "core/tree/round.h"

#include "gtest/gtest.h"

namespace mapperd::test {
namespace {

using namespace std::chrono_literals;
using enum Round::Result;

constexpr Instant kStart{1h};
constexpr ShortDigest kProposal{7};

// A letter for each node: Acknowledged, Silent, objects about a Port, has a Full disk, or is gone.
std::vector<Member> Answers(std::string_view letters) {
  std::vector<Member> members;
  for (std::size_t i = 0; i < letters.size(); ++i) {
    if (letters[i] == '-') continue;
    Member& member = members.emplace_back(Member{.id = MemberId{i + 1}});
    member.answered = letters[i] == 'S' ? ShortDigest{6} : kProposal;
    if (letters[i] == 'P') member.objection = std::make_shared<Objection>(Objection{Guid{1}});
    if (letters[i] == 'F') member.objection = std::make_shared<Objection>();
  }
  return members;
}

TEST(RoundTest, JudgesByWhatItHasHeard) {
  const struct {
    const char* why;
    std::vector<std::string_view> heard;
    Instant::duration at;
    Round::Result want;
    bool is_repair = false;
    bool has_probed = false;
  } kStories[] = {
      {"nothing is heard yet", {}, 0s, kOpen},
      {"all acknowledge", {"SSS", "AAA"}, 1ms, kAgreed},
      {"one is silent", {"AAS"}, 1999ms, kOpen},
      {"then a majority is enough", {"AAS"}, 2s, kAgreed},
      {"the tree gets time to mend", {"AASS"}, 4s, kOpen},
      {"and then its answers count", {"AASS", "AAAS"}, 3s, kAgreed},
      {"half is no majority", {"AASS"}, 5s, kFailed},
      {"nobody waits for one that has gone", {"AAS", "AA-"}, 1ms, kAgreed},
      {"those that have gone were asked", {"ASS", "A--"}, 5s, kFailed},
      {"an answer outlasts its node", {"AAS", "A-S"}, 2s, kAgreed},
      {"and a stale roll", {"AAS", "ASS"}, 2s, kAgreed},
      {"an answer counts once", {"ASS", "ASS"}, 5s, kFailed},
      {"a full disk holds up nobody", {"AAF"}, 1ms, kAgreed},
      {"but does not acknowledge", {"AFF"}, 5s, kFailed},
      {"until it has room", {"AFF", "AAF"}, 1ms, kAgreed},
      {"an objection asks for a probe", {"APS"}, 1ms, kObjected},
      {"only once", {"APP"}, 1ms, kAgreed, false, true},
      {"a repair waits a little for the last nodes", {"APS"}, 4ms, kOpen, true},
      {"but no longer once it has a majority", {"APS"}, 5ms, kAgreed, true},
      {"it waits longer for a majority", {"ASS"}, 49ms, kOpen, true},
      {"but needs none", {"ASS"}, 50ms, kAgreed, true},
  };
  for (const auto& story : kStories) {
    Round round(kProposal, kStart, story.has_probed);
    for (const std::string_view letters : story.heard) round.Receive(Answers(letters), kStart);
    const Instant now = kStart + story.at;
    EXPECT_EQ(round.Evaluate(now, [&] { return story.is_repair; }), story.want) << story.why;
    EXPECT_TRUE(story.want != kOpen || round.NextEvaluation(now) > now) << story.why;
  }
}

}  // namespace
}  // namespace mapperd::test
