#include "mapperd/edition/tables_image.h"

#include <algorithm>
#include <cstring>

#include "mapperd/edition/image.h"
#include "mapperd/edition/mapped_file.h"

namespace mapperd::layout {
namespace {

// Lists the records that differ from those of `base` at `first` and on.
template <typename Record>
void Compare(std::string_view base, std::size_t first, const std::vector<Record>& records,
             std::vector<std::uint32_t>& indexes, std::vector<Record>& differing) {
  constexpr std::size_t kStride = 32;  // Equal stretches are skipped this many records at a time.
  const auto same = [&](std::size_t at, std::size_t count) {
    return std::memcmp(&base[(first + at) * sizeof(Record)], &records[at],
                       count * sizeof(Record)) == 0;
  };
  for (std::size_t start = 0; start < records.size(); start += kStride) {
    const std::size_t end = std::min(start + kStride, records.size());
    if (end - start == kStride && same(start, kStride)) continue;
    for (std::size_t at = start; at < end; ++at) {
      if (same(at, 1)) continue;
      indexes.push_back(first + at);
      differing.push_back(records[at]);
    }
  }
}

std::size_t SizeOf(const Overlay& overlay) {
  return BytesOf(overlay.cable_indexes).size() + BytesOf(overlay.cables).size() +
         BytesOf(overlay.entry_indexes).size() + overlay.entries.size();
}

}  // namespace

Tables::Tables(const Map& map) : columns(map.routing.routes.columns) {
  const Fabric& fabric = map.fabric;
  std::uint32_t first_cable = 0;
  for (Row row = 0; row < fabric.switches().size(); ++row) {
    const Node& node = fabric.SwitchAt(row);
    switches.push_back(
        {Raw(node.guid), first_cable, static_cast<std::uint32_t>(node.ports.size())});
    first_cable += node.ports.size();
  }
  cables.resize(first_cable);
  for (Row row = 0; row < switches.size(); ++row) {
    Cable* cable = &cables[switches[row].first_cable];
    for (const mapperd::Port& near : fabric.SwitchAt(row).ports) {
      if (const auto peer_row = near.LinkIsUp() ? fabric.RowOf(near.peer->node) : std::nullopt) {
        const mapperd::Port& far = fabric.SwitchAt(*peer_row).port(near.peer->port);
        *cable = {.peer_row = *peer_row,
                  .megabits_per_second = Agreed(MegabitsPerSecond(near), MegabitsPerSecond(far)),
                  .mtu = Agreed(near.mtu, far.mtu),
                  .peer_port = Raw(near.peer->port)};
      }
      ++cable;
    }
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

std::string OverlayImage(const Map& map, const Overlay& overlay,
                         std::span<const std::uint8_t> port_states) {
  std::vector<Row> unread;
  for (const Guid node : map.routing.routes.unread) unread.push_back(*map.fabric.RowOf(node));
  ImageBuilder builder;
  builder.Add(Kind::kPortStates, port_states);
  builder.Add(Kind::kUnreadRows, unread);
  builder.Add(Kind::kCableIndexes, overlay.cable_indexes);
  builder.Add(Kind::kCables, overlay.cables);
  builder.Add(Kind::kEntryIndexes, overlay.entry_indexes);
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

std::optional<Overlay> TablesBase::Differences(const Tables& tables, const Overlay& last,
                                               std::size_t limit) const {
  const std::size_t rows = tables.switches.size();
  if (!cables_ || !entries_ || switches_ != BytesOf(tables.switches) ||
      cables_->size() != BytesOf(tables.cables).size() ||
      entries_->size() != rows * tables.columns.size()) {
    return std::nullopt;
  }
  Overlay overlay{.columns = tables.columns};
  Compare(*cables_, 0, tables.cables, overlay.cable_indexes, overlay.cables);
  std::size_t next = 0;  // Among the entries of `last`.
  for (std::size_t column = 0; column < tables.columns.size(); ++column) {
    const bool known =
        column < last.columns.size() && last.columns[column] == tables.columns[column];
    for (; next < last.entries.size() && last.entry_indexes[next] < (column + 1) * rows; ++next) {
      if (!known) continue;
      overlay.entry_indexes.push_back(last.entry_indexes[next]);
      overlay.entries.push_back(last.entries[next]);
    }
    if (!known) {
      Compare(*entries_, column * rows, *tables.columns[column], overlay.entry_indexes,
              overlay.entries);
    }
    if (SizeOf(overlay) > limit) return std::nullopt;
  }
  return overlay;
}

}  // namespace mapperd::layout
