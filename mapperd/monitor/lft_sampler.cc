#include "mapperd/monitor/lft_sampler.h"

#include <algorithm>
#include <utility>

namespace mapperd {

// The LIDs of absent ports are left out, since a wrong entry for them harms nobody.
void LftSampler::Index(const Map& map) {
  entries_by_block_.clear();
  for (const EndPort& end : map.fabric.end_ports()) {
    const bool counts = end.present && IsUnicast(end.lid);
    const auto first = counts ? map.routing.routes.IndexOf({end.guid}) : std::nullopt;
    for (int offset = 0; first && offset < 1 << end.lmc; ++offset) {
      const int lid = Raw(end.lid) + offset;
      entries_by_block_[lid / kLidsPerBlock].push_back({lid, *first + offset});
    }
  }
}

std::size_t LftSampler::rounds_for_all_blocks() const {
  constexpr std::size_t kBlocksInSample = 8;
  return entries_by_block_.size() / kBlocksInSample + 1;
}

std::vector<std::uint16_t> LftSampler::BlocksFor(const Map& map, std::size_t round) {
  if (std::exchange(indexed_epoch_, map.epoch) != map.epoch) Index(map);
  const std::size_t rounds = rounds_for_all_blocks();
  std::vector<std::uint16_t> blocks;
  std::size_t position = 0;
  for (const auto& [block, entries] : entries_by_block_) {
    if (position++ % rounds == round % rounds) blocks.push_back(block);
  }
  return blocks;
}

LftSample LftSampler::Compare(const Map& map, std::span<const Table> tables,
                              std::span<const std::uint16_t> blocks) const {
  LftSample sample;
  for (const Table& table : tables) {
    const std::optional<Row> row = map.fabric.RowOf(table.node);
    if (!row || !table.complete) continue;
    const auto differs = [&](const Entry& entry) {
      const bool is_beyond = std::cmp_greater_equal(entry.lid, table.by_lid.size());
      sample.is_cut_short |= is_beyond;
      const PortNum held = is_beyond ? kNoRoute : table.by_lid[entry.lid];
      return held != (*map.routing.routes.columns[entry.column])[*row];
    };
    const auto has_drifted = [&](std::uint16_t block) {
      return std::ranges::any_of(entries_by_block_.at(block), differs);
    };
    sample.agrees = true;
    if (std::ranges::none_of(blocks, has_drifted)) continue;
    // If one block has drifted then others may have, since a switch can lose its whole LFT.
    for (const auto& [block, entries] : entries_by_block_) {
      sample.differing[table.node].push_back(block);
    }
  }
  sample.agrees &= sample.differing.empty();
  return sample;
}

}  // namespace mapperd
