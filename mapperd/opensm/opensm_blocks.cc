// The part of OpenSmSubnet that reads and writes LFT blocks.

#include <algorithm>

#include "mapperd/opensm/opensm_headers.h"
#include "mapperd/opensm/opensm_subnet.h"

namespace mapperd::opensm {
namespace {

// Tells OpenSM to use its own `transaction_timeout`, which the admin has chosen for these switches.
constexpr std::uint32_t kOpenSmTimeout = 0;
// Time for the kernel to report a timeout, and for OpenSM to handle a last answer.
constexpr std::chrono::milliseconds kTimeoutMargin{100};

struct BlockRequest {
  osm_dr_path_t path{};
  osm_madw_context_t context{};
  ib_net64_t m_key = 0;
};

BlockRequest RequestTo(const osm_switch_t& handle, const DirectedRoute* route, bool is_set) {
  osm_physp_t* management = osm_node_get_physp_ptr(handle.p_node, 0);
  BlockRequest request{.path = PathOf(*handle.p_node, route),
                       .m_key = ib_port_info_get_m_key(&management->port_info)};
  request.context.lft_context.node_guid = osm_node_get_node_guid(handle.p_node);
  request.context.lft_context.set_method = is_set;
  return request;
}

bool IsLftSmp(const cl_qlist_t& queue, const cl_list_item_t* item) {
  return item != cl_qlist_end(&queue) &&
         reinterpret_cast<const osm_madw_t*>(item)->p_mad->attr_id == IB_MAD_ATTR_LIN_FWD_TBL;
}

}  // namespace

void OpenSmSubnet::AllocateTables(Guid node) {
  const Switch target = *FindSwitch(node);
  if (std::cmp_greater(target.wanted.size(), target.top)) return;
  osm_switch_prepare_path_rebuild(SwitchOf(*opensm_, node), std::max(target.top, 1));
}

void OpenSmSubnet::ReadBlock(Guid node, int block, const DirectedRoute* route) {
  const BlockRequest request = RequestTo(*SwitchOf(*opensm_, node), route, false);
  osm_req_get(&opensm_->sm, &request.path, IB_MAD_ATTR_LIN_FWD_TBL, cl_hton32(block), FALSE,
              request.m_key, kOpenSmTimeout, CL_DISP_MSGID_NONE, &request.context);
  OnBlockPosted();
}

void OpenSmSubnet::WriteBlock(Guid node, int block, const DirectedRoute* route) {
  const osm_switch_t& handle = *SwitchOf(*opensm_, node);
  const BlockRequest request = RequestTo(handle, route, true);
  osm_req_set(&opensm_->sm, &request.path, handle.new_lft + block * kLidsPerBlock, kLidsPerBlock,
              IB_MAD_ATTR_LIN_FWD_TBL, cl_hton32(block), FALSE, request.m_key, kOpenSmTimeout,
              CL_DISP_MSGID_NONE, &request.context);
  OnBlockPosted();
}

// A sweep queues thousands of SMPs. The block goes ahead of them, behind the plug-in's other
// blocks. While the sweep is routing, the block stays at the back, since it must not overtake
// OpenSM's write of older entries.
void OpenSmSubnet::OnBlockPosted() {
  block_queued_at_ = Now();
  has_block_at_back_ |= is_routing_;
  if (is_routing_) return;
  cl_qlist_t& queue = opensm_->vl15.rfifo;
  cl_spinlock_acquire(&opensm_->vl15.lock);
  cl_list_item_t* place = cl_qlist_head(&queue);
  while (IsLftSmp(queue, place)) place = cl_qlist_next(place);
  if (place != cl_qlist_end(&queue)) {
    // Another thread may have queued an SMP behind the block.
    const bool is_last = IsLftSmp(queue, cl_qlist_tail(&queue));
    if (is_last) cl_qlist_insert_prev(&queue, place, cl_qlist_remove_tail(&queue));
    has_block_at_back_ |= !is_last;
  }
  cl_spinlock_release(&opensm_->vl15.lock);
}

bool OpenSmSubnet::HasQueuedBlocks() {
  const cl_qlist_t& queue = opensm_->vl15.rfifo;
  cl_spinlock_acquire(&opensm_->vl15.lock);
  has_block_at_back_ &= !cl_is_qlist_empty(&queue);
  const bool has_block = has_block_at_back_ || IsLftSmp(queue, cl_qlist_head(&queue));
  cl_spinlock_release(&opensm_->vl15.lock);
  return has_block;
}

// OpenSM does not say which SMP has timed out. While it has others outstanding, time must tell.
bool OpenSmSubnet::HasBlocksInFlight() {
  if (IsQuiet()) return false;
  if (HasQueuedBlocks()) block_queued_at_ = Now();
  return Now() < block_queued_at_ + SmpLifetime();
}

Clock::duration OpenSmSubnet::SmpLifetime() const {
  const osm_subn_opt_t& options = opensm_->subn.opt;
  const std::chrono::milliseconds timeout(options.transaction_timeout);
  return timeout * (options.transaction_retries + 1) + kTimeoutMargin;
}

void OpenSmSubnet::AvoidRewrite(Guid node) {
  // A new master's flag stands for every switch. It is set again once the LFTs are written.
  if (std::exchange(opensm_->subn.need_update, 0U)) {
    has_cleared_need_update_ = true;
    for (osm_switch_t* handle : ItemsOf<osm_switch_t>(opensm_->subn.sw_guid_tbl)) {
      handle->need_update = std::max(handle->need_update, 1U);
    }
  }
  SwitchOf(*opensm_, node)->need_update = 0;
}

void OpenSmSubnet::OnRoutingEnd() {
  is_routing_ = false;
  if (!std::exchange(has_cleared_need_update_, false)) return;
  opensm_->subn.need_update = 1;
  // Only that flag makes a new master write a switch's common SL-to-VL table unconditionally.
  if (opensm_->subn.opt.use_optimized_slvl) {
    unlock();
    osm_qos_setup(opensm_);
    lock();
  }
}

// OpenSM forgets which engine it uses whenever that engine fails, and then builds multicast trees
// by itself. It also omits to note the error once the engine is set again.
void OpenSmSubnet::KeepEngineAfterFailure() {
  if (!IsFirstEngine()) return;
  opensm_->routing_engine_used = opensm_->routing_engine_list;
  opensm_->subn.subnet_initialization_error = TRUE;
}

void OpenSmSubnet::RequireEngine() { osm_ucast_cache_invalidate(&opensm_->sm.ucast_mgr); }

}  // namespace mapperd::opensm
