// Turns a map into the tables file of map_layout.h, or into an overlay on an earlier one.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/mapfile/reader/map_layout.h"
#include "core/fabric/map.h"

namespace mapperd::layout {

// All that a tables file depends on.
struct Tables {
  Tables() = default;
  Tables(const Fabric& fabric, std::vector<Column> routes);
  void SetCables(const Fabric& fabric, Row row);

  std::vector<Switch> switches;
  std::vector<Cable> cables;
  std::vector<Column> columns;
};
std::string TablesImage(const Tables& tables);

// The records in which some tables differ from a tables file.
struct Overlay {
  std::vector<std::uint32_t> cable_indexes;
  std::vector<Cable> cables;
  std::vector<std::uint32_t> column_indexes;
  std::vector<std::uint32_t> column_starts = {0};
  std::vector<std::uint16_t> rows;
  std::vector<PortNum> entries;
};
std::string OverlayImage(const Map& map, const Overlay& overlay);

// A tables file, whose bytes must outlive this. One that cannot be read fits no tables.
class TablesBase {
 public:
  TablesBase() = default;
  explicit TablesBase(std::string_view image);

  // Nothing if the shapes differ, or more than `limit` bytes do. `last` is the result for
  // `last_columns`, which may be none, and spares comparing those again.
  std::optional<Overlay> Differences(const Tables& tables, const std::vector<Column>& last_columns,
                                     const Overlay& last, std::size_t limit) const;

 private:
  std::optional<std::string_view> switches_, cables_, entries_;
};

}  // namespace mapperd::layout
