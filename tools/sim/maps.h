// Maps and histories for the tests of what stores them.
#pragma once

#include <random>

#include "absl/status/statusor.h"
#include "core/fabric/host_report.h"
#include "core/fabric/hosts.h"
#include "core/fabric/map.h"

namespace mapperd::test {

// Epoch 1 of the cluster "alpha", routed.
Map FirstMap(Fabric fabric);

// The next epoch, in which `seen` is what is left of the fabric. The entries stay as they were.
Map NextMap(const Map& map, const Fabric& seen);

// The next epoch, after random changes to any of the fields. Its routes are aligned, but not sound.
Map RandomNextMap(const Map& map, std::mt19937_64& random);

// `count` epochs from 1, so epoch N is at N - 1.
std::vector<Map> RandomHistory(std::uint64_t seed, std::size_t count);

// What an agent on the host might say.
std::shared_ptr<const HostReport> ReportOf(const Host& host, std::uint64_t incarnation);

EpochRecord RecordOf(const Map& map);

// The first host's adapter, by GUID.
Guid FirstAdapter(const Fabric& fabric);

inline absl::Status StatusOf(const absl::Status& status) { return status; }
template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}
#define ASSERT_OK(result) ASSERT_EQ(::mapperd::test::StatusOf(result), absl::OkStatus())

}  // namespace mapperd::test
