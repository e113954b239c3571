// Keeps the switches' multicast forwarding tables (MFTs) safe together with their LFTs.
//
// OpenSM calls BuildGroup() after each join or leave and in each heavy sweep, and then writes the
// MFTs. Any order of those writes is safe, since old and new entries are parts of the same tree.
// But a mixture of two different trees could send a packet round a loop for ever. So a change of
// trees takes two steps: the old uplinks are removed, and the new ones are added only after the
// switches have confirmed that. The same goes for what an earlier master has left in a switch.
//
// The trees normally come from the daemon, which has verified them with each wave. That proof does
// not cover a removal that stays unconfirmed, or a link that the daemon's map lacks. The plug-in
// then checks for loops itself, and takes away every uplink if it finds one.
//
// Until a daemon sends trees, and while none is connected, the plug-in fits trees to its routes.
#pragma once

#include <map>

#include "mapperd/opensm/logic/extensions.h"
#include "mapperd/opensm/logic/possible_branches.h"

namespace mapperd::opensm {

// Every call needs OpenSM's lock.
class Multicast final : public MulticastSteps {
 public:
  explicit Multicast(MulticastSubnet& subnet) : subnet_(subnet) {}

  // Sets the group's ports in OpenSM's copies of the MFTs, which must have none. Never waits, and
  // may be called while another method does.
  void BuildGroup(Lid mlid);

  std::set<Guid> BeforeWave(const ToPlugin_Wave& wave, const LftChange& change) override;
  std::set<Guid> AfterWave(const LftChange& change, bool all_written) override;
  void OnTablesWritten(const LftChange& change, std::span<const SwitchLink> links) override;
  bool WantsSweep() const override;
  void OnUnknownSwitches(std::span<const Guid> switches,
                         std::span<const SwitchLink> links) override;
  void OnBlankSwitch(Guid node) override { branches_.ForgetStale(node); }
  void Reset() override;
  void OnDaemonLost(const LftChange& change) override;

 private:
  // What a step must be safe with.
  struct Context {
    const LftChange& change;
    std::vector<PortId> down;   // The ends of those of `links_` that have failed. Ascending.
    bool trusts_trees = false;  // So loops are searched for only if a port is stale.
  };

  void Fit(const LftChange& change);
  bool MayAcceptLoops() const;
  std::set<Guid> RemoveUplinks(const MulticastTrees& next, const Context& context);
  std::set<Guid> AddUplinks(const MulticastTrees& next, const Context& context);
  void WithholdAdditions(const Context& context);
  bool IsSafe(const MulticastTrees& trees, const Context& context) const;
  std::vector<PortId> LiveEnds(const Context& context) const;
  std::set<MftBlock> StaleBlocks(const Context& context) const;

  void SetTrees(const MulticastTrees& trees);
  void SetPorts(Lid mlid, std::vector<PortId> ports);
  std::vector<PortId> PortsOf(Lid mlid) const;
  std::set<Guid> Flush(const Context& context, std::chrono::milliseconds timeout);
  std::set<MftBlock> Send(const LftChange& change);
  void CollectConfirmations();
  void OverwriteUnknownBlock(int number);

  MulticastSubnet& subnet_;
  MulticastTrees trees_;
  bool is_incomplete_ = false;                // `trees_` lack uplinks that they should have.
  std::map<Lid, std::vector<PortId>> ports_;  // Of each group, as last built from `trees_`.
  PossibleBranches branches_;
  std::set<MftBlock> unsent_;               // Blocks that have changed in OpenSM's copies.
  std::set<MftBlock> sent_;                 // Since the trees last changed.
  std::map<int, std::vector<Guid>> known_;  // By block: the switches that have been sent it.

  // The links that are Active, or that the last sweep was to make Active. Both are ascending.
  std::vector<SwitchLink> links_;
  std::vector<PortId> link_ends_;
  std::set<PortId> assumed_down_;  // By any wave since the last sweep.
  Routes routes_;                  // As of the last wave or sweep.

  std::optional<MulticastPlan> plan_;                    // Of the wave that is being written.
  std::shared_ptr<const MulticastTrees> daemons_trees_;  // The last that a daemon has sent.
  bool has_daemon_ = false;                              // It sends trees, and is connected.
  // From then on, the groups are connected even if no tree is safe. See MayAcceptLoops().
  Clock::time_point accepts_loops_from_ = kNever;
};

}  // namespace mapperd::opensm
