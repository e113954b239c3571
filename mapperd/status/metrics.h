// Serves the metrics that Prometheus scrapes. docs/metrics.md lists them.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "core/fabric/map.h"
#include "mapperd/status/status_registry.h"

namespace prometheus {
class Exposer;
}

namespace mapperd {

// Any thread may call it, and a slow scraper never delays a call.
class Metrics {
 public:
  // Serves /metrics at `address`, which is "HOST:PORT". Each scrape reads `registry`, which must
  // outlive the result.
  static absl::StatusOr<std::unique_ptr<Metrics>> Start(const std::string& address,
                                                        const StatusRegistry& registry);
  ~Metrics();

  void Count(const Map& map);               // Takes the counts of the newest map, and keeps no map.
  void Observe(const EpochRecord& record);  // Call once for each epoch, when it is complete.

  int port() const;  // If `address` has port 0, this is the port that the kernel chose.

 private:
  struct Collector;
  Metrics(const std::string& address, const StatusRegistry& registry);

  const std::shared_ptr<Collector> collector_;
  const std::unique_ptr<prometheus::Exposer> exposer_;
};

}  // namespace mapperd
