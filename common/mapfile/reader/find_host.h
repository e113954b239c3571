// The rules by which a user's text names a host, for the map file and for a peer's host table.
//
// `hosts` is the index to search. It has these methods:
//   Found ByName(std::string_view, std::uint32_t& host)    the whole name or an alias, in any case
//   Found ByAddress(const IpAddress&, std::uint32_t& host)  an address that only one host has
//   std::optional<std::string_view> NameOf(std::uint32_t host)   nothing if it is damaged
// `host` changes only if the result is kYes.
#pragma once

#include "common/mapfile/reader/mapped_file.h"

namespace mapperd::layout {

// Finds a host by its name or IP address. A name with a domain also finds a host whose name has no
// domain: "n1.a.org" finds "n1".
template <typename Hosts>
Found FindBareHost(const Hosts& hosts, const char* text, std::uint32_t& host) {
  std::string_view name = text;
  if (const Found found = hosts.ByName(name, host); found != Found::kNo) return found;
  if (const auto address = ParseIpAddress(text)) return hosts.ByAddress(*address, host);
  if (name.ends_with('.')) {  // The root of the DNS.
    name.remove_suffix(1);
    if (const Found found = hosts.ByName(name, host); found != Found::kNo) return found;
  }
  const std::string_view short_name = ShortName(name);
  std::uint32_t candidate = 0;
  const Found found = short_name == name ? Found::kNo : hosts.ByName(short_name, candidate);
  if (found != Found::kYes) return found;
  const std::optional<std::string_view> own = hosts.NameOf(candidate);
  if (!own) return Found::kDamaged;
  // For example, "n1.a.org" finds "n1", but not "n1.b.org".
  if (own->size() > short_name.size() && SameName(ShortName(*own), short_name)) return Found::kNo;
  host = candidate;
  return Found::kYes;
}

// As FindBareHost, but `text` may start with "CLUSTER/".
template <typename Hosts>
Found FindHost(const Hosts& hosts, std::string_view cluster, const char* text,
               std::uint32_t& host) {
  const std::string_view name = text;
  const std::size_t slash = cluster.size();
  if (name.size() > slash && name[slash] == '/' && SameName(name.substr(0, slash), cluster)) {
    const Found found = FindBareHost(hosts, text + slash + 1, host);
    if (found != Found::kNo) return found;
  }
  return FindBareHost(hosts, text, host);
}

}  // namespace mapperd::layout
