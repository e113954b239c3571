#include "core/handover/repair_watch.h"

#include <algorithm>

#include "core/verify/trace.h"
#include "core/verify/verifier.h"

namespace mapperd {
namespace {

std::set<Guid> PortsOutOfReach(const Fabric& fabric, const Routes& routes, Guid manager) {
  std::set<Guid> ports;
  const EndPort* sm = fabric.FindEndPort(manager);
  if (sm == nullptr) return ports;
  const auto delivers = [&](const EndPort& from, const EndPort& to) {
    return Trace(fabric, routes, from, {to.guid}).ending == Ending::kDelivered;
  };
  for (const EndPort& end : fabric.end_ports()) {
    if (end.present && !(delivers(*sm, end) && delivers(end, *sm))) ports.insert(end.guid);
  }
  return ports;
}

}  // namespace

std::optional<std::string_view> RepairWatch::Check(const Fabric& fabric, const Routes& routes,
                                                   Guid manager) {
  const Routes aligned = Align(routes, fabric);
  const Report report = Verify(fabric, aligned);
  const Flaws flaws{PortsOutOfReach(fabric, aligned, manager), !report.host_credit_loop.empty()};
  if (!inherited_) inherited_ = flaws;
  if (report.hosts.unreachable > 0) return "a route between hosts is broken or missing";
  if (!std::ranges::includes(inherited_->out_of_reach, flaws.out_of_reach)) {
    return "a port has no route to or from the subnet manager";
  }
  if (flaws.has_credit_loop && !inherited_->has_credit_loop) {
    return "the routes have a new credit loop";
  }
  return std::nullopt;
}

}  // namespace mapperd
