// Turns a map into the tables file of map_layout.h, or into an overlay on an earlier one.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "mapperd/edition/map_layout.h"
#include "mapperd/fabric/map.h"

namespace mapperd::layout {

// All that a tables file depends on. The routes must be aligned.
struct Tables {
  explicit Tables(const Map& map);

  std::vector<Switch> switches;
  std::vector<Cable> cables;
  std::vector<Column> columns;
};
std::string TablesImage(const Tables& tables);

// The records in which some tables differ from a tables file, by ascending index.
struct Overlay {
  std::vector<std::uint32_t> cable_indexes;
  std::vector<Cable> cables;
  std::vector<std::uint32_t> entry_indexes;
  std::vector<PortNum> entries;
  std::vector<Column> columns;  // Those that were compared, to spare comparing them again.
};
std::string OverlayImage(const Map& map, const Overlay& overlay,
                         std::span<const std::uint8_t> port_states);

// A tables file, whose bytes must outlive this. One that cannot be read fits no tables.
class TablesBase {
 public:
  TablesBase() = default;
  explicit TablesBase(std::string_view image);

  // Nothing if the shapes differ, or more than `limit` bytes do. `last` is an earlier result on
  // this file, or empty.
  std::optional<Overlay> Differences(const Tables& tables, const Overlay& last,
                                     std::size_t limit) const;

 private:
  std::optional<std::string_view> switches_, cables_, entries_;
};

}  // namespace mapperd::layout
