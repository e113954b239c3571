#include "core/verify/columns.h"

namespace mapperd::verify {

std::vector<const EndPort*> OwnersOfColumns(const Fabric& fabric) {
  std::vector<const EndPort*> owners;
  owners.reserve(fabric.end_ports().size());
  for (const EndPort& end : fabric.end_ports()) {
    if (end.row) owners.insert(owners.end(), std::size_t{1} << end.lmc, &end);
  }
  return owners;
}

Senders::Senders(const Fabric& fabric) : hosts(fabric.switches().size()) {
  for (const EndPort& end : fabric.end_ports()) {
    if (IsPresentHost(end) && end.row) ++hosts[*end.row];
  }
  for (Row row = 0; row < hosts.size(); ++row) {
    if (hosts[row] > 0) leaves.push_back(row);
  }
}

void FindChangedRows(const Entries& old, const Entries& now, std::vector<Row>& rows) {
  constexpr std::size_t kRun = 64;  // A repair leaves most runs of 64 entries unchanged.
  rows.clear();
  for (std::size_t start = 0; start < now.size(); start += kRun) {
    const std::size_t length = std::min(kRun, now.size() - start);
    if (std::memcmp(&old[start], &now[start], length) == 0) continue;
    for (Row row = start; row < start + length; ++row) {
      if (old[row] != now[row]) rows.push_back(row);
    }
  }
}

}  // namespace mapperd::verify
