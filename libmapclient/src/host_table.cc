// In a page each host, port and address is a text of its own, so that each can gain fields.
#include "libmapclient/src/host_table.h"

#include <algorithm>
#include <limits>

#include "common/mapfile/reader/map_layout.h"
#include "common/requests/message.h"

namespace mapclient {
namespace {

namespace layout = mapperd::layout;
using mapperd::requests::Packer;
using mapperd::requests::Unpacker;

constexpr std::uint32_t kMostHosts = 1 << 17;  // Absent ones may outnumber a subnet's LIDs.
constexpr std::size_t kMostOfOneHost = 256;    // Ports, and addresses. Further ones are left out.
constexpr std::size_t kMostTextBytes = 1024;

mapc_status ReadHost(const mapc_snapshot* map, std::uint32_t index, HostTable::Host& host) {
  mapc_host found{};
  mapc_status status = mapc_snapshot_host(map, index, &found, sizeof(found));
  if (status != MAPC_OK) return status;
  host = {found.name, found.state, found.has_agent != 0};
  for (std::uint32_t i = 0; i < found.ports && i < kMostOfOneHost; ++i) {
    mapc_port port{};
    status = mapc_snapshot_port(map, index, i, &port, sizeof(port));
    if (status != MAPC_OK) return status;
    host.ports.push_back({port.guid, port.lid, port.state, port.number, port.has_verbs != 0,
                          port.drained != 0, port.device});
  }
  for (std::uint32_t i = 0; i < found.addresses && i < kMostOfOneHost; ++i) {
    mapc_address address{};
    status = mapc_snapshot_address(map, index, i, &address, sizeof(address));
    if (status != MAPC_OK) return status;
    host.addresses.push_back({address.interface, address.text, address.prefix_length,
                              address.network,
                              address.port < host.ports.size() ? address.port : MAPC_NONE});
  }
  return MAPC_OK;
}

std::string Cut(const std::string& text) { return text.substr(0, kMostTextBytes); }

std::string Pack(const HostTable::Host& host) {
  Packer to;
  to.Text(Cut(host.name)).Number(host.state).Number(host.has_agent).Number(host.ports.size());
  for (const HostTable::Port& port : host.ports) {
    Packer one;
    one.Number(port.guid).Number(port.lid).Number(port.state).Number(port.number);
    to.Text(one.Number(port.has_verbs).Number(port.drained).Text(Cut(port.device)).Take());
  }
  to.Number(host.addresses.size());
  for (const HostTable::Address& address : host.addresses) {
    Packer one;
    one.Text(Cut(address.interface)).Text(address.text).Number(address.prefix_length);
    to.Text(one.Number(address.network).Number(address.port).Take());
  }
  return to.Take();
}

template <typename Number>
void Unpack(Unpacker& from, Number& number) {
  number = from.Number(std::numeric_limits<Number>::max());
}

void Unpack(Unpacker& from, std::string& text) {
  constexpr char kDigits[] = "0123456789abcdef";
  for (const unsigned char byte : from.Text(kMostTextBytes)) {
    if (byte >= ' ' && byte <= '~') {
      text += static_cast<char>(byte);
    } else {
      text += {'\\', 'x', kDigits[byte >> 4], kDigits[byte & 15]};
    }
  }
}

template <typename... Values>
bool UnpackAll(Unpacker& from, Values&... values) {
  (Unpack(from, values), ...);
  return from.ok();
}

bool UnpackPort(std::string_view bytes, HostTable::Port& port) {
  Unpacker from(bytes);
  return UnpackAll(from, port.guid, port.lid, port.state, port.number, port.has_verbs, port.drained,
                   port.device);
}

bool UnpackAddress(std::string_view bytes, std::size_t ports, HostTable::Address& address) {
  Unpacker from(bytes);
  return UnpackAll(from, address.interface, address.text, address.prefix_length, address.network,
                   address.port) &&
         layout::ParseIpAddress(address.text.c_str()) &&
         address.prefix_length <= (address.is_ipv6() ? 128U : 32U) &&
         (address.port == MAPC_NONE || address.port < ports);
}

bool UnpackHost(std::string_view bytes, HostTable::Host& host) {
  Unpacker from(bytes);
  UnpackAll(from, host.name, host.state, host.has_agent);
  host.ports.resize(from.Number(kMostOfOneHost));
  for (HostTable::Port& port : host.ports) {
    if (!UnpackPort(from.Text(), port)) return false;
  }
  host.addresses.resize(from.Number(kMostOfOneHost));
  for (HostTable::Address& address : host.addresses) {
    if (!UnpackAddress(from.Text(), host.ports.size(), address)) return false;
  }
  return from.ok() && !host.name.empty();
}

template <typename Test>
std::optional<std::uint32_t> OnlyHost(const HostTable& table, const Test& test) {
  if (std::ranges::count_if(table.hosts, test) != 1) return std::nullopt;
  return std::ranges::find_if(table.hosts, test) - table.hosts.begin();
}

}  // namespace

mapc_status ReadHostTable(const mapc_snapshot* map, HostTable& table) {
  mapc_info info{};
  mapc_status status = mapc_snapshot_info(map, &info, sizeof(info));
  if (status != MAPC_OK) return status;
  table = {info.cluster, info.epoch, std::vector<HostTable::Host>(info.hosts)};
  for (std::uint32_t i = 0; status == MAPC_OK && i < info.hosts; ++i) {
    status = ReadHost(map, i, table.hosts[i]);
  }
  return status;
}

std::optional<std::uint32_t> FindHost(const HostTable& table, std::string_view name) {
  const std::string own = table.cluster + '/';
  if (layout::SameName(name.substr(0, own.size()), own)) name.remove_prefix(own.size());
  if (const auto bytes = layout::ParseIpAddress(std::string(name).c_str())) {
    return OnlyHost(table, [&](const HostTable::Host& host) {
      return std::ranges::count(host.addresses, *bytes, &HostTable::Address::bytes) > 0;
    });
  }
  const auto is_exact = [&](const HostTable::Host& host) {
    return layout::SameName(host.name, name);
  };
  if (const auto exact = OnlyHost(table, is_exact)) return exact;
  return OnlyHost(table, [&](const HostTable::Host& host) {
    return layout::SameName(layout::ShortName(host.name), name) ||
           layout::SameName(host.name, layout::ShortName(name));
  });
}

mapc_status WritePage(const mapc_snapshot* map, std::uint32_t first, std::size_t enough_bytes,
                      std::string& page) {
  mapc_info info{};
  mapc_status status = mapc_snapshot_info(map, &info, sizeof(info));
  page = Packer().Number(info.epoch).Number(info.hosts).Take();
  HostTable::Host host;
  for (std::uint32_t i = first; status == MAPC_OK && i < info.hosts; ++i) {
    status = ReadHost(map, i, host);
    page += Packer().Text(Pack(host)).Take();
    if (page.size() >= enough_bytes) break;
  }
  return status;
}

std::optional<HostPage> ReadPage(std::string_view bytes) {
  Unpacker from(bytes);
  HostPage page{from.Number(), static_cast<std::uint32_t>(from.Number(kMostHosts))};
  while (from.has_more()) {
    if (page.hosts.size() == page.total || !UnpackHost(from.Text(), page.hosts.emplace_back())) {
      return std::nullopt;
    }
  }
  if (!from.ok()) return std::nullopt;
  return page;
}

}  // namespace mapclient
