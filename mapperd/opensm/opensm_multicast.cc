#include "mapperd/opensm/opensm_multicast.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <thread>

#include "mapperd/opensm/opensm_headers.h"

namespace mapperd::opensm {
namespace {

static_assert(kGroupsPerBlock == IB_MCAST_BLOCK_SIZE);
using PortMasks = std::array<ib_net16_t, kGroupsPerBlock>;

// One SMP's worth of OpenSM's copy of an MFT. Zeros if no group of the block has had a port there.
PortMasks MasksOf(osm_switch_t& target, int block, int position) {
  PortMasks masks{};
  osm_mcast_tbl_get_block(&target.mcast_tbl, block, position, masks.data());
  return masks;
}

bool HasMftBlock(const osm_switch_t* target, int block) {
  return target != nullptr && osm_switch_supports_mcast(target) &&
         block <= target->mcast_tbl.max_block;
}

// Null if the port does not exist, or if its cable is not known from both ends.
const osm_physp_t* CabledPort(osm_node_t& node, unsigned number) {
  const osm_physp_t* port = PortOf(node, number);
  const bool is_cabled =
      port && port->p_remote_physp && port->p_remote_physp->p_remote_physp == port;
  return is_cabled ? port : nullptr;
}

const ib_mad_t& MadOf(const cl_list_item_t* item) {
  return *reinterpret_cast<const osm_madw_t*>(item)->p_mad;
}

// Moves the last MFT Set in OpenSM's queue ahead of a sweep's SMPs, of which there may be seconds'
// worth. It overtakes no earlier MFT Set: OpenSM queues its own with nothing but SwitchInfo Sets.
void MoveMftSetForward(osm_vl15_t& vl15) {
  const auto stays_ahead = [](const ib_mad_t& mad) {
    return mad.attr_id == IB_MAD_ATTR_LIN_FWD_TBL || mad.attr_id == IB_MAD_ATTR_MCAST_FWD_TBL ||
           (mad.attr_id == IB_MAD_ATTR_SWITCH_INFO && mad.method == IB_MAD_METHOD_SET);
  };
  cl_qlist_t* const queue = &vl15.rfifo;
  cl_spinlock_acquire(&vl15.lock);
  // Another thread may have queued SMPs behind the Set, or have sent the Set already.
  cl_list_item_t* set = cl_qlist_tail(queue);
  while (set != cl_qlist_end(queue) && MadOf(set).attr_id != IB_MAD_ATTR_MCAST_FWD_TBL) {
    set = cl_qlist_prev(set);
  }
  // A Set that follows another is in its place, so a long run of Sets is not searched for each.
  if (set != cl_qlist_end(queue) && set != cl_qlist_head(queue) &&
      !stays_ahead(MadOf(cl_qlist_prev(set)))) {
    cl_list_item_t* place = cl_qlist_head(queue);
    while (stays_ahead(MadOf(place))) place = cl_qlist_next(place);
    cl_qlist_remove_item(queue, set);
    cl_qlist_insert_prev(queue, place, set);
  }
  cl_spinlock_release(&vl15.lock);
}

}  // namespace

// OpenSM's own handler only copies each answer into its MFT. That tells the plug-in nothing, and a
// late answer would bring back an uplink that has been removed since.
bool OpenSmMulticast::ReceiveAnswers() {
  osm_sm_t& sm = opensm_->sm;
  cl_disp_unregister(sm.mft_disp_h);
  sm.mft_disp_h = cl_disp_register(sm.p_disp, OSM_MSG_MAD_MFT, OnAnswer, this);
  return sm.mft_disp_h != CL_DISP_INVALID_HANDLE;
}

void OpenSmMulticast::OnAnswer(void* self, void* wrapped_mad) noexcept {
  OpenSmMulticast& multicast = *static_cast<OpenSmMulticast*>(self);
  const auto* wrapper = static_cast<const osm_madw_t*>(wrapped_mad);
  const ib_smp_t* smp = osm_madw_get_smp_ptr(wrapper);
  if (ib_smp_get_status(smp) != 0) return;
  const std::uint32_t modifier = cl_ntoh32(smp->attr_mod);
  const MftBlock block{ToGuid(wrapper->context.mft_context.node_guid),
                       static_cast<int>(modifier & IB_MCAST_BLOCK_ID_MASK_HO)};
  const auto position = static_cast<int>(modifier >> IB_MCAST_POSITION_SHIFT);
  PortMasks answered{};
  std::memcpy(answered.data(), smp->data, sizeof(answered));

  cl_plock_excl_acquire(&multicast.opensm_->lock);
  osm_switch_t* target = SwitchOf(*multicast.opensm_, block.node);
  const auto is_subset = [](ib_net16_t some, ib_net16_t all) { return (some & ~all) == 0; };
  if (const auto found = multicast.unconfirmed_.find(block);
      found != multicast.unconfirmed_.end()) {
    // An earlier write's answer confirms nothing, since a write in between may have added ports.
    std::erase_if(found->second, [&](const auto& write) {
      return write.first == position && write.second == wrapper->context.mft_context.set_method;
    });
    if (found->second.empty()) multicast.unconfirmed_.erase(found);
  } else if (target != nullptr &&
             !std::ranges::equal(answered, MasksOf(*target, block.number, position), is_subset)) {
    multicast.WriteBlock(block, nullptr);  // A repeated SMP has landed after a later one.
  }
  cl_plock_release(&multicast.opensm_->lock);
}

void OpenSmMulticast::Warn(const std::string& text) const {
  osm_log(&opensm_->log, OSM_LOG_ERROR | OSM_LOG_SYS, "mapperd: %s\n", text.c_str());
}

std::vector<Guid> OpenSmMulticast::Switches() const {
  std::vector<Guid> switches;
  for (const osm_switch_t* target : ItemsOf<osm_switch_t>(opensm_->subn.sw_guid_tbl)) {
    switches.push_back(GuidOf(*target->p_node));
  }
  std::ranges::sort(switches);
  return switches;
}

Map OpenSmMulticast::Cabling() const {
  Map map;
  std::vector<Node> nodes;
  for (osm_node_t* handle : ItemsOf<osm_node_t>(opensm_->subn.node_guid_tbl)) {
    Node& node = nodes.emplace_back();
    node.guid = GuidOf(*handle);
    node.kind = handle->sw != nullptr ? NodeKind::kSwitch : NodeKind::kAdapter;
    node.description = handle->print_desc;
    node.ports.resize(std::max<std::size_t>(osm_node_get_num_physp(handle), 1));
    if (node.IsSwitch()) node.ports[0].guid = ToGuid(handle->node_info.port_guid);
    for (unsigned number = 1; number < node.ports.size(); ++number) {
      const osm_physp_t* own = CabledPort(*handle, number);
      if (own == nullptr) continue;
      const osm_physp_t* peer = own->p_remote_physp;
      const bool is_active = osm_physp_get_port_state(own) == IB_LINK_ACTIVE &&
                             osm_physp_get_port_state(peer) == IB_LINK_ACTIVE;
      node.ports[number] = {.guid = node.IsSwitch() ? Guid{} : ToGuid(own->port_guid),
                            .state = is_active ? PortState::kActive : PortState::kInit,
                            .peer = IdOf(*peer)};
      if (!osm_link_is_healthy(own)) {
        map.policy.drained_links.insert(std::min(IdOf(*own), IdOf(*peer)));
      }
    }
  }
  map.fabric = Fabric(std::move(nodes));
  return map;
}

// Several groups may share one MLID.
std::vector<PortId> OpenSmMulticast::MembersOf(Lid mlid) const {
  std::vector<PortId> members;
  const osm_mgrp_box_t* box = osm_get_mbox_by_mlid(&opensm_->subn, cl_hton16(Raw(mlid)));
  if (box == nullptr) return members;
  for (const cl_list_item_t* item = cl_qlist_head(&box->mgrp_list);
       item != cl_qlist_end(&box->mgrp_list); item = cl_qlist_next(item)) {
    const auto* group = reinterpret_cast<const osm_mgrp_t*>(reinterpret_cast<const char*>(item) -
                                                            offsetof(osm_mgrp_t, list_item));
    for (const osm_mcm_port_t* member : ItemsOf<osm_mcm_port_t>(group->mcm_port_tbl)) {
      const osm_port_t& end = *member->port;
      const osm_physp_t* peer = end.p_physp->p_remote_physp;
      if (end.p_node->sw != nullptr) {
        members.push_back({GuidOf(*end.p_node), PortNum{0}});
      } else if (peer != nullptr && peer->p_node->sw != nullptr) {
        members.push_back(IdOf(*peer));
      }
    }
  }
  std::ranges::sort(members);
  members.erase(std::ranges::unique(members).begin(), members.end());
  return members;
}

void OpenSmMulticast::ClearGroup(Lid mlid, Guid node) {
  osm_switch_t* target = SwitchOf(*opensm_, node);
  if (target != nullptr) osm_mcast_tbl_clear_mlid(&target->mcast_tbl, Raw(mlid));
}

void OpenSmMulticast::AddPort(Lid mlid, PortId port) {
  osm_switch_t* target = SwitchOf(*opensm_, port.node);
  // A new switch has no MFT in OpenSM until its first sweep, which builds every group anyway.
  if (HasMftBlock(target, MftBlockOf(mlid)) &&
      std::cmp_less(Raw(mlid) - IB_LID_MCAST_START_HO, target->mcast_tbl.mft_depth)) {
    osm_mcast_tbl_set(&target->mcast_tbl, Raw(mlid), Raw(port.port));
  }
}

bool OpenSmMulticast::WriteBlock(MftBlock block, const DirectedRoute* route) {
  osm_switch_t* target = SwitchOf(*opensm_, block.node);
  if (!HasMftBlock(target, block.number) || osm_exit_flag != 0) return target != nullptr;
  osm_physp_t* management = osm_node_get_physp_ptr(target->p_node, 0);
  const osm_dr_path_t path = PathOf(*target->p_node, route);
  // Only the answer's handler reads set_method, so that field can carry the write's number.
  last_write_ = last_write_ == std::numeric_limits<int>::max() ? 2 : last_write_ + 1;
  osm_madw_context_t context{};
  context.mft_context = {.node_guid = cl_hton64(Raw(block.node)), .set_method = last_write_};
  for (int position = 0; position <= target->mcast_tbl.max_position; ++position) {
    const PortMasks masks = MasksOf(*target, block.number, position);
    const auto modifier = static_cast<std::uint32_t>(position) << IB_MCAST_POSITION_SHIFT |
                          static_cast<std::uint32_t>(block.number);
    unconfirmed_[block][position] = last_write_;
    osm_req_set(&opensm_->sm, &path, reinterpret_cast<const std::uint8_t*>(masks.data()),
                sizeof(masks), IB_MAD_ATTR_MCAST_FWD_TBL, cl_hton32(modifier), FALSE,
                ib_port_info_get_m_key(&management->port_info), 0, CL_DISP_MSGID_NONE, &context);
    // A local sweep disables OpenSM's own. The queue is then short, and OpenSM's MFT Sets may be
    // anywhere in it.
    if (opensm_->subn.sweeping_enabled) MoveMftSetForward(opensm_->vl15);
  }
  return true;
}

bool OpenSmMulticast::IsAboveTop(MftBlock block) const {
  const osm_switch_t* target = SwitchOf(*opensm_, block.node);
  if (!HasMftBlock(target, block.number) || !opensm_->subn.opt.use_mfttop) return false;
  const osm_physp_t* management = osm_node_get_physp_ptr(target->p_node, 0);
  return (management->port_info.capability_mask & IB_PORT_CAP_HAS_MCAST_FDB_TOP) != 0 &&
         block.number <= target->mcast_tbl.max_block_in_use &&
         cl_ntoh16(target->switch_info.mcast_top) <
             IB_LID_MCAST_START_HO + (block.number + 1) * kGroupsPerBlock - 1;
}

void OpenSmMulticast::RequestMftUpdate() {
  if (osm_exit_flag == 0) osm_sm_signal(&opensm_->sm, OSM_SIGNAL_IDLE_TIME_PROCESS_REQUEST);
}

std::set<MftBlock> OpenSmMulticast::Await(std::set<MftBlock> blocks,
                                          std::chrono::milliseconds timeout) {
  using namespace std::chrono_literals;
  const auto needs_no_answer = [&](const MftBlock& block) { return !unconfirmed_.contains(block); };
  auto deadline = std::chrono::steady_clock::now() + timeout;
  while (osm_exit_flag == 0) {
    const auto now = std::chrono::steady_clock::now();
    if (std::erase_if(blocks, needs_no_answer) > 0) deadline = now + timeout;
    if (blocks.empty() || now >= deadline || opensm_->stats.qp0_mads_outstanding == 0) break;
    // Each check takes the lock away from the threads that handle the answers.
    cl_plock_release(&opensm_->lock);
    std::this_thread::sleep_for(200us + blocks.size() * 2us);
    cl_plock_excl_acquire(&opensm_->lock);
  }
  return blocks;
}

}  // namespace mapperd::opensm
