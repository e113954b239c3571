// The functions of mapclient_peers.h.
#include "libmapclient/src/inquiry.h"
#include "libmapclient/src/records.h"

struct mapc_peer_list {
  std::vector<mapclient::ListedPeer> peers;
};
struct mapc_peer : mapclient::HostTable {};

namespace mapclient {
namespace {

template <typename Handle, typename Work>
mapc_status Open(const char* run_dir, int timeout_ms, Handle** handle, const Work& work) {
  if (!handle) return MAPC_ERR_INVALID;
  return Guarded([&] {
    auto opened = std::make_unique<Handle>();
    const Outcome outcome = work(Inquiry(ChooseRunDir(run_dir), timeout_ms), *opened);
    if (outcome.ok()) *handle = opened.release();
    return outcome.status;
  });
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
  return Open(run_dir, timeout_ms, list, [](const Inquiry& inquiry, mapc_peer_list& opened) {
    return inquiry.ListPeers(opened.peers);
  });
}

void mapc_peer_list_close(mapc_peer_list* list) { delete list; }

const char* mapc_peer_list_name(const mapc_peer_list* list, uint32_t index) {
  return list && index < list->peers.size() ? list->peers[index].name.c_str() : nullptr;
}

mapc_status mapc_peer_open(const char* run_dir, const char* cluster, int timeout_ms,
                           mapc_peer** peer) {
  if (!cluster) return MAPC_ERR_INVALID;
  return Open(run_dir, timeout_ms, peer, [&](const Inquiry& inquiry, mapc_peer& opened) {
    return inquiry.FetchHosts(cluster, opened);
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
  if (!map || !from || !to) return MAPC_ERR_INVALID;
  return Open(run_dir, timeout_ms, reach, [&](const Inquiry& inquiry, mapc_reach& opened) {
    return inquiry.FindReach(map, from, to, opened);
  });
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
