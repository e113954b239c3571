#include "libmapclient/mpi/grow/placement.h"

#include <map>

namespace mapclient::grow {
namespace {

using NamesByIndex = std::map<std::uint32_t, std::string>;

NamesByIndex Find(const mapc_snapshot* map, const Words& names) {
  NamesByIndex found;
  for (const std::string& name : names) {
    std::uint32_t index = MAPC_NONE;
    if (mapc_snapshot_find_name(map, name.c_str(), &index) == MAPC_OK) found.emplace(index, name);
  }
  return found;
}

std::vector<std::uint32_t> Indexes(const NamesByIndex& hosts) {
  std::vector<std::uint32_t> indexes;
  indexes.reserve(hosts.size());
  for (const auto& host : hosts) indexes.push_back(host.first);
  return indexes;
}

}  // namespace

Words PickHosts(const mapc_snapshot* map, const Words& near, const Words& from, int count) {
  const NamesByIndex names = Find(map, from);
  if (std::ssize(names) < count) return {};
  const std::vector<std::uint32_t> used = Indexes(Find(map, near)), free = Indexes(names);
  std::vector<std::uint32_t> picked(count);
  if (mapc_snapshot_pick(map, used.data(), used.size(), free.data(), free.size(), count,
                         picked.data(), nullptr) != MAPC_OK) {
    return {};
  }
  Words hosts;
  for (const std::uint32_t index : picked) hosts.push_back(names.at(index));
  return hosts;
}

Words NamesOfHosts(const mapc_snapshot* map, const Words& names, const Words& hosts) {
  const NamesByIndex wanted = Find(map, hosts);
  Words matching;
  for (const auto& [index, name] : Find(map, names)) {
    if (wanted.contains(index)) matching.push_back(name);
  }
  return matching;
}

}  // namespace mapclient::grow
