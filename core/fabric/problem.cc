#include "core/fabric/problem.h"

#include <algorithm>
#include <array>

#include "core/fabric/fabric.h"

namespace mapperd {
namespace {

using enum ProblemKind;
using enum Problem::Severity;

constexpr auto kKinds = std::to_array<ProblemKindInfo>({
    {kOther, "other", kWarning},
    {kCredentialUnreadable, "credential-unreadable", kWarning},
    {kCredentialExpired, "credential-expired", kCritical},
    {kNoFabricAccess, "no-fabric-access", kCritical},
    {kInventoryFailed, "inventory-failed", kWarning},
    {kMapFileFailed, "map-file-failed", kWarning},
    {kEtcdUnavailable, "etcd-unavailable", kWarning},
    {kNoCoordinator, "no-coordinator", kWarning},
    {kNoMajority, "no-majority", kWarning},
    {kStoreFailed, "store-failed", kWarning},
    {kCompactionFailed, "compaction-failed", kWarning},
    {kMapCompileFailed, "map-compile-failed", kWarning},
    {kProvisionalRoutes, "provisional-routes", kCritical},
    {kRepairBlocked, "repair-blocked", kCritical},
    {kVerificationFailed, "verification-failed", kCritical},
    {kNotInstalled, "not-installed", kCritical},
    {kNoPlugin, "no-plugin", kCritical},
    {kPluginInObserveMode, "plugin-in-observe-mode", kCritical},
    {kSubnetWithoutDaemon, "subnet-without-daemon", kCritical},
    {kAdaptiveRouting, "adaptive-routing", kCritical},
    {kAdaptiveRoutingLost, "adaptive-routing-lost", kWarning},
    {kHandoverRefused, "handover-refused", kCritical},
    {kNoMaster, "no-master", kCritical},
    {kDuplicateGuid, "duplicate-guid", kCritical},
    {kUnhealthyLink, "unhealthy-link", kWarning},
    {kRoutesNotHome, "routes-not-home", kWarning},
    {kSwitchNotAnswering, "switch-not-answering", kCritical},
    {kUnreachable, "unreachable", kCritical},
    {kForwardingLoop, "forwarding-loop", kCritical},
    {kCreditLoop, "credit-loop", kCritical},
    {kUnknownRoutes, "unknown-routes", kWarning},
    {kBrokenSwitchRoutes, "broken-switch-routes", kWarning},
});
// The table is indexed by kind, so it lists every kind in the order of the enum.
static_assert(std::ranges::is_sorted(kKinds, {}, &ProblemKindInfo::kind) &&
              kKinds.size() == Raw(kKinds.back().kind) + 1U);

}  // namespace

Problem::Problem(ProblemKind of_kind, std::string text, std::vector<Subject> about)
    : kind(of_kind),
      severity(kKinds.at(Raw(of_kind)).severity),
      message(std::move(text)),
      subjects(std::move(about)) {}

Problem::Subject SubjectOf(const Fabric& fabric, Guid node) {
  return {Problem::Subject::Type::kNode, DisplayName(fabric, node), {node}};
}

Problem::Subject SubjectOf(const Fabric& fabric, PortId port) {
  return {Problem::Subject::Type::kPort, DisplayName(fabric, port.node), port};
}

std::span<const ProblemKindInfo> AllProblemKinds() { return kKinds; }

ProblemKind ProblemKindNamed(std::string_view name) {
  const auto* const found = std::ranges::find(kKinds, name, &ProblemKindInfo::name);
  return found == kKinds.end() ? kOther : found->kind;
}

std::string_view ToString(ProblemKind kind) { return kKinds.at(Raw(kind)).name; }

std::string_view ToString(Problem::Severity severity) {
  return severity == kCritical ? "critical" : "warning";
}

std::string_view ToString(Problem::Subject::Type type) {
  return std::array{"node", "port", "host", "address"}.at(Raw(type));
}

}  // namespace mapperd
