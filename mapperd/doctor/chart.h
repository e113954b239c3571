// What every check reads and writes on, and the checks themselves.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "mapperd/doctor/diagnosis.h"
#include "mapperd/fabric/hosts.h"

namespace mapperd::doctor {

using enum Finding::Severity;

class Chart {
 public:
  // Both must outlive it.
  Chart(const Map& examined, const Evidence& known);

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

void CheckRoutes(Chart& chart, ParallelFor parallel);
void CheckGain(Chart& chart, ParallelFor parallel);  // After CheckRoutes.
void CheckManagers(Chart& chart);
void CheckAddresses(Chart& chart);
void CheckOutages(Chart& chart);
void CheckErrors(Chart& chart);
void CheckRates(Chart& chart);
void CheckUplinks(Chart& chart);
void CheckHosts(Chart& chart);

}  // namespace mapperd::doctor
