// What every check reads and writes on, and the checks themselves.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/doctor/diagnosis.h"
#include "core/fabric/hosts.h"

namespace mapperd::doctor {

using enum Finding::Severity;

class DoctorContext {
 public:
  // Both must outlive it.
  DoctorContext(const Map& examined, const Evidence& known);

  // Names by which an admin can find the thing: one that several nodes share comes with the GUID.
  std::string Name(Guid node) const;
  std::string Name(PortId port) const;
  std::string CableName(PortId end) const;  // Both ends, if the map has the cable.

  // Every cable, down ones too, once: by an adapter's end if it has one, else by the lesser.
  const std::vector<PortId>& cables() const { return cables_; }
  const std::vector<Host>& hosts() const { return hosts_; }
  PortId Peer(PortId end) const { return *fabric.Find(end)->peer; }
  // The end port of an adapter that `end` is, or null.
  const EndPort* AdapterAt(PortId end) const;

  // Leaves out the finding's cables and nodes that the map lacks.
  void Add(Finding finding);
  void Skip(std::string check, std::string_view reason);

  const Map& map;
  const Fabric& fabric;
  const Evidence& evidence;
  Diagnosis diagnosis;

 private:
  std::vector<PortId> cables_;
  std::vector<Host> hosts_;
  absl::flat_hash_map<Guid, std::string> labels_;
};

std::string Utc(Time time);  // "2026-03-01 14:07:09 UTC".

void CheckRoutes(DoctorContext& context, ParallelFor parallel);
void CheckGain(DoctorContext& context, ParallelFor parallel);  // After CheckRoutes.
void CheckManagers(DoctorContext& context);
void CheckAddresses(DoctorContext& context);
void CheckOutages(DoctorContext& context);
void CheckErrors(DoctorContext& context);
void CheckRates(DoctorContext& context);
void CheckUplinks(DoctorContext& context);
void CheckHosts(DoctorContext& context);
void CheckDaemonProblems(DoctorContext& context);  // After all the other checks.

}  // namespace mapperd::doctor
