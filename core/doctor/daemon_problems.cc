// Turns the problems that `mapctl status` shows into findings, unless another check has already
// found the same fault and described it in more detail.

#include "core/doctor/checks.h"

namespace mapperd::doctor {
namespace {

struct Rule {
  ProblemKind problem;
  std::string_view covered_by;   // The problem is left out if there is a finding of this kind.
  std::string_view critical_as;  // Otherwise it becomes a critical finding of this kind.
};

// A check can miss a critical fault, for example on a node that is not the coordinator. Every other
// problem that is not left out becomes a finding of the kind "daemon", with its own severity.
constexpr auto kRules = std::to_array<Rule>({
    {ProblemKind::kUnreachable, "unreachable", ""},
    {ProblemKind::kForwardingLoop, "forwarding-loop", ""},
    {ProblemKind::kCreditLoop, "credit-loop", ""},
    {ProblemKind::kUnknownRoutes, "unknown-routes", ""},
    {ProblemKind::kNoMaster, "no-master", "no-master"},
    {ProblemKind::kDuplicateGuid, "duplicate-guid", "duplicate-guid"},
    {ProblemKind::kSwitchNotAnswering, "", "switch-not-answering"},
    {ProblemKind::kNoPlugin, "", "unexpected-master"},
});

}  // namespace

void CheckDaemonProblems(DoctorContext& context) {
  std::set<std::string, std::less<>> found;
  for (const Finding& finding : context.diagnosis.findings) found.insert(finding.kind);
  for (const Problem& problem : context.evidence.problems) {
    const auto* const listed = std::ranges::find(kRules, problem.kind, &Rule::problem);
    const Rule rule = listed == kRules.end() ? Rule{problem.kind} : *listed;
    if (found.contains(rule.covered_by)) continue;
    const bool is_critical =
        !rule.critical_as.empty() || problem.severity == Problem::Severity::kCritical;
    Finding finding{.severity = is_critical ? kCritical : kWarning,
                    .kind = std::string(rule.critical_as.empty() ? "daemon" : rule.critical_as),
                    .summary = problem.message,
                    .next_step = "See `mapctl status` and the daemon's log."};
    for (const Problem::Subject& subject : problem.subjects) {
      if (subject.type == Problem::Subject::Type::kPort) finding.cables.push_back(subject.id);
      if (subject.type == Problem::Subject::Type::kNode) finding.nodes.push_back(subject.id.node);
    }
    context.Add(std::move(finding));
  }
}

}  // namespace mapperd::doctor
