// One node's management agent, as far as a real agent differs from ibsim's: what it refuses, what
// it remembers, and what it answers. Timing is not its concern.
#pragma once

#include <map>
#include <optional>
#include <random>
#include <vector>

#include "core/fabric/ids.h"
#include "tools/sim/model/packet.h"

namespace mapperd::test {

// What becomes of a request that a node serves.
struct Verdict {
  enum class Action : std::uint8_t {
    kExecute,        // ibsim acts on it and answers.
    kExecuteSilent,  // Likewise, but the answer is lost.
    kAnswer,         // It is answered with `status`, and ibsim does not see it.
    kLose,
    kKeyViolation,
  };
  Action action = Action::kExecute;
  std::uint16_t status = 0;
};

// Wherever a method takes `entry`, that is the port by which the request came in.
class NodeAgent {
 public:
  explicit NodeAgent(const NodeSettings& settings) : settings_(settings) {}

  void set_is_switch(bool is_switch) { is_switch_ = is_switch; }
  const NodeSettings& settings() const { return settings_; }
  void set_settings(const NodeSettings& settings) { settings_ = settings; }
  AdaptiveRouting adaptive_routing() const { return adaptive_routing_; }
  void set_adaptive_routing(AdaptiveRouting state) { adaptive_routing_ = state; }
  void AddFault(const RequestFault& fault) { faults_.push_back(fault); }
  void ClearFaults() { faults_.clear(); }
  void SetMKey(PortNum port, std::uint64_t key);
  void ResetPorts();
  void CountVl15Drop(PortNum entry) { ++ports_[entry].vl15_dropped; }

  Verdict Judge(const Packet& request, PortNum entry, Program program, std::mt19937& random);
  // Returns `request` as ibsim should get it.
  Packet ForIbsim(Packet request, PortNum entry) const;
  // Takes note of a Set that ibsim has accepted.
  void Remember(const Packet& set, PortNum entry);
  // Turns ibsim's answer, or a blank answer, into this node's.
  void Complete(const Packet& request, PortNum entry, Packet& answer) const;

  // The trap about a switch's port. None before a subnet manager has given the switch a LID.
  std::optional<Packet> Trap(int number, PortNum port) const;

 private:
  struct PortMemory {
    std::optional<std::array<std::uint8_t, 64>> written;  // The latest Set of PortInfo.
    // Whether "all that are supported" was enabled: widths, speeds and extended speeds.
    std::array<bool, 3> enables_all{};
    std::uint8_t link_down_default = 0;
    std::uint64_t m_key = 0;
    std::uint8_t protection = 0;
    std::uint64_t key_violations = 0;
    std::uint64_t vl15_dropped = 0;
  };

  const PortMemory& MemoryOf(PortNum port) const;
  PortNum EndPort(PortNum entry) const { return is_switch_ ? PortNum{0} : entry; }
  PortNum PortAskedFor(const Packet& request, PortNum entry) const;
  bool ViolatesKey(const Packet& request, PortNum entry);
  std::optional<Verdict> TakeFault(const Packet& request, Program program);
  void RememberPortInfo(std::span<const std::uint8_t> data, PortNum port);
  void CompletePortInfo(const Packet& request, PortNum port, std::span<std::uint8_t> data) const;
  void Rewrite(std::uint16_t attribute, PortNum port, std::span<std::uint8_t> data) const;

  NodeSettings settings_;
  bool is_switch_ = false;
  AdaptiveRouting adaptive_routing_ = AdaptiveRouting::kOff;
  std::vector<RequestFault> faults_;
  std::map<PortNum, PortMemory> ports_;
  std::optional<std::uint16_t> multicast_top_;
};

// Returns true with a probability of `percent`.
bool Happens(int percent, std::mt19937& random);

}  // namespace mapperd::test
