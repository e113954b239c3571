#include "core/doctor/diagnosis.h"

#include <algorithm>
#include <array>

#include "absl/strings/match.h"
#include "core/doctor/context.h"

namespace mapperd {
namespace doctor {
namespace {

// The daemon's words for what a check finds too, and tells in more detail. The tests give it the
// daemon's own sentences, and so fail if these drift.
struct Echo {
  const char* words;
  std::string_view kind;
};
constexpr std::array<Echo, 7> kEchoes = {{{"pairs of hosts cannot reach each other", "unreachable"},
                                          {"there is a forwarding loop", "forwarding-loop"},
                                          {"host routes form a credit loop", "credit-loop"},
                                          {"pairs of hosts could not be read", "unknown-routes"},
                                          {"the fabric has no subnet manager", "no-master"},
                                          {"no subnet manager is master", "no-master"},
                                          {"has the GUID of another", "duplicate-guid"}}};

// Critical problems that no check may see, as on a node that is not the coordinator.
constexpr std::array<Echo, 3> kCriticals = {{{"has no mapperd plug-in", "unexpected-master"},
                                             {"none is master", "no-master"},
                                             {"has the GUID of another", "duplicate-guid"}}};

void AddProblems(DoctorContext& context) {
  std::set<std::string, std::less<>> found;
  for (const Finding& finding : context.diagnosis.findings) found.insert(finding.kind);
  for (const std::string& problem : context.evidence.problems) {
    const auto fits = [&](const Echo& echo) { return absl::StrContains(problem, echo.words); };
    const auto is_told = [&](const Echo& echo) { return fits(echo) && found.contains(echo.kind); };
    if (std::ranges::any_of(kEchoes, is_told)) continue;
    const auto critical = std::ranges::find_if(kCriticals, fits);
    const bool is_critical = critical != kCriticals.end();
    context.Add({.severity = is_critical ? kCritical : kWarning,
                 .kind = std::string(is_critical ? critical->kind : "daemon"),
                 .summary = problem,
                 .next_step = "See `mapctl status` and the daemon's log."});
  }
}

}  // namespace
}  // namespace doctor

Diagnosis Diagnose(const Map& map, const Evidence& evidence, ParallelFor parallel) {
  using namespace doctor;
  DoctorContext context(map, evidence);
  CheckManagers(context);
  CheckAddresses(context);
  CheckOutages(context);
  CheckRoutes(context, parallel);
  CheckErrors(context);
  CheckRates(context);
  CheckUplinks(context);
  CheckGain(context, parallel);
  CheckHosts(context);
  AddProblems(context);

  // Kinds keep the order of the checks, which puts causes before their effects.
  absl::flat_hash_map<std::string, std::size_t> places;
  for (const Finding& finding : context.diagnosis.findings) {
    places.try_emplace(finding.kind, places.size());
  }
  std::ranges::stable_sort(context.diagnosis.findings, {}, [&](const Finding& finding) {
    return std::pair(finding.severity, places.at(finding.kind));
  });
  return std::move(context.diagnosis);
}

std::string_view ToString(Finding::Severity severity) {
  constexpr std::array kNames = {"critical", "warning", "advice"};
  return kNames[Raw(severity)];
}

}  // namespace mapperd
