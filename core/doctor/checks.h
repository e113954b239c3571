// Doctor's checks, and the context that each check reads its input from and adds its findings to.
// diagnosis.cc runs the checks, and says how to add one.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/doctor/diagnosis.h"
#include "core/fabric/hosts.h"
#include "core/routing/graph.h"

namespace mapperd::doctor {

using enum Finding::Severity;

class DoctorContext {
 public:
  // The arguments must outlive the context.
  DoctorContext(const Map& examined, const Evidence& known, ParallelFor parallel_for);

  // Names for messages. If several nodes share a name, the name is followed by the GUID.
  std::string Name(Guid node) const;
  std::string Name(PortId port) const;
  std::string CableName(PortId end) const;  // Both ends, if the map has the cable.

  PortId Peer(PortId end) const { return *fabric.Find(end)->peer; }
  // Returns the end port at `end`, or null if `end` is on a switch.
  const EndPort* AdapterAt(PortId end) const;

  // Adds a finding. Any of its cables and nodes that the map lacks are left out.
  void Add(Finding finding);
  // Records that `check` was not made, or was made only in part. Doctor shows the reason, so that a
  // clean result never covers something that was not examined.
  void Skip(std::string check, std::string_view reason);

  const Map& map;
  const Fabric& fabric;
  const Evidence& evidence;
  const ParallelFor parallel;
  const routing::Graph graph;
  const std::vector<Host> hosts;
  // Every cable once, including those that are down. A cable is given by its adapter's end if it
  // has one, and otherwise by the end with the lower PortId.
  std::vector<PortId> cables;
  Diagnosis diagnosis;

 private:
  absl::flat_hash_map<Guid, std::string> labels_;
};

std::string Utc(Time time);  // "2026-03-01 14:07:09 UTC".

void CheckManagers(DoctorContext& context);        // managers.cc
void CheckAddresses(DoctorContext& context);       // addresses.cc
void CheckOutages(DoctorContext& context);         // outages.cc
void CheckRoutes(DoctorContext& context);          // routes.cc
void CheckErrors(DoctorContext& context);          // errors.cc
void CheckRates(DoctorContext& context);           // rates.cc
void CheckMtus(DoctorContext& context);            // mtu.cc
void CheckUplinks(DoctorContext& context);         // uplinks.cc
void CheckGain(DoctorContext& context);            // routes.cc
void CheckHosts(DoctorContext& context);           // hosts.cc
void CheckDaemonProblems(DoctorContext& context);  // daemon_problems.cc

}  // namespace mapperd::doctor
