// OpenSM's multicast groups and tables, as the plug-in's multicast logic sees them.
#pragma once

#include <map>

#include "mapperd/opensm/logic/multicast_subnet.h"

struct osm_opensm;

namespace mapperd::opensm {

class OpenSmMulticast final : public MulticastSubnet {
 public:
  explicit OpenSmMulticast(osm_opensm* opensm) : opensm_(opensm) {}

  // Receives the switches' answers about their MFTs from now on, in place of OpenSM. Call it before
  // the first sweep. This object must then outlive OpenSM's dispatcher. Returns false on failure.
  bool ReceiveAnswers();

  Clock::time_point Now() const override { return Clock::now(); }
  void Warn(const std::string& text) const override;
  std::vector<Guid> Switches() const override;
  Map Cabling() const override;
  std::vector<PortId> MembersOf(Lid mlid) const override;
  void ClearGroup(Lid mlid, Guid node) override;
  void AddPort(Lid mlid, PortId port) override;
  bool WriteBlock(MftBlock block, const DirectedRoute* route) override;
  bool IsAboveTop(MftBlock block) const override;
  void RequestMftUpdate() override;
  std::set<MftBlock> Await(std::set<MftBlock> blocks, std::chrono::milliseconds timeout) override;

 private:
  static void OnAnswer(void* self, void* wrapped_mad) noexcept;

  osm_opensm* opensm_;
  // These need OpenSM's lock. One SMP holds a block's entries for 16 ports, which are a "position".
  // For each position of a block, this has the number of the last write until that is answered.
  std::map<MftBlock, std::map<int, int>> unconfirmed_;
  int last_write_ = 1;  // OpenSM's own writes all have the number 1.
};

}  // namespace mapperd::opensm
