#include "core/fabric/routes.h"

#include <algorithm>

namespace mapperd {

std::optional<std::size_t> Routes::IndexOf(Destination destination) const {
  const auto found = std::ranges::lower_bound(destinations, destination);
  if (found == destinations.end() || *found != destination) return std::nullopt;
  return found - destinations.begin();
}

bool operator==(const Routes& a, const Routes& b) {
  return a.switches == b.switches && a.destinations == b.destinations && a.unread == b.unread &&
         std::ranges::equal(a.columns, b.columns, SameColumn);
}

bool IsBlank(const Routes& routes) {
  return std::ranges::all_of(routes.columns, [](const Column& column) {
    return std::ranges::all_of(*column, [](PortNum port) { return port == kNoRoute; });
  });
}

std::vector<Destination> DestinationsOf(const Fabric& fabric) {
  std::vector<Destination> destinations;
  destinations.reserve(fabric.end_ports().size());
  for (const EndPort& end : fabric.end_ports()) {
    if (!end.row) continue;
    for (int offset = 0; offset < 1 << end.lmc; ++offset) {
      destinations.push_back({end.guid, static_cast<std::uint8_t>(offset)});
    }
  }
  return destinations;
}

bool IsAligned(const Routes& routes, const Fabric& fabric) {
  return std::ranges::equal(routes.switches, fabric.switches()) &&
         routes.columns.size() == routes.destinations.size() &&
         routes.destinations == DestinationsOf(fabric);
}

Routes Align(const Routes& routes, const Fabric& fabric) {
  return Align(routes, fabric.switches(), DestinationsOf(fabric));
}

Routes Align(const Routes& routes, std::span<const Guid> switches,
             std::vector<Destination> destinations) {
  const bool same_rows = std::ranges::equal(routes.switches, switches);
  if (same_rows && destinations == routes.destinations) return routes;

  Routes aligned{.switches = {switches.begin(), switches.end()},
                 .destinations = std::move(destinations)};
  std::ranges::set_intersection(routes.unread, switches, std::back_inserter(aligned.unread));
  std::vector<std::pair<Row, Row>> kept_rows;  // The new row, then the old row.
  for (Row row = 0; row < switches.size(); ++row) {
    const auto old = std::ranges::lower_bound(routes.switches, switches[row]);
    if (old != routes.switches.end() && *old == switches[row]) {
      kept_rows.emplace_back(row, old - routes.switches.begin());
    }
  }
  const Column blank = MakeColumn(Entries(switches.size(), kNoRoute));
  for (const Destination& destination : aligned.destinations) {
    const auto old = routes.IndexOf(destination);
    if (!old || same_rows) {
      aligned.columns.push_back(old ? routes.columns[*old] : blank);
      continue;
    }
    Entries entries = *blank;
    for (const auto& [row, old_row] : kept_rows) entries[row] = (*routes.columns[*old])[old_row];
    aligned.columns.push_back(MakeColumn(std::move(entries)));
  }
  return aligned;
}

std::vector<Lid> LidsOf(const Fabric& fabric, std::span<const Destination> destinations) {
  std::vector<Lid> lids(destinations.size());
  std::vector<bool> taken(kMaxLid + 1);
  for (const bool present : {true, false}) {
    for (std::size_t i = 0; i < destinations.size(); ++i) {
      const EndPort* end = fabric.FindEndPort(destinations[i].port);
      if (!end || end->present != present || !IsUnicast(end->lid)) continue;
      const int lid = Raw(end->lid) + destinations[i].offset;
      if (lid > kMaxLid || taken[lid]) continue;
      taken[lid] = true;
      lids[i] = static_cast<Lid>(lid);
    }
  }
  return lids;
}

Routes RoutesFromTables(const Fabric& fabric, std::span<const Table> tables) {
  Routes routes{.switches = {fabric.switches().begin(), fabric.switches().end()},
                .destinations = DestinationsOf(fabric)};
  std::vector<const Table*> by_row(routes.switches.size());
  for (const Table& table : tables) {
    if (const auto row = fabric.RowOf(table.node)) by_row[*row] = &table;
  }
  for (Row row = 0; row < by_row.size(); ++row) {
    if (!fabric.SwitchAt(row).absent_since && !(by_row[row] && by_row[row]->complete)) {
      routes.unread.push_back(routes.switches[row]);
    }
  }
  for (const Lid lid : LidsOf(fabric, routes.destinations)) {
    Entries entries(by_row.size(), kNoRoute);
    for (Row row = 0; lid != Lid{} && row < by_row.size(); ++row) {
      if (by_row[row] && Raw(lid) < by_row[row]->by_lid.size()) {
        entries[row] = by_row[row]->by_lid[Raw(lid)];
      }
    }
    routes.columns.push_back(MakeColumn(std::move(entries)));
  }
  return routes;
}

std::vector<Write> Difference(const Routes& from, const Routes& to) {
  std::vector<Write> writes;
  for (std::uint32_t column = 0; column < to.columns.size(); ++column) {
    if (SameColumn(from.columns[column], to.columns[column])) continue;
    const Entries& before = *from.columns[column];
    const Entries& after = *to.columns[column];
    for (Row row = 0; row < after.size(); ++row) {
      if (before[row] != after[row]) writes.push_back({column, row, after[row]});
    }
  }
  return writes;
}

Routes Apply(Routes routes, std::span<const Write> writes) {
  for (std::size_t i = 0; i < writes.size();) {
    const std::uint32_t column = writes[i].column;
    Entries entries = *routes.columns[column];
    for (; i < writes.size() && writes[i].column == column; ++i) {
      entries[writes[i].row] = writes[i].port;
    }
    routes.columns[column] = MakeColumn(std::move(entries));
  }
  return routes;
}

}  // namespace mapperd
