// Keeps the switches' multicast forwarding tables (MFTs) safe together with their LFTs.
//
// OpenSM calls BuildGroup() after each join or leave and in each heavy sweep, and then writes the
// MFTs. Any order of those writes is safe, since old and new entries are parts of the same tree.
// But a mixture of two different trees could send a packet round a loop for ever. So a change of
// trees takes two steps: the old uplinks are removed, and the new ones are added only after the
// switches have confirmed that.
//
// The trees normally come from the daemon, with each wave. Until one sends some, and while none is
// connected, the plug-in fits trees to the routes that it holds.
#pragma once

#include <map>
#include <tuple>

#include "core/fabric/multicast.h"
#include "mapperd/opensm/logic/extensions.h"
#include "mapperd/opensm/logic/multicast_subnet.h"

namespace mapperd::opensm {

// Every call needs OpenSM's lock.
class Multicast final : public MulticastSteps {
 public:
  explicit Multicast(MulticastSubnet& subnet) : subnet_(subnet) {}

  // Sets the group's ports in OpenSM's copies of the MFTs, which must have none. Never waits, and
  // may be called while another method does.
  void BuildGroup(Lid mlid);

  std::set<Guid> BeforeWave(const ToPlugin_Wave& wave, const SwitchPaths& paths) override;
  std::set<Guid> AfterWave(const ToPlugin_Wave& wave, const SwitchPaths& paths,
                           const Routes& routes, bool all_written) override;
  void OnTablesWritten(const Routes& routes) override;
  void Reset() override;
  void OnDaemonLost(const Routes& routes) override;

 private:
  // What to do if no tree is safe with the routes: keep the present trees, or connect the groups.
  enum class IfUnsafe { kKeep, kConnect };
  // What the plug-in's own trees were fitted to.
  struct FitInputs {
    Routes routes;
    std::vector<std::tuple<PortId, PortId, bool>> links;  // Both ends, and whether it is good.

    friend bool operator==(const FitInputs&, const FitInputs&) = default;
  };

  // A null `paths` stands for OpenSM's own directed routes to all switches.
  void Fit(const Routes& routes, const SwitchPaths* paths, IfUnsafe if_unsafe);
  void RemoveUplinks(const MulticastPlan& plan, const SwitchPaths* paths);
  std::set<Guid> AddUplinks(const MulticastPlan& plan, const SwitchPaths* paths);
  std::set<MftBlock> Rebuild(const MulticastTrees& trees);
  std::set<MftBlock> AwaitRemovals(const std::set<MftBlock>& sent,
                                   std::chrono::milliseconds patience);
  std::set<MftBlock> Send(const std::set<MftBlock>& blocks, const SwitchPaths* paths);
  std::vector<PortId> PortsOf(Lid mlid) const;
  void OverwriteUnknownBlock(int number);

  MulticastSubnet& subnet_;
  MulticastTrees trees_;
  std::map<Lid, std::vector<PortId>> ports_;  // Of each group, as last built from `trees_`.
  std::set<MftBlock> removals_;               // Blocks that may still hold a removed uplink.
  std::set<MftBlock> unsent_;               // Blocks that changed while their switches had no path.
  std::map<int, std::vector<Guid>> known_;  // By block: the switches that have been sent it.
  std::optional<MulticastPlan> plan_;       // Of the wave that is being written.
  bool has_daemons_trees_ = false;          // And that daemon is still connected.
  bool is_incomplete_ = false;              // Uplinks were removed, and none added since.
  std::optional<FitInputs> fitted_to_;
};

}  // namespace mapperd::opensm
