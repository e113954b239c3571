// mapctl pick: the healthy hosts that are closest to a job's.
#include "absl/strings/numbers.h"
#include "core/formats/host_list.h"
#include "tools/mapctl/host_option.h"
#include "tools/mapctl/output.h"
#include "tools/mapctl/snapshot.h"

namespace mapperd::mapctl {
namespace {

using Indexes = std::vector<std::uint32_t>;

absl::Status Failure(mapc_status status) { return absl::DataLossError(mapc_status_text(status)); }

// A host to choose from that the map lacks is only not chosen. One to be near is a mistake.
absl::StatusOr<Indexes> Find(const Snapshot& map, const std::vector<ListedHost>& hosts,
                             bool are_near) {
  Indexes indexes;
  Suggester suggester(map);
  for (const ListedHost& host : hosts) {
    std::uint32_t index = 0;
    const mapc_status status = mapc_snapshot_find_name(map.get(), host.name.c_str(), &index);
    if (status == MAPC_OK) indexes.push_back(index);
    if (status == MAPC_OK) continue;
    if (status != MAPC_ERR_UNKNOWN_HOST) return Failure(status);
    const std::string message = host.name + " is unknown to the map" + suggester.For(host.name);
    if (are_near) return absl::NotFoundError(message);
    Remark(message);
  }
  return indexes;
}

absl::Status Print(const mapc_snapshot* map, const Indexes& picked, bool json) {
  std::vector<Json> hosts;
  for (const std::uint32_t index : picked) {
    mapc_host host;
    mapc_port port;
    mapc_status status = mapc_snapshot_host(map, index, &host, sizeof(host));
    if (status == MAPC_OK) status = mapc_snapshot_port(map, index, 0, &port, sizeof(port));
    if (status != MAPC_OK) return Failure(status);
    if (!json) PrintLine(host.name);
    hosts.emplace_back(Json{{"name", host.name}, {"leaf", port.leaf_name}});
  }
  if (json) PrintJson({{"hosts", std::move(hosts)}});
  return absl::OkStatus();
}

}  // namespace

Result RunPick(const PickOptions& options) {
  std::size_t count = 0;
  if (!absl::SimpleAtoi(options.words[0], &count) || count == 0 || count > kMaxListedHosts) {
    return WrongCall(
        fmt::format("'{}' is no number of hosts from 1 to {}", options.words[0], kMaxListedHosts));
  }
  const absl::StatusOr<Snapshot> map = LoadRoutedSnapshot(options);
  if (!map.ok()) return map.status();
  Indexes near, from;
  for (const bool are_near : {true, false}) {
    const std::optional<std::string>& text = are_near ? options.near : options.from;
    if (!text) continue;
    const auto listed = ReadHostOption(are_near ? "--near" : "--from", *text);
    const absl::Status usable =
        listed.ok() ? RequireCluster(*listed, ClusterOf(*map)) : listed.status();
    absl::StatusOr<Indexes> found = usable.ok() ? Find(*map, *listed, are_near) : usable;
    if (!found.ok()) return found.status();
    (are_near ? near : from) = *std::move(found);
  }
  Indexes picked(count);
  std::size_t available = 0;
  const mapc_status status =
      options.from && from.empty()
          ? MAPC_ERR_TOO_FEW
          : mapc_snapshot_pick(map->get(), near.data(), near.size(),
                               options.from ? from.data() : nullptr, from.size(), count,
                               picked.data(), &available);
  if (status == MAPC_ERR_TOO_FEW) {
    return absl::FailedPreconditionError(
        fmt::format("there are not enough hosts: {} wanted, and {} up, undrained and not in --near",
                    count, available));
  }
  const absl::Status printed =
      status == MAPC_OK ? Print(map->get(), picked, options.json) : Failure(status);
  return printed.ok() ? Result(Verdict::kFine) : printed;
}

}  // namespace mapperd::mapctl
