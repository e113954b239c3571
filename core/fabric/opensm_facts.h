// What the plug-in tells the daemon about the master OpenSM, for judging a hand-over.
#pragma once

#include <string>

namespace mapperd {

struct OpenSmFacts {
  // Such as "OpenSM 3.3.23". A plug-in of an older release reports nothing, and leaves it empty.
  std::string version;
  // The engine that OpenSM can go back to if the hand-over is refused. Empty if there is none.
  std::string old_engine;
  // The switches' LFTs have a credit loop, and there are signs that virtual lanes break it. OpenSM
  // then answers no path query until the daemon has sent routes or a refusal.
  bool may_need_lanes = false;
  // This OpenSM has taken routes from a daemon since it became master, so the hand-over is done.
  bool has_taken_routes = false;

  friend bool operator==(const OpenSmFacts&, const OpenSmFacts&) = default;
};

}  // namespace mapperd
