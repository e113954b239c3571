// A run folder as the daemon on one host leaves it.
#pragma once

#include <array>

#include "common/mapfile/map_compiler.h"
#include "common/mapfile/map_file_store.h"
#include "tools/sim/maps.h"

namespace mapperd::test {

// Publishes `fabric` with the report on it. Throws if that fails.
inline void PublishAs(const std::filesystem::path& run_dir, const Fabric& fabric,
                      const HostReport& report, const std::set<Guid>& drained = {}) {
  const std::array reports = {std::make_shared<const HostReport>(report)};
  Map map = FirstMap(WithReports(fabric, reports).value_or(fabric));
  map.policy.drained_nodes.insert(drained.begin(), drained.end());
  const auto image = CompileMap(nullptr, map).value();
  const std::unique_ptr<MapFileStore> store = MapFileStore::Open(run_dir, {});
  std::vector<Guid> ports(report.ports.size());
  std::ranges::transform(report.ports, ports.begin(), &HostReport::Port::guid);
  absl::Status status = store->SetOwnPorts(ports);
  status.Update(store->Activate(store->Stage(nullptr, image->FullPatch(), image->digest()).value(),
                                {map.cluster, map.epoch}));
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

}  // namespace mapperd::test
