#include "common/mapfile/tables_image.h"

#include <algorithm>
#include <cstring>

#include "common/mapfile/image_builder.h"
#include "common/mapfile/reader/mapped_file.h"

namespace mapperd::layout {
namespace {

// Compares `records` with the records at the start of `base`, and appends those that differ, with
// their indexes.
template <typename Record, typename Index>
void Compare(std::string_view base, const std::vector<Record>& records, std::vector<Index>& indexes,
             std::vector<Record>& differing) {
  constexpr std::size_t kStride = 32;  // Equal records are skipped this many at a time.
  const auto same = [&](std::size_t at, std::size_t count) {
    return std::memcmp(&base[at * sizeof(Record)], &records[at], count * sizeof(Record)) == 0;
  };
  for (std::size_t start = 0; start < records.size(); start += kStride) {
    const std::size_t end = std::min(start + kStride, records.size());
    if (end - start == kStride && same(start, kStride)) continue;
    for (std::size_t at = start; at < end; ++at) {
      if (same(at, 1)) continue;
      indexes.push_back(at);
      differing.push_back(records[at]);
    }
  }
}

std::size_t SizeOf(const Overlay& overlay) {
  return BytesOf(overlay.cable_indexes).size() + BytesOf(overlay.cables).size() +
         2 * BytesOf(overlay.column_indexes).size() + BytesOf(overlay.rows).size() +
         overlay.entries.size();
}

}  // namespace

Tables::Tables(const Fabric& fabric, std::vector<Column> routes) : columns(std::move(routes)) {
  for (Row row = 0; row < fabric.switches().size(); ++row) {
    const Node& node = fabric.SwitchAt(row);
    switches.push_back({.guid = Raw(node.guid),
                        .first_cable = static_cast<std::uint32_t>(cables.size()),
                        .cables = static_cast<std::uint32_t>(node.ports.size())});
    cables.resize(cables.size() + node.ports.size());
    SetCables(fabric, row);
  }
}

void Tables::SetCables(const Fabric& fabric, Row row) {
  std::size_t index = switches[row].first_cable;
  for (const mapperd::Port& near : fabric.SwitchAt(row).ports) {
    Cable& cable = cables[index++] = {};
    const auto peer_row = near.LinkIsUp() ? fabric.RowOf(near.peer->node) : std::nullopt;
    if (!peer_row) continue;
    const mapperd::Port& far = fabric.SwitchAt(*peer_row).port(near.peer->port);
    cable = {.peer_row = *peer_row,
             .megabits_per_second = LinkValue(MegabitsPerSecond(near), MegabitsPerSecond(far)),
             .mtu = LinkValue(near.mtu, far.mtu),
             .peer_port = Raw(near.peer->port),
             .rate = LinkValue(RateOf(near), RateOf(far))};
  }
}

std::string TablesImage(const Tables& tables) {
  ImageBuilder builder;
  builder.Add(Kind::kSwitches, tables.switches);
  builder.Add(Kind::kCables, tables.cables);
  std::vector<std::string_view> entries;
  entries.reserve(tables.columns.size());
  for (const Column& column : tables.columns) entries.push_back(BytesOf(*column));
  builder.Add({.kind = Kind::kEntries, .stride = 1}, std::move(entries));
  return std::move(builder).Finish();
}

std::string OverlayImage(const Map& map, const Overlay& overlay) {
  std::vector<Row> unread;
  unread.reserve(map.routing.routes.unread.size());
  for (const Guid node : map.routing.routes.unread) unread.push_back(*map.fabric.RowOf(node));
  ImageBuilder builder;
  builder.Add(Kind::kUnreadRows, unread);
  builder.Add(Kind::kCableIndexes, overlay.cable_indexes);
  builder.Add(Kind::kCables, overlay.cables);
  builder.Add(Kind::kColumnIndexes, overlay.column_indexes);
  builder.Add(Kind::kColumnStarts, overlay.column_starts);
  builder.Add(Kind::kEntryRows, overlay.rows);
  builder.Add(Kind::kEntries, overlay.entries);
  return std::move(builder).Finish();
}

TablesBase::TablesBase(std::string_view image) {
  MappedFile file;
  if (file.View(image) != Opened::kOk) return;
  switches_ = file.Bytes(Kind::kSwitches);
  cables_ = file.Bytes(Kind::kCables);
  entries_ = file.Bytes(Kind::kEntries);
}

std::optional<Overlay> TablesBase::Differences(const Tables& tables,
                                               const std::vector<Column>& last_columns,
                                               const Overlay& last, std::size_t limit) const {
  const std::size_t rows = tables.switches.size();
  if (rows > UINT16_MAX || !cables_ || !entries_ || switches_ != BytesOf(tables.switches) ||
      cables_->size() != BytesOf(tables.cables).size() ||
      entries_->size() != rows * tables.columns.size()) {
    return std::nullopt;
  }
  Overlay overlay;
  Compare(*cables_, tables.cables, overlay.cable_indexes, overlay.cables);
  std::size_t next = 0;  // An index into last.column_indexes.
  for (std::size_t column = 0; column < tables.columns.size(); ++column) {
    const std::size_t begin = last.column_starts[next];
    if (next < last.column_indexes.size() && last.column_indexes[next] == column) ++next;
    if (column < last_columns.size() && last_columns[column] == tables.columns[column]) {
      for (std::size_t at = begin; at < last.column_starts[next]; ++at) {
        overlay.rows.push_back(last.rows[at]);
        overlay.entries.push_back(last.entries[at]);
      }
    } else {
      Compare(entries_->substr(column * rows), *tables.columns[column], overlay.rows,
              overlay.entries);
    }
    if (overlay.rows.size() > overlay.column_starts.back()) {
      overlay.column_indexes.push_back(column);
      overlay.column_starts.push_back(overlay.rows.size());
    }
    if (SizeOf(overlay) > limit) return std::nullopt;
  }
  return overlay;
}

}  // namespace mapperd::layout
