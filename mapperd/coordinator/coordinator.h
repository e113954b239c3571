// Follows the fabric, and makes, verifies and commits each next map.
#pragma once

#include <functional>
#include <memory>

#include "mapperd/fabric/text/name_map.h"
#include "mapperd/host/board.h"
#include "mapperd/host/settings.h"
#include "mapperd/install/installer.h"
#include "mapperd/store/store.h"

namespace mapperd {

// Has a thread of its own. Any thread may call it.
class Coordinator : public Backend {
 public:
  struct Parts {
    const Settings& settings;
    NameMap names;
    Store& store;
    Board& board;
    // The last committed map. In a new store, an empty one with the epoch to count on from.
    std::shared_ptr<const Map> latest;
  };

  static std::unique_ptr<Coordinator> Create(Parts parts);

  // Starts the thread. Committed maps go to `installer`, which must outlive Stop().
  virtual void Start(Installer& installer) = 0;
  virtual void Stop() = 0;  // Changes are refused from then on.
  virtual void Tell(News news) = 0;
};

}  // namespace mapperd
