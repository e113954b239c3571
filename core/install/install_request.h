// What the coordinator and the installer hand to each other.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "core/fabric/map.h"
#include "core/fabric/opensm_facts.h"

namespace mapperd {

class Store;

// A map to be installed in the switches and then, if it is committed, published to the clients.
struct InstallRequest {
  std::shared_ptr<const Map> map;
  // The previous committed map, and the record of `map`. Neither is set if `map` was loaded from
  // the store.
  std::shared_ptr<const Map> previous;
  EpochRecord record;
  // The store that holds the map's record. The installer only passes it on.
  std::shared_ptr<Store> store;
  bool is_provisional = false;
  bool already_installed = false;  // By an earlier coordinator, so it needs no plug-in here.
  bool installed = false;          // The result of the last attempt.
};

// The numbers of LFT blocks, by the switch's node GUID.
using Blocks = std::map<Guid, std::vector<int>>;

// The switches' LFTs as the plug-in knows them. The plug-in sends a snapshot when its OpenSM
// becomes master, and on each new connection. Nothing is installed until the map has been compared
// with it.
struct LftSnapshot {
  std::uint64_t id = 0;
  Routes routes;
  OpenSmFacts opensm;
  std::vector<Write> unconfirmed;  // Sent for an earlier daemon, and never answered. Ascending.
};

}  // namespace mapperd
