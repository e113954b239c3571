#include "mapperd/opensm/change_events.h"

#include <mutex>

#include "mapperd/opensm/opensm_headers.h"

namespace mapperd::opensm {
namespace {

// For trap 144. OpenSM reads a new NodeDescription by itself, with no sweep.
bool ChangesOnlyDescription(const ib_mad_notice_attr_t& notice, const osm_port_t& port) {
  const auto& details = notice.data_details.ntc_144;
  return (details.local_changes & TRAP_144_MASK_OTHER_LOCAL_CHANGES) != 0 &&
         details.change_flgs == TRAP_144_MASK_NODE_DESCRIPTION_CHANGE &&
         details.new_cap_mask == port.p_physp->port_info.capability_mask;
}

// For trap 144. Only a full sweep decides which subnet manager is the master.
bool IsAboutManager(const ib_mad_notice_attr_t& notice, const osm_port_t& port) {
  const ib_net32_t capabilities =
      notice.data_details.ntc_144.new_cap_mask | port.p_physp->port_info.capability_mask;
  return (capabilities & IB_PORT_CAP_IS_SM) != 0;
}

// The switch that is the port's own node, or else its peer. Null if there is none.
const osm_node_t* SwitchAt(const osm_port_t& port) {
  if (port.p_node->sw != nullptr) return port.p_node;
  const osm_physp_t* peer = port.p_physp->p_remote_physp;
  return peer != nullptr && peer->p_node->sw != nullptr ? peer->p_node : nullptr;
}

}  // namespace

void ChangeEvents::OnNotice(const void* untyped_notice) {
  const auto& notice = *static_cast<const ib_mad_notice_attr_t*>(untyped_notice);
  if (!ib_notice_is_generic(&notice)) return;
  const int number = cl_ntoh16(notice.g_or_v.generic.trap_num);
  if (number != SM_LINK_STATE_CHANGED_TRAP && number != SM_LOCAL_CHANGES_TRAP) return;
  const ib_net64_t issuer = notice.issuer_gid.unicast.interface_id;
  if (number == SM_LINK_STATE_CHANGED_TRAP) shell_.OnTrap(ToGuid(issuer));
  if (!subnet_.suppresses_sweeps_on_traps()) return;

  const osm_port_t* port = osm_get_port_by_guid(&opensm_.subn, issuer);
  const osm_node_t* node = port != nullptr ? SwitchAt(*port) : nullptr;
  if (node == nullptr) return subnet_.StartSweep();
  if (number == SM_LOCAL_CHANGES_TRAP) {
    if (ChangesOnlyDescription(notice, *port)) return;
    if (port->guid == opensm_.subn.sm_port_guid || IsAboutManager(notice, *port)) {
      return subnet_.StartSweep();
    }
  }
  shell_.OnSwitchChanged(GuidOf(*node));
}

bool ChangeEvents::WatchLightSweeps() {
  if (!kSupportsLocalSweeps) return true;
  osm_sm_t& sm = opensm_.sm;
  cl_disp_unregister(sm.si_disp_h);
  sm.si_disp_h = cl_disp_register(sm.p_disp, OSM_MSG_MAD_SWITCH_INFO, OnSwitchInfo, this);
  return sm.si_disp_h != CL_DISP_INVALID_HANDLE;
}

// A light sweep that sees PortStateChange turns into a full one. So the bit is hidden from OpenSM
// if a local sweep will cover the change.
void ChangeEvents::OnSwitchInfo(void* self, void* wrapped_mad) noexcept {
  ChangeEvents& events = *static_cast<ChangeEvents*>(self);
  const auto* wrapper = static_cast<const osm_madw_t*>(wrapped_mad);
  const osm_si_context_t& context = wrapper->context.si_context;
  ib_smp_t* smp = osm_madw_get_smp_ptr(wrapper);
  auto* info = static_cast<ib_switch_info_t*>(ib_smp_get_payload_ptr(smp));
  if (context.light_sweep && ib_smp_get_status(smp) == 0 && ib_switch_info_get_state_change(info)) {
    const std::lock_guard lock(events.subnet_);
    const osm_switch_t* changed = SwitchOf(events.opensm_, ToGuid(context.node_guid));
    if (changed != nullptr &&
        events.shell_.OnChangePolled(GuidOf(*changed->p_node),
                                     ToGuid(changed->p_node->node_info.port_guid))) {
      ib_switch_info_clear_state_change(info);
    }
  }
  osm_si_rcv_process(&events.opensm_.sm, wrapped_mad);
}

}  // namespace mapperd::opensm
