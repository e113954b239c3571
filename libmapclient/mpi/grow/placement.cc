#include "libmapclient/mpi/grow/placement.h"

#include <map>
#include <ranges>

namespace mapclient::grow {
namespace {

using NamesByIndex = std::map<std::uint32_t, std::string>;

NamesByIndex Find(const Snapshot& map, const Words& names) {
  NamesByIndex found;
  for (const std::string& name : names) {
    if (const auto index = map.FindName(name)) found.emplace(*index, name);
  }
  return found;
}

std::vector<std::uint32_t> Indexes(const NamesByIndex& hosts) {
  const auto indexes = std::views::keys(hosts);
  return {indexes.begin(), indexes.end()};
}

}  // namespace

Words PickHosts(const Snapshot& map, const Words& near, const Words& from, int count) {
  const NamesByIndex names = Find(map, from);
  if (std::ssize(names) < count) return {};
  const std::vector<std::uint32_t> free = Indexes(names);
  const auto picked = map.Pick(count, Indexes(Find(map, near)), &free);
  if (!picked) return {};
  Words hosts;
  for (const std::uint32_t index : *picked) hosts.push_back(names.at(index));
  return hosts;
}

Words NamesOfHosts(const Snapshot& map, const Words& names, const Words& hosts) {
  const NamesByIndex wanted = Find(map, hosts);
  Words matching;
  for (const auto& [index, name] : Find(map, names)) {
    if (wanted.contains(index)) matching.push_back(name);
  }
  return matching;
}

}  // namespace mapclient::grow
