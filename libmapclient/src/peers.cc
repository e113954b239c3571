// The functions of mapclient_peers.h.
#include <cstdio>
#include <list>

#include "common/requests/client.h"
#include "libmapclient/src/reach.h"
#include "libmapclient/src/records.h"

struct mapc_peer_list {
  std::vector<mapperd::requests::ListedPeer> peers;
};
struct mapc_peer : mapclient::HostTable {};

namespace mapclient {
namespace {

using mapperd::requests::PeerQuery;
using mapperd::requests::Reply;

// Makes a handle, and has `fill(const PeerQuery&, Handle&)` fill it and return a status.
template <typename Handle, typename Function>
mapc_status OpenWithQuery(const char* run_dir, int timeout_ms, Handle** handle,
                          const Function& fill) {
  return OpenHandle<Handle>(handle, [&](auto& opened) {
    opened = std::make_unique<Handle>();
    return fill(PeerQuery(ChooseRunDir(run_dir), timeout_ms), *opened);
  });
}

Route OneWayRoute(const mapc_snapshot* map, std::uint64_t from, std::uint64_t to) {
  mapc_path path{};
  const mapc_status status = mapc_snapshot_path(map, from, to, 0, 0, &path, sizeof(path));
  if (status == MAPC_ERR_UNREACHABLE) return Route::kMissing;
  if (status == MAPC_ERR_PARTITIONED) return Route::kPartitioned;
  return status == MAPC_OK ? Route::kWorks : Route::kUnknown;
}

// Finds the host `name` in `map` or at a peer, and adds it to `ends`. The first of `tables` is that
// of `map`, and a peer's is added when it is first needed.
mapc_status AddEndpoint(const PeerQuery& query, const mapc_snapshot* map, const std::string& name,
                        std::list<HostTable>& tables, std::vector<Endpoint>& ends,
                        std::string& cause) {
  std::uint32_t index = 0;
  const mapc_status status = mapc_snapshot_find_name(map, name.c_str(), &index);
  if (status == MAPC_OK) ends.push_back({tables.front(), tables.front().hosts.at(index)});
  if (status != MAPC_ERR_UNKNOWN_HOST) return status;
  const std::size_t slash = name.find('/');
  const std::string cluster =
      slash == name.npos || slash == 0 ? tables.front().cluster : name.substr(0, slash);
  auto table = std::ranges::find_if(
      tables, [&](const HostTable& known) { return layout::SameName(known.cluster, cluster); });
  if (table == tables.end()) {
    table = tables.emplace(tables.end());
    const Reply fetched = query.FetchHosts(cluster, *table);
    cause = fetched.body;
    if (!fetched.ok()) return StatusOf(fetched.code);
  }
  const auto found = table == tables.begin() ? std::nullopt : FindHost(*table, name);
  if (!found) {
    cause = "cluster " + cluster + " has no host '" + name.substr(slash + 1) + "'";
    return MAPC_ERR_UNKNOWN_HOST;
  }
  ends.push_back({*table, table->hosts[*found]});
  return MAPC_OK;
}

// Sets `cause` if there is more to say about a failure than its status does.
mapc_status OpenReach(const PeerQuery& query, const mapc_snapshot* map, const char* from,
                      const char* to, mapc_reach& reach, std::string& cause) {
  if (!map || !from || !to) return MAPC_ERR_INVALID;
  std::optional<HostTable> read = mapperd::requests::ReadHostTable(*map);
  if (!read) return MAPC_ERR_DAMAGED;
  std::list<HostTable> tables;
  const HostTable& own = tables.emplace_back(*std::move(read));
  std::vector<Endpoint> ends;
  for (const char* name : {from, to}) {
    MAPC_RETURN_IF_ERROR(AddEndpoint(query, map, name, tables, ends, cause));
  }
  const bool is_on_our_fabric = &ends[0].table == &own || &ends[1].table == &own;
  reach = FindReach(ends[0], ends[1], [&](std::uint64_t a, std::uint64_t b) {
    return is_on_our_fabric ? std::max(OneWayRoute(map, a, b), OneWayRoute(map, b, a))
                            : Route::kUnknown;
  });
  return MAPC_OK;
}

const char* TextAt(const std::vector<std::string>& texts, std::uint32_t index) {
  return index < texts.size() ? texts[index].c_str() : nullptr;
}

const HostTable::Host* HostAt(const mapc_peer* peer, std::uint32_t index) {
  return peer && index < peer->hosts.size() ? &peer->hosts[index] : nullptr;
}

}  // namespace
}  // namespace mapclient

using namespace mapclient;

mapc_status mapc_peer_list_open(const char* run_dir, int timeout_ms, mapc_peer_list** list) {
  return OpenWithQuery(run_dir, timeout_ms, list, [](const PeerQuery& query, auto& opened) {
    return StatusOf(query.ListPeers(opened.peers).code);
  });
}

void mapc_peer_list_close(mapc_peer_list* list) { delete list; }

const char* mapc_peer_list_name(const mapc_peer_list* list, uint32_t index) {
  return list && index < list->peers.size() ? list->peers[index].name.c_str() : nullptr;
}

mapc_status mapc_peer_open(const char* run_dir, const char* cluster, int timeout_ms,
                           mapc_peer** peer) {
  if (!cluster) return MAPC_ERR_INVALID;
  return OpenWithQuery(run_dir, timeout_ms, peer, [&](const PeerQuery& query, mapc_peer& opened) {
    return StatusOf(query.FetchHosts(cluster, opened).code);
  });
}

