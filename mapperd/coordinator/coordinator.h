// A candidate's work: it follows the fabric and makes each next map, while it leads or is beside
// the master OpenSM. Otherwise it sends no probe, and only keeps up with the coordinator's maps.
#pragma once

#include <functional>
#include <memory>

#include "common/config/settings.h"
#include "core/fabric/admin_change.h"
#include "core/formats/name_map.h"
#include "mapperd/agent/quorum.h"
#include "mapperd/install/installer.h"
#include "mapperd/status/status_registry.h"
#include "mapperd/store/store.h"

namespace mapperd {

// Has a thread of its own. Any thread may call it, also before Start, and only Apply blocks.
class Coordinator {
 public:
  struct Parts {
    const Settings& settings;
    NameMap names;
    StatusRegistry& registry;
    std::shared_ptr<Store> history;  // For reading.
  };

  static std::unique_ptr<Coordinator> Create(Parts parts);
  virtual ~Coordinator() = default;

  // Starts the thread. All three must outlive Stop(). `activate` gets a map found in the store.
  virtual void Start(Quorum& quorum, Installer& installer,
                     std::function<void(InstallRequest)> activate) = 0;
  virtual void Stop() = 0;  // Changes are refused from then on.

  // Leads, and commits to `store`. Null steps down.
  virtual void Lead(std::shared_ptr<Store> store) = 0;
  // Another coordinator's map, or the last one from before a restart.
  using MapReader = std::function<absl::StatusOr<std::shared_ptr<const Map>>()>;
  virtual void Follow(MapReader read, bool is_installed) = 0;
  virtual void SetBesideMaster(bool is_beside) = 0;
  virtual void SetFloor(Epoch epoch, Time changed_at) = 0;  // Some node has seen this epoch.
  virtual void Tell(SmEvents news) = 0;
  // From agents: how many reports are new, and what they now see of their ports.
  virtual void Tell(std::size_t reports, const std::vector<PortObservation>& sightings) = 0;

  virtual bool IsStuck() const = 0;  // On one piece of work, for longer than any can take.

  virtual absl::StatusOr<ChangeOutcome> Apply(const AdminChange& change) = 0;  // As in Backend.
  virtual std::shared_ptr<const Map> Latest() const = 0;                       // Needs Start.
};

}  // namespace mapperd
