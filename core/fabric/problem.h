// A problem: something that is wrong with a daemon or its fabric now. `mapctl status` lists the
// problems until they clear. Programs decide by a problem's kind, severity and subjects, and never
// by its message, whose wording may change in any release.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/fabric/ids.h"

namespace mapperd {

// To add a kind, give it a row in the table in problem.cc and in docs/operating.md, which says what
// each kind means. Only the kinds' names are sent or shown, so their order may change.
enum class ProblemKind : std::uint8_t {
  kOther,  // From another release, which sent no kind or a kind that this release does not know.

  // This node.
  kCredentialUnreadable,
  kCredentialExpired,
  kNoFabricAccess,
  kInventoryFailed,
  kMapFileFailed,

  // The cluster and its store.
  kEtcdUnavailable,
  kNoCoordinator,
  kNoMajority,
  kStoreFailed,
  kCompactionFailed,
  kMapCompileFailed,

  // Installing routes.
  kProvisionalRoutes,
  kRepairBlocked,
  kVerificationFailed,
  kNotInstalled,
  kNoPlugin,
  kPluginInObserveMode,
  kSubnetWithoutDaemon,
  kAdaptiveRouting,
  kAdaptiveRoutingLost,
  kHandoverRefused,

  // The fabric and the routes in its switches.
  kNoMaster,
  kDuplicateGuid,
  kUnhealthyLink,
  kRoutesNotHome,
  kSwitchNotAnswering,
  kUnreachable,
  kForwardingLoop,
  kCreditLoop,
  kUnknownRoutes,
  kBrokenSwitchRoutes,
};

struct Problem {
  // The most severe sorts first.
  enum class Severity : std::uint8_t {
    kCritical,  // Jobs fail or hang, or would after a fault that mapperd normally repairs.
    kWarning,
  };

  // What a problem is about.
  struct Subject {
    enum class Type : std::uint8_t {
      kNode,     // A switch or an adapter.
      kPort,     // One port of a switch or an adapter.
      kHost,     // A host that runs a daemon.
      kAddress,  // The TCP address of another daemon.
    };
    Type type = Type::kNode;
    std::string name;  // The node's display name, the host's name, or the address.
    PortId id;         // The node's GUID for kNode and kPort, and the port's number for kPort.

    friend bool operator==(const Subject&, const Subject&) = default;
  };

  // The problem gets the usual severity of its kind.
  Problem(ProblemKind of_kind, std::string text, std::vector<Subject> about = {});

  ProblemKind kind;
  Severity severity;
  std::string message;            // One line for people: what is wrong, and what to do about it.
  std::vector<Subject> subjects;  // Empty if the problem concerns only the daemon that reports it.

  friend bool operator==(const Problem&, const Problem&) = default;
};

class Fabric;
Problem::Subject SubjectOf(const Fabric& fabric, Guid node);
Problem::Subject SubjectOf(const Fabric& fabric, PortId port);
// One subject for each element of `ids`, which holds node GUIDs or PortIds.
std::vector<Problem::Subject> SubjectsOf(const Fabric& fabric, const auto& ids) {
  std::vector<Problem::Subject> subjects;
  subjects.reserve(ids.size());
  for (const auto& id : ids) subjects.push_back(SubjectOf(fabric, id));
  return subjects;
}

struct ProblemKindInfo {
  ProblemKind kind;
  // Such as "no-master". Scripts and alerts rely on the name, so it never changes.
  std::string_view name;
  Problem::Severity severity;
};
std::span<const ProblemKindInfo> AllProblemKinds();

ProblemKind ProblemKindNamed(std::string_view name);  // kOther if no kind has this name.
std::string_view ToString(ProblemKind kind);
std::string_view ToString(Problem::Severity severity);   // "critical" or "warning".
std::string_view ToString(Problem::Subject::Type type);  // "node", "port", "host" or "address".

}  // namespace mapperd
