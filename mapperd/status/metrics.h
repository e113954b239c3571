// The page that Prometheus reads. docs/metrics.md lists what is on it.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "core/fabric/map.h"
#include "mapperd/status/status_registry.h"

namespace mapperd {

class Metrics {
 public:
  // Serves /metrics at `address`, which is "HOST:PORT". Each scrape reads `board`, which must
  // outlive the result.
  static absl::StatusOr<std::unique_ptr<Metrics>> Start(const std::string& address,
                                                        const StatusRegistry& registry);
  virtual ~Metrics() = default;

  // Any thread may call these, and no scraper can delay them.
  virtual void Count(const Map& map) = 0;               // The newest map. It is not kept.
  virtual void Observe(const EpochRecord& record) = 0;  // Once for each epoch, when it is complete.

  virtual int port() const = 0;  // The one that the kernel chose, if `address` has port 0.
};

}  // namespace mapperd
