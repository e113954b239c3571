#include "mapperd/agent/tree_status.h"

#include "fmt/format.h"

namespace mapperd {
namespace {

// An election normally ends within this time, so a shorter lack of a coordinator is not a problem.
constexpr std::chrono::seconds kElectionGrace{6};
constexpr std::size_t kMaxErrors = 4;

}  // namespace

void TreeStatus::ShowTree(const TreeNode& node, Instant now) {
  const bool has_coordinator = node.has_coordinator();
  problem_at_ = has_coordinator ? tree::kNoTime : std::min(problem_at_, now + kElectionGrace);
  const ParentConnection& parent = node.parent_connection();
  if (has_coordinator || parent.parent()) {
    errors_.clear();
  } else if (!parent.last_error().empty() &&
             (errors_.size() < kMaxErrors || errors_.contains(parent.failed_address()))) {
    errors_[parent.failed_address()] = parent.last_error();
  }
  std::vector<Problem> problems;
  if (now >= problem_at_) problems.push_back(NoCoordinator());
  registry_.SetProblems(StatusRegistry::Topic::kTree, std::move(problems));
  registry_.SetProblem(StatusRegistry::Topic::kMapFile, ProblemKind::kMapFileFailed,
                       node.last_error());
  if (!has_coordinator || node.is_leading())
    registry_.SetProblems(StatusRegistry::Topic::kCoordinator, {});
  registry_.Update([&](DaemonStatus& status) {
    status.leading = node.is_leading();
    status.coordinator = node.is_leading()                  ? host_name_
                         : has_coordinator && node.active() ? node.active()->coordinator
                                                            : "";
    status.active = node.active() ? node.active()->record.epoch : Epoch{};
    status.nodes = 1 + node.children().weight();
    status.children = node.children().size();
  });
}

Problem TreeStatus::NoCoordinator() const {
  Problem problem(ProblemKind::kNoCoordinator,
                  "there is no coordinator within reach, so this node's map stays as it is");
  if (errors_.empty()) problem.message += ": see `mapctl status` on a candidate";
  for (const auto& [address, error] : errors_) {
    problem.message += "; " + error;
    problem.subjects.push_back({Problem::Subject::Type::kAddress, address});
  }
  return problem;
}

Instant TreeStatus::NextShow(Instant now) const {
  return now < problem_at_ ? problem_at_ : tree::kNoTime;
}

void TreeStatus::ShowLag(const TreeNode& node, Instant now) {
  const std::vector<Member> members = node.Members(now);
  registry_.Update([&](DaemonStatus& status) {
    status.nodes_behind = std::ranges::count_if(
        members, [&](const Member& member) { return member.active < status.active; });
  });
}

void TreeStatus::ShowCommitNotice(const CommitNotice& notice, bool is_installed) {
  std::vector<Problem> problems = notice.problems;
  for (Problem& problem : problems) {
    problem.message = fmt::format("on {}, {}", notice.coordinator, problem.message);
    problem.subjects.push_back({Problem::Subject::Type::kHost, notice.coordinator});
  }
  registry_.SetProblems(StatusRegistry::Topic::kCoordinator, std::move(problems));
  registry_.Update([&](DaemonStatus& status) {
    status.committed = notice.record.epoch;
    status.installed = is_installed;
    status.confirmed_at = notice.confirmed_at;
  });
}

void TreeStatus::ShowCredential(Keyring& keyring, std::optional<Time> now) {
  const absl::Status reloaded = keyring.Refresh();
  const Identity identity = keyring.current()->identity();
  std::vector<Problem> problems;
  std::vector<std::string> notes;
  if (!reloaded.ok()) {
    problems.emplace_back(ProblemKind::kCredentialUnreadable, std::string(reloaded.message()));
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
      [&](DaemonStatus& status) { status.credential_expires_at = identity.expires_at; });
}

}  // namespace mapperd
