// mapctl pick: the healthy hosts that are closest to a job's.
#include "absl/strings/numbers.h"
#include "core/formats/host_list.h"
#include "tools/mapctl/output.h"
#include "tools/mapctl/snapshot.h"
#include "tools/mapctl/source.h"

namespace mapperd::mapctl {
namespace {

using Indexes = std::vector<std::uint32_t>;

absl::Status Failure(mapc_status status) { return absl::DataLossError(mapc_status_text(status)); }

// Looks up the hosts of --near or --from. An unknown host in --from is only skipped, with a
// message. An unknown host in --near is an error.
absl::StatusOr<Indexes> Find(const Snapshot& map, const std::optional<std::string>& text,
                             bool are_near) {
  Indexes indexes;
  if (!text) return indexes;
  ASSIGN_OR_RETURN(const auto hosts, ReadHostOption(are_near ? "--near" : "--from", *text));
  RETURN_IF_ERROR(RequireCluster(hosts, ClusterOf(map)));
  Suggester suggester(map);
  for (const ListedHost& host : hosts) {
    const auto index = map.FindName(host.name);
    if (index) {
      indexes.push_back(*index);
      continue;
    }
    if (index.status() != MAPC_ERR_UNKNOWN_HOST) return Failure(index.status());
    const std::string message = host.name + " is unknown to the map" + suggester.For(host.name);
    if (are_near) return absl::NotFoundError(message);
    Remark(message);
  }
  return indexes;
}

}  // namespace

Result RunPick(const PickOptions& options) {
  std::size_t count = 0;
  if (!absl::SimpleAtoi(options.words[0], &count) || count == 0 || count > kMaxListedHosts) {
    return UsageError(fmt::format("'{}' is not a number of hosts from 1 to {}", options.words[0],
                                  kMaxListedHosts));
  }
  ASSIGN_OR_RETURN(const Snapshot map, LoadRoutedSnapshot(options));
  ASSIGN_OR_RETURN(const Indexes near, Find(map, options.near, /*are_near=*/true));
  ASSIGN_OR_RETURN(const Indexes from, Find(map, options.from, /*are_near=*/false));
  Indexes picked(count);
  std::size_t available = 0;
  const mapc_status status =
      options.from && from.empty()
          ? MAPC_ERR_TOO_FEW
          : mapc_snapshot_pick(map.get(), near.data(), near.size(),
                               options.from ? from.data() : nullptr, from.size(), count,
                               picked.data(), &available);
  if (status == MAPC_ERR_TOO_FEW) {
    return absl::FailedPreconditionError(
        fmt::format("there are not enough hosts: {} wanted, and {} up, undrained and not in --near",
                    count, available));
  }
  if (status != MAPC_OK) return Failure(status);
  std::vector<Json> hosts;
  for (const std::uint32_t index : picked) {
    const auto host = map.Host(index);
    const auto port = map.Port(index);
    if (!host || !port) return Failure(host ? port.status() : host.status());
    if (!options.json) PrintLine(host->name);
    hosts.push_back({{"name", host->name}, {"leaf", port->leaf_name}});
  }
  if (options.json) PrintJson({{"hosts", hosts}});
  return ExitCode::kOk;
}

}  // namespace mapperd::mapctl