void mapc_peer_close(mapc_peer* peer) { delete peer; }

mapc_status mapc_peer_info(const mapc_peer* peer, mapc_info* info, size_t size) {
  if (!peer || !info || size < MAPC_SIZE_UP_TO(mapc_info, hosts)) return MAPC_ERR_INVALID;
  return Fill(mapc_info{.cluster = peer->cluster.c_str(),
                        .epoch = peer->epoch,
                        .hosts = static_cast<std::uint32_t>(peer->hosts.size())},
              info, size);
}

mapc_status mapc_peer_host(const mapc_peer* peer, uint32_t index, mapc_host* host, size_t size) {
  const HostTable::Host* found = HostAt(peer, index);
  if (!found || !host || size < MAPC_SIZE_UP_TO(mapc_host, state)) return MAPC_ERR_INVALID;
  return Fill(mapc_host{.name = found->name.c_str(),
                        .present = found->state != MAPC_HOST_DOWN,
                        .ports = static_cast<std::uint32_t>(found->ports.size()),
                        .state = found->state,
                        .addresses = static_cast<std::uint32_t>(found->addresses.size()),
                        .has_agent = found->has_agent},
              host, size);
}

mapc_status mapc_peer_port(const mapc_peer* peer, uint32_t host, uint32_t index, mapc_port* port,
                           size_t size) {
  const HostTable::Host* owner = HostAt(peer, host);
  if (!owner || index >= owner->ports.size() || !port ||
      size < MAPC_SIZE_UP_TO(mapc_port, drained)) {
    return MAPC_ERR_INVALID;
  }
  const HostTable::Port& found = owner->ports[index];
  return Fill(mapc_port{.guid = found.guid,
                        .leaf_name = "",
                        .device = found.device.c_str(),
                        .lid = found.lid,
                        .state = found.state,
                        .number = found.number,
                        .has_verbs = found.has_verbs,
                        .drained = found.drained,
                        .pci_address = "",
                        .numa_node = -1},
              port, size);
}

mapc_status mapc_peer_address(const mapc_peer* peer, uint32_t host, uint32_t index,
                              mapc_address* address, size_t size) {
  const HostTable::Host* owner = HostAt(peer, host);
  if (!owner || index >= owner->addresses.size() || !address ||
      size < MAPC_SIZE_UP_TO(mapc_address, is_ipv6)) {
    return MAPC_ERR_INVALID;
  }
  const HostTable::Address& found = owner->addresses[index];
  return Fill(mapc_address{.interface = found.interface.c_str(),
                           .text = found.text.c_str(),
                           .prefix_length = found.prefix_length,
                           .network = found.network,
                           .port = found.port,
                           .is_ipv6 = found.is_ipv6()},
              address, size);
}

mapc_status mapc_peer_find_name(const mapc_peer* peer, const char* name, uint32_t* host) {
  if (!peer || !name || !host) return MAPC_ERR_INVALID;
  return Guarded([&] {
    const std::optional<std::uint32_t> found = FindHost(*peer, name);
    if (found) *host = *found;
    return found ? MAPC_OK : MAPC_ERR_UNKNOWN_HOST;
  });
}

mapc_status mapc_reach_open(const mapc_snapshot* map, const char* run_dir, const char* from,
                            const char* to, int timeout_ms, mapc_reach** reach) {
  return mapc_reach_open_with_cause(map, run_dir, from, to, timeout_ms, reach, nullptr, 0);
}

mapc_status mapc_reach_open_with_cause(const mapc_snapshot* map, const char* run_dir,
                                       const char* from, const char* to, int timeout_ms,
                                       mapc_reach** reach, char* cause, size_t cause_size) {
  std::string text;
  const mapc_status status =
      OpenWithQuery(run_dir, timeout_ms, reach, [&](const PeerQuery& query, mapc_reach& opened) {
        return OpenReach(query, map, from, to, opened, text);
      });
  if (status != MAPC_OK && cause) {
    std::snprintf(cause, cause_size, "%s", text.empty() ? mapc_status_text(status) : text.c_str());
  }
  return status;
}

void mapc_reach_close(mapc_reach* reach) { delete reach; }

mapc_status mapc_reach_get(const mapc_reach* reach, mapc_reach_answer* answer, size_t size) {
  if (!reach || !answer || size < MAPC_SIZE_UP_TO(mapc_reach_answer, text)) return MAPC_ERR_INVALID;
  return Fill(mapc_reach_answer{reach->kind, reach->cause, reach->verified, reach->text.c_str()},
              answer, size);
}

mapc_status mapc_reach_get_end(const mapc_reach* reach, uint32_t end, mapc_reach_end* used,
                               size_t size) {
  if (!reach || end > 1 || !used || size < MAPC_SIZE_UP_TO(mapc_reach_end, network)) {
    return MAPC_ERR_INVALID;
  }
  const mapc_reach::End& found = reach->ends[end];
  return Fill(mapc_reach_end{found.name.c_str(), found.devices.c_str(), found.interface.c_str(),
                             found.address.c_str(), found.network.c_str()},
              used, size);
}

const char* mapc_reach_setting(const mapc_reach* reach, uint32_t end, uint32_t index) {
  return reach && end <= 1 ? TextAt(reach->ends[end].settings, index) : nullptr;
}

const char* mapc_reach_note(const mapc_reach* reach, uint32_t index) {
  return reach ? TextAt(reach->notes, index) : nullptr;
}
