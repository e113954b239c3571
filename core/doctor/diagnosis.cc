// Runs doctor's checks. To add a check:
//   1. Write `void CheckThing(DoctorContext& context)` in a new file in this folder. hosts.cc is a
//      short example. The check calls context.Add() for each finding, and context.Skip() for
//      whatever it could not examine.
//   2. Declare the function in checks.h, and list it in kChecks below.
//   3. Add its kinds of finding to the table in docs/doctor.md, and a test to
//      tests/unit/doctor/diagnosis_test.cc.
// If the check needs more than the map, add a field to Evidence, and fill the field in
// tools/mapctl/doctor/examine.cc.
#include "core/doctor/diagnosis.h"

#include "core/doctor/checks.h"

namespace mapperd {
namespace {

// Findings of one severity are shown in this order, so a cause comes before its effects.
constexpr std::array kChecks = {
    doctor::CheckManagers,  //
    doctor::CheckAddresses,      doctor::CheckOutages, doctor::CheckRoutes,
    doctor::CheckErrors,         doctor::CheckRates,   doctor::CheckMtus,
    doctor::CheckUplinks,  //
    doctor::CheckGain,     // Needs the result of CheckRoutes.
    doctor::CheckHosts,
    doctor::CheckDaemonProblems,  // Must be last: it leaves out what other checks have found.
};

}  // namespace

Diagnosis Diagnose(const Map& map, const Evidence& evidence, ParallelFor parallel) {
  doctor::DoctorContext context(map, evidence, parallel);
  for (const auto check : kChecks) check(context);

  // Sorts by severity, and then groups the kinds in the order in which they were first found.
  absl::flat_hash_map<std::string, std::size_t> kind_order;
  for (const Finding& finding : context.diagnosis.findings) {
    kind_order.try_emplace(finding.kind, kind_order.size());
  }
  std::ranges::stable_sort(context.diagnosis.findings, {}, [&](const Finding& finding) {
    return std::pair(finding.severity, kind_order.at(finding.kind));
  });
  return std::move(context.diagnosis);
}

std::string_view ToString(Finding::Severity severity) {
  constexpr std::array kNames = {"critical", "warning", "advice"};
  return kNames[Raw(severity)];
}

}  // namespace mapperd
