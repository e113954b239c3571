#include "mapperd/agent/tree_status.h"

#include "fmt/format.h"

namespace mapperd {
namespace {

constexpr std::chrono::seconds kGrace{6};  // An election is no problem.
constexpr std::size_t kMostTroubles = 4;

}  // namespace

void TreeStatus::ShowTree(const TreeNode& relay, Instant now) {
  const bool is_led = relay.is_led();
  unled_since_ = is_led ? tree::kNoTime : std::min(unled_since_, now);
  const std::string& trouble = relay.uplink().trouble();
  if (is_led || relay.uplink().parent()) {
    troubles_.clear();
  } else if (const std::string& address = relay.uplink().failed_address();
             !trouble.empty() &&
             (troubles_.size() < kMostTroubles || troubles_.contains(address))) {
    troubles_[address] = trouble;
  }
  std::vector<Problem> problems;
  if (!is_led && now >= unled_since_ + kGrace) {
    Problem& problem = problems.emplace_back(
        ProblemKind::kNoCoordinator,
        "there is no coordinator within reach, so this node's map stays as it is");
    if (troubles_.empty()) problem.message += ": see `mapctl status` on a candidate";
    for (const auto& [address, text] : troubles_) {
      problem.message += "; " + text;
      problem.subjects.push_back({Problem::Subject::Type::kAddress, address});
    }
  }
  registry_.SetProblems(StatusRegistry::Topic::kTree, std::move(problems));
  registry_.SetProblem(StatusRegistry::Topic::kMapFile, ProblemKind::kMapFileFailed, relay.fault());
  if (!is_led || relay.is_leading()) registry_.SetProblems(StatusRegistry::Topic::kCoordinator, {});
  registry_.Update([&](DaemonStatus& condition) {
    condition.leading = relay.is_leading();
    condition.coordinator = relay.is_leading()         ? host_name_
                            : is_led && relay.active() ? relay.active()->coordinator
                                                       : "";
    condition.active = relay.active() ? relay.active()->record.epoch : Epoch{};
    condition.nodes = 1 + relay.brood().weight();
    condition.children = relay.brood().size();
  });
}

Instant TreeStatus::NextShow(Instant now) const {
  return unled_since_ != tree::kNoTime && now < unled_since_ + kGrace ? unled_since_ + kGrace
                                                                      : tree::kNoTime;
}

void TreeStatus::ShowLag(const TreeNode& relay, Instant now) {
  const std::vector<Member> members = relay.Members(now);
  registry_.Update([&](DaemonStatus& condition) {
    condition.nodes_behind = std::ranges::count_if(
        members, [&](const Member& member) { return member.active < condition.active; });
  });
}

void TreeStatus::ShowVerdict(const CommitNotice& verdict, bool is_installed) {
  std::vector<Problem> problems = verdict.problems;
  for (Problem& problem : problems) {
    problem.message = fmt::format("on {}, {}", verdict.coordinator, problem.message);
    problem.subjects.push_back({Problem::Subject::Type::kHost, verdict.coordinator});
  }
  registry_.SetProblems(StatusRegistry::Topic::kCoordinator, std::move(problems));
  registry_.Update([&](DaemonStatus& condition) {
    condition.committed = verdict.record.epoch;
    condition.installed = is_installed;
    condition.confirmed_at = verdict.confirmed_at;
  });
}

void TreeStatus::ShowCredential(Keyring& keyring, std::optional<Time> now) {
  const absl::Status status = keyring.Refresh();
  const Identity identity = keyring.current()->identity();
  std::vector<Problem> problems;
  std::vector<std::string> notes;
  if (!status.ok()) {
    problems.emplace_back(ProblemKind::kCredentialUnreadable, std::string(status.message()));
  }
  if (const std::optional<std::string> notice = now ? ExpiryNotice(identity, *now) : std::nullopt) {
    if (now >= identity.expires_at) {
      problems.emplace_back(ProblemKind::kCredentialExpired, *notice);
    } else {
      notes.push_back(*notice);
    }
  }
  registry_.SetProblems(StatusRegistry::Topic::kCredential, std::move(problems));
  registry_.SetNotes(StatusRegistry::Topic::kCredential, std::move(notes));
  registry_.Update(
      [&](DaemonStatus& condition) { condition.credential_expires_at = identity.expires_at; });
}

}  // namespace mapperd
