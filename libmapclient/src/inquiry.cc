#include "libmapclient/src/inquiry.h"

#include <algorithm>
#include <list>
#include <utility>

#include "common/mapfile/reader/map_layout.h"
#include "libmapclient/src/request.h"

namespace mapclient {
namespace {

using namespace mapperd::requests;
using mapperd::layout::SameName;
using Clock = std::chrono::steady_clock;

// A peer must not be able to fill a job's memory.
constexpr std::size_t kMostTableBytes = 128 << 20;

Outcome Failed(mapc_status status) { return {status, mapc_status_text(status)}; }

Outcome Malformed(const std::string& cluster) {
  return {MAPC_ERR_DAMAGED, "the hosts of cluster " + cluster + " are malformed, or too many"};
}

std::size_t BytesIn(const HostTable::Host& host) {
  std::size_t bytes = sizeof(host) + host.name.size();
  for (const auto& port : host.ports) bytes += sizeof(port) + port.device.size();
  for (const auto& address : host.addresses) bytes += sizeof(address) + address.interface.size();
  return bytes;
}

Route OneWay(const mapc_snapshot* map, std::uint64_t from, std::uint64_t to) {
  mapc_path path{};
  switch (mapc_snapshot_path(map, from, to, 0, 0, &path, sizeof(path))) {
    case MAPC_OK:
      return Route::kWorks;
    case MAPC_ERR_UNREACHABLE:
      return Route::kNone;
    case MAPC_ERR_PARTITIONED:
      return Route::kPartitioned;
    default:
      return Route::kUnknown;
  }
}

// `tables` starts with that of `map`, and gains those of peers. Adds the host to `parties`.
Outcome Locate(const Inquiry& inquiry, const mapc_snapshot* map, const std::string& name,
               std::list<HostTable>& tables, std::vector<Party>& parties) {
  std::uint32_t index = 0;
  const mapc_status status = mapc_snapshot_find_name(map, name.c_str(), &index);
  if (status == MAPC_OK) parties.push_back({tables.front(), tables.front().hosts.at(index)});
  if (status != MAPC_ERR_UNKNOWN_HOST) return Failed(status);
  const std::size_t slash = name.find('/');
  const std::string cluster =
      slash == name.npos || slash == 0 ? tables.front().cluster : name.substr(0, slash);
  auto table =
      std::ranges::find_if(tables, [&](auto& one) { return SameName(one.cluster, cluster); });
  if (table == tables.end()) {
    table = tables.emplace(tables.end());
    if (Outcome fetched = inquiry.FetchHosts(cluster, *table); !fetched.ok()) return fetched;
  }
  const auto found = table == tables.begin() ? std::nullopt : FindHost(*table, name);
  if (!found) {
    return {status, "cluster " + cluster + " has no host '" + name.substr(slash + 1) + "'"};
  }
  parties.push_back({*table, table->hosts[*found]});
  return {};
}

}  // namespace

Inquiry::Inquiry(std::filesystem::path run_dir, int timeout_ms)
    : run_dir_(std::move(run_dir)),
      deadline_(Clock::now() +
                (timeout_ms < 0 ? kPatience : std::chrono::milliseconds(timeout_ms))) {}

std::chrono::milliseconds Inquiry::TimeLeft() const {
  return std::chrono::ceil<std::chrono::milliseconds>(deadline_ - Clock::now());
}

Outcome Inquiry::ListPeers(std::vector<ListedPeer>& peers) const {
  const Reply reply = Ask(run_dir_, {Kind::kPeers}, TimeLeft());
  if (reply.code != Code::kOk) return {StatusOf(reply.code), reply.body};
  for (Unpacker all(reply.body); all.has_more();) {
    const std::string bytes = all.Text();
    Unpacker one(bytes);
    peers.push_back({one.Text(), one.Text()});
    if (!one.ok()) return Failed(MAPC_ERR_DAMAGED);
  }
  return {};
}

Outcome Inquiry::FetchPage(const std::string& cluster, std::uint32_t first, HostPage& page) const {
  if (cluster.empty() || cluster.size() > kMaxLabelBytes) return Failed(MAPC_ERR_UNKNOWN_CLUSTER);
  const Reply reply =
      Ask(run_dir_, {Kind::kHosts, cluster, Packer().Number(first).Take()}, TimeLeft());
  if (reply.code == Code::kBusy) return {MAPC_ERR_LIMIT, reply.body};
  if (reply.code == Code::kUnavailable && Clock::now() >= deadline_) {
    return {MAPC_ERR_REMOTE, "no answer from cluster " + cluster + " came in time"};
  }
  if (reply.code != Code::kOk) return {StatusOf(reply.code), reply.body.substr(0, 1024)};
  std::optional<HostPage> read = ReadPage(reply.body);
  if (!read) return Malformed(cluster);
  page = *std::move(read);
  return {};
}

Outcome Inquiry::FetchHosts(const std::string& cluster, HostTable& table) const {
  table = {cluster};
  for (std::size_t bytes = 0; Clock::now() < deadline_;) {
    HostPage page;
    if (Outcome got = FetchPage(cluster, table.hosts.size(), page); !got.ok()) return got;
    if (std::exchange(table.epoch, page.epoch) != page.epoch && !table.hosts.empty()) {
      table.hosts.clear();  // Indexes may have shifted.
      bytes = 0;
      continue;
    }
    for (HostTable::Host& host : page.hosts) {
      bytes += BytesIn(host);
      table.hosts.push_back(std::move(host));
    }
    if (table.hosts.size() == page.total) return {};
    if (page.hosts.empty() || table.hosts.size() > page.total || bytes > kMostTableBytes) {
      return Malformed(cluster);
    }
  }
  return {MAPC_ERR_REMOTE, "the hosts of cluster " + cluster + " did not all come in time"};
}

Outcome Inquiry::FindReach(const mapc_snapshot* map, const std::string& from, const std::string& to,
                           mapc_reach& reach) const {
  std::list<HostTable> tables(1);
  const HostTable& own = tables.front();
  if (const mapc_status read = ReadHostTable(map, tables.front()); read != MAPC_OK) {
    return Failed(read);
  }
  std::vector<Party> parties;
  for (const std::string& name : {from, to}) {
    if (Outcome found = Locate(*this, map, name, tables, parties); !found.ok()) return found;
  }
  const bool is_on_our_fabric = &parties[0].table == &own || &parties[1].table == &own;
  reach = mapclient::FindReach(parties[0], parties[1], [&](std::uint64_t a, std::uint64_t b) {
    return is_on_our_fabric ? std::max(OneWay(map, a, b), OneWay(map, b, a)) : Route::kUnknown;
  });
  return {};
}

}  // namespace mapclient
