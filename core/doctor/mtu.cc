// Finds links whose MTU is small, or differs between their ends. A path's MTU is the least of its
// links'. Management packets fit any MTU, so nothing else that mapperd sends would notice.

#include "core/doctor/checks.h"
#include "fmt/core.h"

namespace mapperd::doctor {

void CheckMtus(DoctorContext& context) {
  constexpr int kUsualMtu = 2048;  // IPoIB's broadcast group needs this much by default.
  bool has_any = false;
  for (const PortId end : context.cables) {
    const Port& near = *context.fabric.Find(end);
    const Port& far = *context.fabric.Find(context.Peer(end));
    // The SM sets the MTU before it makes a link Active.
    if (LinkStateAt(context.fabric, near) != PortState::kActive) continue;
    if (near.mtu == 0 || far.mtu == 0) continue;
    has_any = true;
    if (near.mtu == far.mtu && near.mtu >= kUsualMtu) continue;
    const bool is_unequal = near.mtu != far.mtu;
    context.Add(
        {.severity = kWarning,
         .kind = is_unequal ? "unequal-mtu" : "small-mtu",
         .summary =
             is_unequal
                 ? fmt::format("{} has an MTU of {} bytes at one end and {} at the other",
                               context.CableName(end), near.mtu, far.mtu)
                 : fmt::format("{} has an MTU of only {} bytes", context.CableName(end), near.mtu),
         .next_step = "Compare MtuCap and NeighborMTU in `smpquery portinfo` at both ends. If the "
                      "ports can do more, see whether the subnet manager supports these chips.",
         .cables = {end}});
  }
  if (!has_any && !context.cables.empty()) context.Skip("mtu", "no link's MTU is known");
}

}  // namespace mapperd::doctor
