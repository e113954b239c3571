#include "core/doctor/diagnosis.h"

#include <algorithm>
#include <array>

#include "core/doctor/context.h"

namespace mapperd {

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
  CheckDaemonProblems(context);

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
