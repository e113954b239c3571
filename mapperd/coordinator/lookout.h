// Keeps a picture of the live fabric: it probes where news points, and everywhere else in the
// background, within the probe rate.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "mapperd/coordinator/rota.h"
#include "mapperd/discovery/prober.h"
#include "mapperd/host/board.h"
#include "mapperd/host/clock.h"
#include "mapperd/host/settings.h"
#include "mapperd/install/installer.h"

namespace mapperd {

// For one thread. Trouble with the local port goes on the board, and is tried again.
class Lookout {
 public:
  // `interrupted` says that urgent news is waiting.
  Lookout(const Settings& settings, Board& board, Interrupted interrupted);

  void Expect(const Fabric& known);  // The last map's fabric, before the first Look.
  void Rest();                       // Lets go of the local port, until the next Look.

  // What is present. Null until the fabric has been discovered, and while it cannot be reached.
  const Fabric* seen() const { return in_sight_ ? &seen_ : nullptr; }

  // Follows the news, or else does the background work that is due. Each call is short, unless it
  // discovers the whole fabric.
  struct Sighting {
    bool changed = false;
    bool unannounced = false;  // No trap told of it, so OpenSM may not know.
  };
  Sighting Look(const News& news);
  Clock::time_point NextLook() const;
  bool IsSweeping() const { return Clock::now() < sweeping_until_; }  // OpenSM is.

  // The switches' own tables, aligned with `fabric`. Needs seen().
  Routes ReadRoutes(const Fabric& fabric);
  // Reads a few blocks when that is due, and compares them with the map's.
  struct Sample {
    bool agrees = false;  // Some were read, and none differs.
    Blocks differing;
    bool is_cut_short = false;  // A switch's LinearFDBTop is below a LID in use.
  };
  Sample SampleTables(const Map& map);
  Clock::time_point NextSample() const { return samples_.due(); }

 private:
  absl::Status Open();
  absl::Status Discover();
  absl::Status FollowNews(const News& news);
  absl::Status FollowAddresses(const std::vector<opensm::Address>& addresses);
  absl::Status FollowDoubts(const std::set<Guid>& ports);
  absl::Status CheckInBackground();

  absl::Status Accept(absl::StatusOr<Fabric> fabric);

  const ProbeOptions options_;
  Board& board_;
  const Interrupted interrupted_;
  std::unique_ptr<Prober> prober_;
  std::uint64_t probes_counted_ = 0;
  Fabric seen_;
  bool in_sight_ = false;
  bool changed_ = false;
  bool unannounced_ = false;
  Clock::time_point retry_at_;
  Clock::time_point sweeping_until_;

  // OpenSM mutes a switch that traps often, so one that has changed is polled until it is quiet.
  std::map<Guid, Clock::time_point> restless_until_;
  Rota restless_;
  Rota polls_;
  Rota audits_;
  Rota samples_;
  Clock::time_point managers_due_;
  // For the map of this epoch, each block's LIDs and their columns.
  Epoch indexed_{};
  std::map<std::uint16_t, std::vector<std::pair<int, std::size_t>>> columns_by_block_;
};

}  // namespace mapperd
