// The ports between switches that the MFTs may hold. A port that the present trees lack is "stale"
// until its switch has confirmed a later write. Pure.
#pragma once

#include <set>

#include "mapperd/opensm/logic/link_loops.h"
#include "mapperd/opensm/logic/multicast_subnet.h"

namespace mapperd::opensm {

class PossibleBranches {
 public:
  void Add(Lid mlid, PortId port);  // It must be a port of the present trees.
  void AddUnknown(MftBlock block) { unknown_.insert(block); }  // It may hold any port.
  void SetTrees(const MulticastTrees& trees);
  void Confirm(MftBlock block);  // The block now has no port but those of the present trees.
  void ForgetStale(Guid node);

  // The blocks that may hold a stale port among `ends`, which are ascending.
  std::set<MftBlock> StaleBlocks(std::span<const PortId> ends) const;
  bool has_stale_ports() const { return !stale_.empty() || !unknown_.empty(); }
  // The ports of `trees`, together with the stale ports among `ends`.
  PortsByTree With(const MulticastTrees& trees, std::span<const PortId> ends) const;

 private:
  struct Branch {
    MftBlock block;
    std::size_t tree = 0;
    PortNum port{};

    friend auto operator<=>(const Branch&, const Branch&) = default;
  };

  std::set<Branch> current_;
  std::set<Branch> stale_;
  std::set<MftBlock> unknown_;
};

}  // namespace mapperd::opensm
