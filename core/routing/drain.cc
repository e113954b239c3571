#include "core/routing/drain.h"

#include "core/routing/graph.h"

namespace mapperd {

std::vector<Guid> CutOffBy(const Map& map, const Policy& policy) {
  using routing::Graph;
  using routing::Usability;
  Map drained = map;
  drained.policy = policy;
  const std::vector<Row> before = Graph(map).Components(Usability::kGood);
  const std::vector<Row> after = Graph(drained).Components(Usability::kGood);

  std::vector<const EndPort*> others;
  std::vector<std::size_t> size(after.size());
  for (const EndPort& end : map.fabric.end_ports()) {
    if (!end.present || !end.row || end.role == EndPort::Role::kAggregation ||
        policy.drained_nodes.contains(end.id.node)) {
      continue;
    }
    others.push_back(&end);
    // The hosts of a drained leaf never count as the largest part, however many they are.
    if (!policy.drained_nodes.contains(map.fabric.switches()[*end.row])) ++size[after[*end.row]];
  }
  std::vector<Row> largest = before;  // For each old component, a row of its largest new part.
  for (Row row = 0; row < after.size(); ++row) {
    if (size[after[row]] > size[after[largest[before[row]]]]) largest[before[row]] = row;
  }
  std::vector<Guid> cut_off;
  for (const EndPort* end : others) {
    if (after[*end->row] != after[largest[before[*end->row]]]) cut_off.push_back(end->id.node);
  }
  return cut_off;
}

}  // namespace mapperd
