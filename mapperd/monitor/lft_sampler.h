// Chooses the LFT blocks that a background sample reads, and compares them with the map. Pure.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "core/fabric/map.h"
#include "core/install/install_request.h"

namespace mapperd {

struct LftSample {
  bool agrees = false;        // Some blocks were read, and none differs.
  Blocks differing;           // For each switch that differs, all of its blocks in use.
  bool is_cut_short = false;  // A switch's LinearFDBTop is below a LID in use.
};

class LftSampler {
 public:
  // The few blocks that this round reads from every switch.
  std::vector<std::uint16_t> BlocksFor(const Map& map, std::size_t round);
  // Compares `blocks` of the tables with `map`, which must be that of the last BlocksFor().
  LftSample Compare(const Map& map, std::span<const Table> tables,
                    std::span<const std::uint16_t> blocks) const;
  std::size_t rounds_for_all_blocks() const;

 private:
  struct Entry {
    int lid = 0;
    std::size_t column = 0;  // In the routes of the map.
  };

  void Index(const Map& map);

  Epoch indexed_epoch_{};
  std::map<std::uint16_t, std::vector<Entry>> entries_by_block_;
};

}  // namespace mapperd
