#include "libmapclient/src/choices.h"

#include <algorithm>

namespace mapclient {
namespace {

// NCCL takes names as prefixes unless the list begins with '='.
std::string Exactly(const Words& names) { return names.empty() ? "" : '=' + Join(names); }

// Many releases of libfabric take one prefix of a device's name, and no list.
std::string SharedPrefix(const Words& verbs) {
  if (verbs.empty()) return "";
  const std::string first = verbs.front().substr(0, verbs.front().rfind(':'));
  return {first.begin(), std::ranges::mismatch(first, verbs.back()).in1};
}

// Debian's Open MPI is configured with "pml = ^ucx", which leaves it only TCP. Requiring UCX would
// break a build that lacks it. So this only removes the exclusion, and Open MPI's priorities
// decide.
std::string WithoutUcxExclusion(const std::string& pml) {
  Words excluded = pml.starts_with('^') ? Split(pml, "^,") : Words{};
  return std::erase(excluded, "ucx") > 0 ? '^' + Join(excluded) : "";
}

}  // namespace

std::vector<Choice> Choose(const OwnDevices& own, const std::string& site_pml) {
  const bool has_verbs = !own.verbs.empty();
  const std::string interface = own.interfaces.empty() ? "" : own.interfaces.front();
  return {
      {"FI_SOCKETS_IFACE", interface, {"FI_TCP_IFACE"}},
      {"FI_TCP_IFACE", interface, {"FI_SOCKETS_IFACE"}},
      {"FI_VERBS_DEVICE_NAME", SharedPrefix(own.verbs), {"FI_VERBS_IFACE"}},
      {"NCCL_IB_HCA", Exactly(own.verbs)},
      {"NCCL_SOCKET_IFNAME", Exactly(own.interfaces), {"NCCL_COMM_ID", "NCCL_SOCKET_FAMILY"}},
      {"OMPI_MCA_btl_tcp_if_include",
       Join(own.networks.empty() ? own.interfaces : own.networks),
       {"OMPI_MCA_btl_tcp_if_exclude"}},
      {kPml, has_verbs ? WithoutUcxExclusion(site_pml) : "", {"OMPI_MCA_btl", "OMPI_MCA_mtl"}},
      {"UCX_NET_DEVICES", Join(has_verbs ? own.verbs : own.interfaces)},
  };
}

// UCX needs no variable here, because UCX_NET_DEVICES then names no verbs device.
std::vector<Choice> ChooseTcp() {
  return {{"FI_PROVIDER", "tcp"}, {"NCCL_IB_DISABLE", "1"}, {"OMPI_MCA_btl", "^ofi,openib,uct"}};
}

}  // namespace mapclient
