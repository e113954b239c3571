// Keeps observe mode subscribed to the subnet administrator's notices, turns them into places to
// probe, and says on the board whether they come.
#pragma once

#include "common/base/clock.h"
#include "mapperd/discovery/prober.h"
#include "mapperd/install/sm_events.h"
#include "mapperd/status/status_registry.h"

namespace mapperd {

// For one thread.
class Subscription {
 public:
  explicit Subscription(StatusRegistry& registry) : registry_(registry) {}

  // Subscribes if that is due, answers the Reports that have come, and returns where they point.
  // An error is the local port's.
  absl::StatusOr<SmEvents> Attend(Prober& prober, const Fabric& seen);
  Clock::time_point due() const { return due_; }

  void Renew();            // The administrator may have forgotten us.
  void NoteUnannounced();  // Polling has found a link's change.
  void Reset();            // The local port was closed.

  // Notices have come, and none has been missed since.
  bool is_proven() const { return status_.ok() && heard_at_ && lost_from_ == kNever; }

 private:
  // A subscription is between two LIDs, and lasts no longer than one master.
  struct Parties {
    Guid master{};
    Lid master_lid{};
    Lid own_lid{};

    friend bool operator==(const Parties&, const Parties&) = default;
  };
  static Parties PartiesIn(const Fabric& seen, Guid own);
  void Subscribe(Prober& prober);
  void Show();

  StatusRegistry& registry_;
  Parties parties_;
  absl::Status status_ = absl::UnavailableError("");  // Of the last attempt to subscribe.
  bool was_unanswered_ = false;
  Clock::time_point due_;
  Clock::time_point renew_at_;
  std::optional<Clock::time_point> heard_at_;
  Clock::time_point lost_from_ = kNever;  // Unless a notice comes first.
};

}  // namespace mapperd
