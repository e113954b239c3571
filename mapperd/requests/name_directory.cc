#include "mapperd/requests/name_directory.h"

#include <set>

namespace mapperd::requests {
namespace {

auto KeyOf(const NameEntry& entry, RegistryId registry) {
  return std::tuple(std::string_view(entry.user), std::string_view(entry.name),
                    -static_cast<std::int64_t>(entry.granted_at_ms), registry);
}

bool MaySee(const UserRequest& caller, const NameEntry& entry) {
  const bool is_peer = !caller.origin.empty();
  // These names connect the parts of one job, as when it grows. With one, a peer could change it.
  if (is_peer && entry.name.starts_with("mapperd-")) return false;
  // On another cluster, the same uid is somebody else.
  const bool is_identified = !is_peer || !caller.user.starts_with('#');
  return entry.is_shared || (is_identified && entry.user == caller.user);
}

}  // namespace

void NameDirectory::OnReports(std::span<const Bytes> reports, Instant now) {
  Expire(now);
  std::set<RegistryId> live;
  for (const Bytes& bytes : reports) {
    const auto [id, version] = PeekAtVersion(*bytes);
    live.insert(id);
    const auto known = nodes_.find(id);
    if (known != nodes_.end() && version <= known->second.names->version) continue;
    if (auto names = UnpackPublishedNames(*bytes)) Update(*std::move(names), now);
  }
  for (auto& [id, node] : nodes_) {
    if (live.contains(id)) {
      node.missing_since.reset();
    } else if (!node.missing_since) {
      MarkMissing(node, now);
    }
  }
}

void NameDirectory::Update(PublishedNames names, Instant now) {
  const auto [found, is_new] = nodes_.try_emplace(names.registry);
  Node& node = found->second;
  if (!is_new && names.version <= node.names->version) return;
  if (is_new || node.missing_since) MarkMissing(node, now);
  if (!is_new) RemoveFromIndex(*node.names);
  snapshot_.reset();
  node.names = std::make_shared<const PublishedNames>(std::move(names));
  for (const NameEntry& entry : node.names->entries) {
    index_.emplace(KeyOf(entry, found->first), &entry);
    usage_.Add(entry);
  }
}

void NameDirectory::MarkMissing(Node& node, Instant now) {
  node.missing_since = now;
  next_expiry_ = std::min(next_expiry_, now + kGracePeriod);
}

void NameDirectory::RemoveFromIndex(const PublishedNames& names) {
  Usage freed;
  for (const NameEntry& entry : names.entries) {
    index_.erase(KeyOf(entry, names.registry));
    freed.Add(entry);
  }
  usage_ = {usage_.entries - freed.entries, usage_.bytes - freed.bytes};
}

void NameDirectory::Expire(Instant now) {
  if (now < next_expiry_) return;
  next_expiry_ = Instant::max();
  std::erase_if(nodes_, [&](const auto& entry) {
    const Node& node = entry.second;
    if (!node.missing_since) return false;
    const Instant expires_at = *node.missing_since + kGracePeriod;
    if (now < expires_at) {
      next_expiry_ = std::min(next_expiry_, expires_at);
      return false;
    }
    RemoveFromIndex(*node.names);
    snapshot_.reset();
    return true;
  });
}

const NameEntry* NameDirectory::Find(std::string_view user, std::string_view name) const {
  const auto first = index_.lower_bound({user, name, INT64_MIN, RegistryId{}});
  if (first == index_.end()) return nullptr;
  const NameEntry* entry = first->second;
  return entry->user == user && entry->name == name ? entry : nullptr;
}

Reply NameDirectory::Answer(const UserRequest& request, Instant now, Time wall_time) {
  Expire(now);
  const Kind kind = request.request.kind;
  if (kind == Kind::kLookUp) return LookUp(request, now);
  Unpacker from(request.request.body);
  std::optional<PublishedNames> names = UnpackPublishedNames(from.Text());
  std::optional<NameEntry> entry = UnpackNameEntry(from.Text());
  if (!names || (kind == Kind::kClaim && !entry)) return MalformedRequest();
  Update(*names, now);
  if (kind != Kind::kClaim) return {};
  return Claim(*std::move(names), *std::move(entry), now, wall_time);
}

Reply NameDirectory::Claim(PublishedNames names, NameEntry entry, Instant now, Time wall_time) {
  if (Find(entry.user, entry.name)) return NameTaken(entry);
  if (now < rebuilt_at_) return StillRebuilding();
  Usage of_user;
  of_user.Add(entry);
  for (auto other = index_.lower_bound({entry.user, "", INT64_MIN, RegistryId{}});
       other != index_.end() && other->second->user == entry.user; ++other) {
    of_user.Add(*other->second);
  }
  Usage of_cluster = usage_;
  of_cluster.Add(entry);
  for (const Reply& reply :
       {CheckNodeCanAdd(names, entry), CheckQuota(of_user, kUserQuota, "a user"),
        CheckQuota(of_cluster, kClusterQuota, "the cluster")}) {
    if (!reply.ok()) return reply;
  }
  entry.granted_at_ms = std::max<std::int64_t>(wall_time.time_since_epoch().count(), 0);
  Reply granted{.body = Packer().Number(entry.granted_at_ms).Take()};
  names.entries.push_back(std::move(entry));
  ++names.version;
  Update(std::move(names), now);
  return granted;
}

Reply NameDirectory::LookUp(const UserRequest& request, Instant now) const {
  Unpacker from(request.request.body);
  const std::string name = from.Text();
  const std::string owner = from.Text();
  if (!from.ok() || !IsValidName(name)) return MalformedRequest();
  const NameEntry* entry = Find(owner.empty() ? request.user : owner, name);
  if (entry && MaySee(request, *entry)) return {.body = entry->port};
  if (now < rebuilt_at_) return StillRebuilding();
  return {Code::kUnknownName, "no such port name is published for this user"};
}

std::shared_ptr<const NameSnapshot> NameDirectory::Snapshot(Instant now) {
  Expire(now);
  if (now < rebuilt_at_) return nullptr;
  if (snapshot_) return snapshot_;
  NameSnapshot snapshot;
  for (const auto& [id, node] : nodes_) snapshot.push_back(node.names);
  return snapshot_ = std::make_shared<const NameSnapshot>(std::move(snapshot));
}

Reply StillRebuilding() { return {Code::kBusy, "a new coordinator is gathering the port names"}; }

Reply ListNames(const NameSnapshot& snapshot, const UserRequest& request) {
  std::vector<std::pair<const NameEntry*, const PublishedNames*>> rows;
  for (const auto& names : snapshot) {
    for (const NameEntry& entry : names->entries) rows.emplace_back(&entry, names.get());
  }
  std::ranges::sort(rows, {},
                    [](const auto& row) { return KeyOf(*row.first, row.second->registry); });
  Packer to;
  const NameEntry* previous = nullptr;
  for (const auto& [entry, names] : rows) {
    if (previous && previous->user == entry->user && previous->name == entry->name) continue;
    previous = entry;
    if (MaySee(request, *entry)) to.Text(Pack(*entry)).Text(names->host);
  }
  return {.body = to.Take()};
}

}  // namespace mapperd::requests
