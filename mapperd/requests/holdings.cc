#include "mapperd/requests/holdings.h"

#include "fmt/core.h"

namespace mapperd::requests {

Reply CheckLimit(Usage usage, Usage limit, std::string_view whom) {
  if (usage.IsWithin(limit)) return {};
  return {Code::kLimit, fmt::format("{} may have {} port names, of {} KiB in all", whom,
                                    limit.entries, limit.bytes >> 10)};
}

Reply Taken(const Entry& entry) {
  return {Code::kTaken, fmt::format("{} has published {} already", entry.user, entry.name)};
}

Reply CheckRoom(const Holdings& holdings, const Entry& entry) {
  Usage of_user;
  of_user.Add(entry);
  Usage of_node = of_user;
  for (const Entry& held : holdings.entries) {
    of_node.Add(held);
    // One person may have thousands of nameless uids, for containers. They all share one quota.
    const bool are_nameless = held.user.starts_with('#') && entry.user.starts_with('#');
    if (held.user != entry.user && !are_nameless) continue;
    if (held.user == entry.user && held.name == entry.name) return Taken(entry);
    of_user.Add(held);
  }
  const Reply reply = CheckLimit(of_user, kForUserOnNode, "on one node, a user");
  return reply.code == Code::kOk ? CheckLimit(of_node, kForNode, "a node") : reply;
}

std::string Pack(const Holdings& holdings) {
  Packer to;
  to.Number(static_cast<std::uint64_t>(holdings.holder)).Number(holdings.version);
  to.Text(holdings.host.substr(0, kMaxLabelBytes)).Number(holdings.entries.size());
  for (const Entry& entry : holdings.entries) to.Text(Pack(entry));
  return to.Take();
}

std::optional<Holdings> UnpackHoldings(std::string_view bytes) {
  Unpacker from(bytes);
  Holdings holdings{HolderId{from.Number()}, from.Number(INT64_MAX), from.Text(kMaxLabelBytes)};
  for (std::size_t left = from.Number(kForNode.entries); left > 0; --left) {
    std::optional<Entry> entry = UnpackEntry(from.Text());
    if (!entry) return std::nullopt;
    holdings.entries.push_back(*std::move(entry));
  }
  if (!from.ok()) return std::nullopt;
  return holdings;
}

std::pair<HolderId, std::uint64_t> PeekAtVersion(std::string_view bytes) {
  Unpacker from(bytes);
  return {HolderId{from.Number()}, from.Number()};
}

}  // namespace mapperd::requests
