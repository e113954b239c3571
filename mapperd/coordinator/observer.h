// Observe mode's routes: the switches' own tables, read again whenever they may have changed.
#pragma once

#include "mapperd/coordinator/lookout.h"
#include "mapperd/verify/verifier.h"

namespace mapperd {

class Observer {
 public:
  Observer(Lookout& lookout, Verifier& verifier) : lookout_(lookout), verifier_(verifier) {}

  // The master takes a while to reroute, and says nothing when it has.
  void ExpectNewTables();
  Clock::time_point NextRead() const { return read_at_; }

  // Gives `next` the routes of `map`, or the switches' if a read is due. May set the cause.
  void Fill(const Map& map, Map& next, std::string& cause);

 private:
  Lookout& lookout_;
  Verifier& verifier_;
  Clock::time_point read_at_;  // At once, to begin with.
  Clock::time_point not_before_;
  Clock::duration pause_{};
};

}  // namespace mapperd
