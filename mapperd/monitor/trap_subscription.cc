#include "mapperd/monitor/trap_subscription.h"

#include "absl/container/flat_hash_set.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

using namespace std::chrono_literals;

constexpr auto kAttendEvery = 100ms;  // OpenSM sends a Report again after 200 ms.
constexpr auto kRenewEvery = 1min;
constexpr auto kRetry = 2s;         // OpenSM ignores the request until its first sweep is over.
constexpr auto kAskAgain = 10min;   // After a refusal, which goes into the manager's log.
constexpr auto kNoticeWithin = 3s;  // Of polling finding the same change, either way.

bool IsAtWork(const Fabric& seen, const EndPort& end) {
  const Port& port = *seen.Find(end.id);
  return IsUnicast(end.lid) && port.state == PortState::kActive &&
         (!port.peer || seen.Find(*port.peer)->state == PortState::kActive);
}

// A notice that agrees with what is seen points nowhere: a new master announces every port.
SmEvents PlacesOf(const std::set<Notice>& notices, const Fabric& seen) {
  SmEvents news;
  absl::flat_hash_set<Lid> trapped;
  absl::flat_hash_set<Lid> changed;
  for (const Notice& notice : notices) {
    if (notice.kind == Notice::Kind::kLinkChanged) trapped.insert(notice.lid);
    if (notice.kind == Notice::Kind::kPortChanged) changed.insert(notice.lid);
    const EndPort* end = seen.FindEndPort(notice.port);
    if (end == nullptr) continue;  // If it is new, its switch has a notice of its own.
    if (notice.kind == Notice::Kind::kPortLeft || !IsAtWork(seen, *end)) {
      news.doubted.insert(end->guid);
    }
  }
  for (const EndPort& end : notices.empty() ? std::span<const EndPort>() : seen.end_ports()) {
    if (!IsUnicast(end.lid)) continue;
    if (end.role == EndPort::Role::kSwitch && trapped.contains(end.lid)) {
      news.trapped.insert(end.guid);
    }
    if (changed.contains(end.lid)) news.doubted.insert(end.guid);
  }
  return news;
}

}  // namespace

Subscription::Parties Subscription::PartiesIn(const Fabric& seen, Guid own) {
  const auto lid_of = [&](Guid port) {
    const EndPort* end = seen.FindEndPort(port);
    return end != nullptr && IsAtWork(seen, *end) ? end->lid : Lid{};
  };
  const auto master =
      std::ranges::find(seen.managers(), SubnetManager::State::kMaster, &SubnetManager::state);
  if (master == seen.managers().end()) return {};
  return {master->port, lid_of(master->port), lid_of(own)};
}

absl::StatusOr<SmEvents> Subscription::Attend(Prober& prober, const Fabric& seen) {
  if (const Parties parties = PartiesIn(seen, prober.origin()); parties != parties_) {
    parties_ = parties;
    renew_at_ = {};
    heard_at_.reset();
    lost_from_ = kNever;
  }
  if (Clock::now() >= renew_at_) Subscribe(prober);
  const absl::StatusOr<std::set<Notice>> notices = prober.TakeNotices();
  if (!notices.ok()) return notices.status();
  if (!notices->empty()) {
    heard_at_ = Clock::now();
    lost_from_ = kNever;
  }
  due_ = Clock::now() + kAttendEvery;
  Show();
  return PlacesOf(*notices, seen);
}

void Subscription::Subscribe(Prober& prober) {
  const absl::Status status = parties_.master == Guid{}
                                  ? absl::UnavailableError("no subnet manager is master")
                                  : prober.Subscribe();
  // OpenSM answers nothing while it computes routes, and forgets nobody meanwhile.
  const bool may_be_busy = status_.ok() && absl::IsUnavailable(status) &&
                           parties_.master != Guid{} && !std::exchange(was_unanswered_, true);
  if (!absl::IsUnavailable(status)) was_unanswered_ = false;
  if (!may_be_busy) status_ = status;
  renew_at_ = Clock::now() + (status.ok()                   ? Clock::duration(kRenewEvery)
                              : absl::IsUnavailable(status) ? Clock::duration(kRetry)
                                                            : Clock::duration(kAskAgain));
}

void Subscription::Renew() {
  if (status_.ok()) renew_at_ = {};
}

void Subscription::NoteUnannounced() {
  const Clock::time_point now = Clock::now();
  if (!status_.ok() || (heard_at_ && now < *heard_at_ + kNoticeWithin)) return;
  lost_from_ = std::min(lost_from_, now + kNoticeWithin);
}

void Subscription::Reset() {
  parties_ = {};
  status_ = absl::UnavailableError("");
  renew_at_ = {};
  registry_.SetNotes(StatusRegistry::Topic::kNotices, {});
}

void Subscription::Show() {
  std::string note = "changes are followed through the subnet manager's notices, and by polling";
  if (!status_.ok()) {
    note = fmt::format("changes are followed by polling alone: there are no notices, as {}",
                       std::string(status_.message()));
  } else if (Clock::now() >= lost_from_) {
    note =
        "changes are followed by polling alone: the subnet manager took the subscription, but "
        "no notice came of the last change";
  }
  registry_.SetNotes(StatusRegistry::Topic::kNotices, {std::move(note)});
}

}  // namespace mapperd
