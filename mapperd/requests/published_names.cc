#include "mapperd/requests/published_names.h"

#include "fmt/core.h"

namespace mapperd::requests {

Reply CheckQuota(Usage usage, Usage quota, std::string_view who) {
  if (usage.entries <= quota.entries && usage.bytes <= quota.bytes) return {};
  return {Code::kLimit, fmt::format("{} may have {} port names, of {} KiB in all", who,
                                    quota.entries, quota.bytes >> 10)};
}

Reply NameTaken(const NameEntry& entry) {
  return {Code::kTaken, fmt::format("{} has published {} already", entry.user, entry.name)};
}

Reply CheckNodeCanAdd(const PublishedNames& names, const NameEntry& entry) {
  Usage of_user;
  of_user.Add(entry);
  Usage of_node = of_user;
  for (const NameEntry& other : names.entries) {
    if (other.user == entry.user && other.name == entry.name) return NameTaken(entry);
    of_node.Add(other);
    // One person may have thousands of nameless uids, for containers. They all share one quota.
    const bool are_nameless = other.user.starts_with('#') && entry.user.starts_with('#');
    if (other.user == entry.user || are_nameless) of_user.Add(other);
  }
  const Reply reply = CheckQuota(of_user, kUserOnNodeQuota, "on one node, a user");
  return reply.ok() ? CheckQuota(of_node, kNodeQuota, "a node") : reply;
}

std::string Pack(const PublishedNames& names) {
  Packer to;
  to.Number(static_cast<std::uint64_t>(names.registry)).Number(names.version);
  to.Text(names.host.substr(0, kMaxLabelBytes)).Number(names.entries.size());
  for (const NameEntry& entry : names.entries) to.Text(Pack(entry));
  return to.Take();
}

std::optional<PublishedNames> UnpackPublishedNames(std::string_view bytes) {
  Unpacker from(bytes);
  PublishedNames names{RegistryId{from.Number()}, from.Number(INT64_MAX),
                       from.Text(kMaxLabelBytes)};
  for (std::size_t left = from.Number(kNodeQuota.entries); left > 0; --left) {
    std::optional<NameEntry> entry = UnpackNameEntry(from.Text());
    if (!entry) return std::nullopt;
    names.entries.push_back(*std::move(entry));
  }
  if (!from.ok()) return std::nullopt;
  return names;
}

std::pair<RegistryId, std::uint64_t> PeekAtVersion(std::string_view bytes) {
  Unpacker from(bytes);
  return {RegistryId{from.Number()}, from.Number()};
}

}  // namespace mapperd::requests
