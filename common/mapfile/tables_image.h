// Turns a map into the tables file of map_layout.h, or into an overlay on an earlier tables file.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/mapfile/reader/map_layout.h"
#include "core/fabric/map.h"

namespace mapperd::layout {

// Everything that a tables file contains.
struct Tables {
  Tables() = default;
  Tables(const Fabric& fabric, std::vector<Column> routes);
  void SetCables(const Fabric& fabric, Row row);

  std::vector<Switch> switches;
  std::vector<Cable> cables;
  std::vector<Column> columns;
};
std::string TablesImage(const Tables& tables);

// The records in which a map's tables differ from a tables file. layout::Kind describes each list.
struct Overlay {
  std::vector<std::uint32_t> cable_indexes;
  std::vector<Cable> cables;
  std::vector<std::uint32_t> column_indexes;
  std::vector<std::uint32_t> column_starts = {0};
  std::vector<std::uint16_t> rows;
  std::vector<PortNum> entries;
};
std::string OverlayImage(const Map& map, const Overlay& overlay);

// A view of a tables file, whose bytes must outlive this object. If the file cannot be read,
// Differences() always returns nothing.
class TablesBase {
 public:
  TablesBase() = default;
  explicit TablesBase(std::string_view image);

  // Returns the overlay that turns the file into `tables`. Returns nothing if the switches or the
  // number of columns differ, or if the overlay would exceed `limit` bytes.
  //
  // `last` is the previous result, which was for `last_columns`. A column that has not changed
  // since then is not compared again. Both may be empty.
  std::optional<Overlay> Differences(const Tables& tables, const std::vector<Column>& last_columns,
                                     const Overlay& last, std::size_t limit) const;

 private:
  std::optional<std::string_view> switches_, cables_, entries_;
};

}  // namespace mapperd::layout
