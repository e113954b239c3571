#include "tests/unit/storm/partial_view.h"

#include <algorithm>

namespace mapperd::storm {

std::optional<PartialView> ReadSome(const Fabric& known, const Fabric& actual,
                                    const std::set<Guid>& switches) {
  static const Port kUnlinked;
  std::vector<Guid> pending(switches.begin(), switches.end());
  std::erase_if(pending, [&](Guid node) { return !known.RowOf(node); });
  std::set<Guid> visited;
  std::set<Guid> read;
  std::vector<Node> nodes;
  while (!pending.empty()) {
    const Guid guid = pending.back();
    pending.pop_back();
    if (!visited.insert(guid).second) continue;
    const Node* before = known.Find(guid);
    const Node* now = actual.Find(guid);
    if (now == nullptr && before->IsSwitch()) return std::nullopt;
    if (now != nullptr) nodes.push_back(*now);
    if (now != nullptr && now->IsSwitch()) read.insert(guid);
    for (std::size_t number = 1; number < (now ? now : before)->ports.size(); ++number) {
      const Port& was = before ? before->ports[number] : kUnlinked;
      const Port& is = now ? now->ports[number] : kUnlinked;
      if (was.peer == is.peer && was.state == is.state) continue;
      if (was.peer) pending.push_back(was.peer->node);
      if (is.peer) pending.push_back(is.peer->node);
    }
  }
  std::ranges::copy_if(known.nodes(), std::back_inserter(nodes),
                       [&](const Node& node) { return !visited.contains(node.guid); });
  return PartialView{Fabric(std::move(nodes)), std::move(read)};
}

}  // namespace mapperd::storm
