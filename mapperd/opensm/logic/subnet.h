// What the plug-in's logic needs of OpenSM. OpenSmSubnet implements it for the real OpenSM, and the
// simulation implements it for modelled switches. No call waits.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/base/clock.h"
#include "core/fabric/path_rules.h"
#include "mapperd/opensm/protocol/address.h"

namespace mapperd::opensm {

// OpenSM's state of one switch, valid until OpenSM's lock is released. Both LFTs are indexed by LID
// and hold whole blocks. They are empty until OpenSM has first prepared to route the switch, and
// again once it has dropped the switch and found it anew.
struct Switch {
  Guid node{};
  std::span<PortNum> wanted;    // new_lft: what the next sweep writes, and the SA reports.
  std::span<PortNum> answered;  // lft: the switch's last answers. A block in flight is zeros.
  int top = 0;                  // Its LinearFDBTop, if this sweep has found it.
  bool is_active = false;       // It has an Active link.
  bool changed = false;         // Its PortStateChange was set at this sweep.
  bool rewrite = false;         // This sweep is to write its whole LFT, changed or not.
};

// A link between two switches.
struct SwitchLink {
  PortId first;  // The lesser end.
  PortId second;
  bool is_active = false;  // At both ends.

  friend auto operator<=>(const SwitchLink&, const SwitchLink&) = default;
};

class Subnet {
 public:
  virtual ~Subnet() = default;

  virtual Clock::time_point Now() const = 0;
  virtual void Log(const std::string& text) const = 0;
  virtual void Warn(const std::string& text) const = 0;  // To the system log too.

  virtual Guid port() const = 0;
  virtual bool IsMaster() const = 0;
  virtual bool HasFoundOtherMaster() const = 0;  // In the last discovery.
  virtual bool IsExiting() const = 0;            // OpenSM is freeing its state in order to exit.
  virtual bool IsFirstEngine() const = 0;  // Whether mapperd is first in OpenSM's routing_engine.
  // Turns off the settings that would let other routes replace ours. The first call returns a
  // message for each such setting, and later calls do nothing.
  virtual std::vector<std::string> OverrideSettings() = 0;

  virtual void StartSweep() = 0;  // A heavy one, after the current sweep if there is one.
  // Whether a trap or StartSweep() has asked for a heavy sweep whose discovery has not begun.
  virtual bool IsSweepDue() const = 0;
  // After the current sweep, asks each switch whether it has changed, and sweeps if one has.
  virtual void StartLightSweep() = 0;
  // Whether the next sweep must be a heavy one, as after a Set that has failed.
  virtual bool NeedsHeavySweep() const = 0;
  // Makes OpenSM start no sweep for a trap, or undoes that. Returns whether traps now start none
  // for this reason, which is never so if OpenSM's release or its settings rule local sweeps out.
  virtual bool SuppressSweepsOnTraps(bool is_wanted) = 0;

  virtual std::vector<Switch> Switches() const = 0;  // Ascending.
  virtual std::optional<Switch> FindSwitch(Guid node) const = 0;
  virtual std::vector<SwitchLink> Links() const = 0;  // Those that this sweep has found.
  // The ports that are or may be Active, and whose links this sweep has not found for lack of an
  // answer. OpenSM is about to take them down.
  virtual std::vector<PortId> PortsWithSilentPeers() const = 0;
  // The ports that OpenSM has marked unhealthy, after repeated traps 129 to 131. Ascending.
  virtual std::vector<PortId> UnhealthyPorts() const = 0;
  // Makes this sweep leave these ports in the state that they have, be it Init or Active. Call it
  // once the sweep has written the LFTs.
  virtual void KeepPortStates(std::span<const PortId> ports) = 0;

  virtual std::vector<Address> PresentAddresses() const = 0;
  // From guid2lid, which keeps absent ports too.
  virtual std::vector<Address> ReservedAddresses() const = 0;
  // The LIDs that this sweep is about to assign. Returns nothing if a port is not in guid2lid yet.
  virtual std::optional<std::vector<Address>> ComingAddresses() const = 0;
  // Adds each of `addresses` to guid2lid, unless its port or its LIDs are already in use. The
  // entries survive OpenSM's change from standby to master.
  virtual void Reserve(std::span<const Address> addresses) = 0;
  virtual PathRules Rules() const = 0;  // As the SA applies them, for adapters' present ports.

  // Makes the switch's two LFTs reach its LinearFDBTop. New entries are kNoRoute.
  virtual void AllocateTables(Guid node) = 0;
  // Each sends one SMP, with OpenSM's own timeout and retries, and by OpenSM's own directed route
  // if `route` is null. WriteBlock sends the block as `wanted` has it now. The switch's answer
  // replaces the block in `answered`. A lost SMP changes nothing.
  virtual void ReadBlock(Guid node, int block, const DirectedRoute* route) = 0;
  virtual void WriteBlock(Guid node, int block, const DirectedRoute* route) = 0;
  // False only if every SMP of ReadBlock and WriteBlock has been answered or has timed out.
  virtual bool HasBlocksInFlight() = 0;
  virtual Clock::duration SmpLifetime() const = 0;  // OpenSM's timeout, with all the retries.
  // Makes this sweep write only those blocks of the switch that differ, despite Switch::rewrite.
  virtual void AvoidRewrite(Guid node) = 0;

  // Whether the switches and their cables are as they were when the hop tables were filled.
  virtual bool AreHopsCurrent() const = 0;
  // Makes this sweep run the routing engine. The plug-in keeps OpenSM's unicast cache on, so a
  // sweep without this call keeps `wanted` and the hop tables, and writes the blocks that differ.
  virtual void RequireEngine() = 0;
};

}  // namespace mapperd::opensm
