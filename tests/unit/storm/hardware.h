// The modelled switches, adapters and cables. A link comes up in Init, and only a subnet manager
// makes it Active. A switch forwards by its LFT and MFT, and loses both with its power.
#pragma once

#include <array>
#include <bitset>
#include <functional>

#include "core/fabric/multicast.h"
#include "core/fabric/paths.h"
#include "core/fabric/routes.h"
#include "tests/unit/storm/world.h"

namespace mapperd::storm {

// A place in the machine room. A replaced switch has a new GUID, and the same slot.
using Slot = std::size_t;

// One port of the device in a slot.
struct End {
  Slot slot = 0;
  PortNum port{};

  friend auto operator<=>(const End&, const End&) = default;
};

using Block = std::array<PortNum, kLidsPerBlock>;

struct Lft {
  std::vector<PortNum> entries;
  int top = 0;  // LinearFDBTop.

  PortNum operator[](Lid lid) const {
    return Raw(lid) <= top && Raw(lid) < entries.size() ? entries[Raw(lid)] : kNoRoute;
  }
};

using PortMask = std::bitset<256>;
using Mft = std::array<PortMask, kMulticastTrees>;  // One group for each tree, all in one block.

// The shares of LFT and MFT SMPs that a switch loses, in percent.
struct Loss {
  int requests = 0;
  int answers = 0;     // A Set takes effect all the same.
  int in_transit = 0;  // Of those for other switches.
};

struct Device {
  Node node;                               // Its ports have their states and LIDs, but no peers.
  std::vector<std::optional<End>> cables;  // By port number.
  std::vector<bool> unplugged;
  bool has_power = true;
  Lft lft;
  Mft mft;
  bool port_state_change = false;
  Loss loss;
};

class Hardware {
 public:
  struct Listeners {
    std::function<void(Slot, const Lft& before)> on_lft_changed;
    std::function<void()> on_turns_added;  // By an MFT, or by links that became Active.
    std::function<void(Slot)> on_trap;     // It may yet be lost on its way.
  };

  // Starts cold: every link is in Init, no port has a LID, and every LFT is blank. The subnet
  // manager and the daemon run on the last host.
  explicit Hardware(const Fabric& whole);
  void Listen(Listeners listeners) { listeners_ = std::move(listeners); }

  const std::vector<Device>& devices() const { return devices_; }
  const Device& at(Slot slot) const { return devices_[slot]; }
  const Port& port(End end) const { return at(end.slot).node.port(end.port); }
  // The other end of the cable, whether or not its link is up. Accepts any port number.
  std::optional<End> PeerOf(End end) const;
  bool IsActive(End end) const { return PeerOf(end) && port(end).state == PortState::kActive; }
  std::optional<Slot> SlotOf(Guid node) const;  // Also for a switch that has been replaced.
  std::string NameOf(Slot slot) const {
    return fmt::format("{}#{}", DisplayName(at(slot).node), slot);
  }
  std::string NameOf(End end) const {
    return fmt::format("{}:{}", NameOf(end.slot), Raw(end.port));
  }

  End head() const { return head_; }
  const std::vector<Slot>& switches() const { return switches_; }
  const std::vector<End>& hosts() const { return hosts_; }  // The adapters' ports on switches.
  const std::vector<End>& switch_cables() const { return switch_cables_; }  // By the lesser end.

  // What a discovery from the head finds. The same pointer means that nothing has changed.
  std::shared_ptr<const Fabric> Discover();
  // The slots that a directed route from the head enters, in order. Empty if a link is down.
  std::vector<Slot> Follow(const DirectedRoute& route) const;
  bool Delivers(Slot from, End to) const;  // Whether a switch's LID-routed packet arrives.

  // Faults and repairs.
  void SetPlugged(std::span<const End> cables, bool is_plugged);
  void SetPower(Slot slot, bool has_power);
  void Replace(Slot slot);  // Swaps a switch that has no power for a new one.
  void SetLoss(Slot slot, Loss loss) { devices_[slot].loss = loss; }

  // What a subnet manager does.
  Block ReadBlock(Slot slot, int number) const;
  void WriteBlock(Slot slot, int number, const Block& block);
  void WriteMft(Slot slot, const Mft& mft);
  void SetTop(Slot slot, int top);
  void SetLid(End end, Lid lid);
  void Activate(std::span<const End> links);  // Those that are in Init.
  void ClearPortStateChange(Slot slot) { devices_[slot].port_state_change = false; }
  std::uint64_t blocks_written() const { return blocks_written_; }

 private:
  void TrainLinks();

  std::vector<Device> devices_;
  std::map<Guid, Slot> slots_;
  End head_;
  std::vector<Slot> switches_;
  std::vector<End> hosts_;
  std::vector<End> switch_cables_;
  Listeners listeners_;
  std::shared_ptr<const Fabric> discovered_;  // Null after a change.
  std::uint64_t blocks_written_ = 0;
};

}  // namespace mapperd::storm
