#include "mapperd/monitor/trap_subscription.h"

#include "absl/container/flat_hash_set.h"
#include "core/util/status_macros.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

using namespace std::chrono_literals;

constexpr auto kPollInterval = 100ms;
constexpr auto kRenewInterval = 1min;
// OpenSM ignores the request until its first sweep is over.
constexpr Clock::duration kRetryAfterSilence = 2s;
constexpr auto kRetryAfterRefusal = 10min;  // Each refusal adds a line to the SM's log.
// A notice is expected within this time before or after polling finds the same change.
constexpr auto kNoticeTimeout = 3s;

// When a part of the fabric leaves or returns, OpenSM sends a Report for each of its ports without
// waiting for answers. A thousand that are unanswered crash it (see report_responder.h), and nobody
// answers if this daemon has been killed. So only a fabric too small for that gets those notices.
// The notices of the switches' links and the polling find the same changes.
constexpr std::size_t kMaxEndPortsForPortNotices = 400;

bool IsActive(const Fabric& seen, const EndPort& end) {
  const Port& port = *seen.Find(end.id);
  return IsUnicast(end.lid) && port.state == PortState::kActive &&
         (!port.peer || seen.Find(*port.peer)->state == PortState::kActive);
}

// Turns notices into switches and ports to probe. The arrival of a port that is already Active in
// `seen` is ignored, because a new master announces every port.
SmEvents EventsFrom(const std::set<Notice>& notices, const Fabric& seen) {
  SmEvents events;
  absl::flat_hash_set<Lid> trapping_switches;
  absl::flat_hash_set<Lid> changed;
  for (const Notice& notice : notices) {
    if (notice.kind == Notice::Kind::kLinkChanged) trapping_switches.insert(notice.lid);
    if (notice.kind == Notice::Kind::kPortChanged) changed.insert(notice.lid);
    const EndPort* end = seen.FindEndPort(notice.port);
    if (end == nullptr) continue;  // For a new port, its switch sends a trap too.
    if (notice.kind == Notice::Kind::kPortLeft || !IsActive(seen, *end)) {
      events.disputed_ports.insert(end->guid);
    }
  }
  for (const EndPort& end : notices.empty() ? std::span<const EndPort>() : seen.end_ports()) {
    if (!IsUnicast(end.lid)) continue;
    if (end.role == EndPort::Role::kSwitch && trapping_switches.contains(end.lid)) {
      events.trapping_switches.insert(end.guid);
    }
    if (changed.contains(end.lid)) events.disputed_ports.insert(end.guid);
  }
  return events;
}

}  // namespace

TrapSubscription::Endpoints TrapSubscription::EndpointsIn(const Fabric& seen, Guid own) {
  const auto lid_of = [&](Guid port) {
    const EndPort* end = seen.FindEndPort(port);
    return end != nullptr && IsActive(seen, *end) ? end->lid : Lid{};
  };
  const SubnetManager* master = seen.FindMaster();
  if (master == nullptr) return {};
  return {master->port, lid_of(master->port), lid_of(own)};
}

absl::StatusOr<SmEvents> TrapSubscription::Poll(Prober& prober, const Fabric& seen) {
  if (const Endpoints endpoints = EndpointsIn(seen, prober.origin()); endpoints != endpoints_) {
    endpoints_ = endpoints;
    renew_at_ = {};
    last_notice_at_.reset();
    notice_deadline_ = kNever;
  }
  if (Clock::now() >= renew_at_) Subscribe(prober);
  ASSIGN_OR_RETURN(const std::set<Notice> notices, prober.TakeNotices());
  if (!notices.empty()) {
    last_notice_at_ = Clock::now();
    notice_deadline_ = kNever;
  }
  due_ = Clock::now() + kPollInterval;
  PublishNote();
  return EventsFrom(notices, seen);
}

void TrapSubscription::NoteSize(const Fabric& fabric) {
  const bool was_small = most_end_ports_ <= kMaxEndPortsForPortNotices;
  most_end_ports_ = std::max(most_end_ports_, fabric.end_ports().size());
  if (was_small && most_end_ports_ > kMaxEndPortsForPortNotices) Renew();
}

void TrapSubscription::Subscribe(Prober& prober) {
  prober.AnswerReportsInBackground();
  const absl::Status status = endpoints_.master == Guid{}
                                  ? absl::UnavailableError("no subnet manager is master")
                                  : prober.Subscribe(most_end_ports_ <= kMaxEndPortsForPortNotices);
  // One unanswered renewal is tolerated. OpenSM answers nothing while it computes routes, and keeps
  // its subscriptions meanwhile.
  const bool may_be_busy = status_.ok() && absl::IsUnavailable(status) &&
                           endpoints_.master != Guid{} && !std::exchange(was_unanswered_, true);
  if (!absl::IsUnavailable(status)) was_unanswered_ = false;
  if (!may_be_busy) status_ = status;
  const auto retry = absl::IsUnavailable(status) ? kRetryAfterSilence : kRetryAfterRefusal;
  renew_at_ = Clock::now() + (status.ok() ? kRenewInterval : retry);
}

void TrapSubscription::Renew() {
  if (status_.ok()) renew_at_ = {};
}

void TrapSubscription::NoteUnannounced() {
  const Clock::time_point now = Clock::now();
  if (!status_.ok() || (last_notice_at_ && now < *last_notice_at_ + kNoticeTimeout)) return;
  notice_deadline_ = std::min(notice_deadline_, now + kNoticeTimeout);
}

void TrapSubscription::Reset() {
  endpoints_ = {};
  status_ = absl::UnavailableError("");
  renew_at_ = {};
  registry_.SetNotes(StatusRegistry::Topic::kNotices, {});
}

void TrapSubscription::PublishNote() {
  std::string note = "changes are followed through the subnet manager's notices, and by polling";
  if (!status_.ok()) {
    note = fmt::format("changes are followed by polling alone: there are no notices, as {}",
                       std::string(status_.message()));
  } else if (Clock::now() >= notice_deadline_) {
    note =
        "changes are followed by polling alone: the subnet manager took the subscription, but "
        "no notice came of the last change";
  }
  registry_.SetNotes(StatusRegistry::Topic::kNotices, {std::move(note)});
}

}  // namespace mapperd
