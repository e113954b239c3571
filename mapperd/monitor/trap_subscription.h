// Receives traps in observe mode. It stays subscribed to the notices of the subnet administrator
// (SA), and turns them into SmEvents for FabricMonitor. A note in the StatusRegistry says whether
// notices are arriving.
#pragma once

#include "common/base/clock.h"
#include "mapperd/discovery/prober.h"
#include "mapperd/install/sm_events.h"
#include "mapperd/status/status_registry.h"

namespace mapperd {

// Use it from one thread.
class TrapSubscription {
 public:
  explicit TrapSubscription(StatusRegistry& registry) : registry_(registry) {}

  // Subscribes if that is due, and returns the switches and ports that the latest notices name.
  // An error means that the local port has failed.
  absl::StatusOr<SmEvents> Poll(Prober& prober, const Fabric& seen);
  Clock::time_point due() const { return due_; }

  // Call with each fabric that is known or seen. A large fabric gets no notices for single ports.
  void NoteSize(const Fabric& fabric);
  void Renew();            // Subscribes again soon, as the SA may have forgotten us.
  void NoteUnannounced();  // Polling has found a link change, so a notice of it is expected.
  void Reset();            // Call when the local port has been closed.

  // Whether notices have arrived, and none has been missed since.
  bool is_working() const { return status_.ok() && last_notice_at_ && notice_deadline_ == kNever; }

 private:
  // A subscription joins two LIDs and lasts no longer than one master SM. It is made again when any
  // of these changes.
  struct Endpoints {
    Guid master{};
    Lid master_lid{};
    Lid own_lid{};

    friend bool operator==(const Endpoints&, const Endpoints&) = default;
  };
  static Endpoints EndpointsIn(const Fabric& seen, Guid own);
  void Subscribe(Prober& prober);
  void PublishNote();

  StatusRegistry& registry_;
  Endpoints endpoints_;
  absl::Status status_ = absl::UnavailableError("");  // Of the last attempt to subscribe.
  bool was_unanswered_ = false;
  std::size_t most_end_ports_ = 0;
  Clock::time_point due_;
  Clock::time_point renew_at_;
  std::optional<Clock::time_point> last_notice_at_;
  Clock::time_point notice_deadline_ = kNever;  // When an expected notice counts as lost.
};

}  // namespace mapperd
