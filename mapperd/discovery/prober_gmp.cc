// The calls of Prober that send LID-routed MADs: counters, and the subnet administrator (SA).
#include <utility>

#include "core/util/status_macros.h"
#include "fmt/core.h"
#include "mapperd/discovery/prober_state.h"

namespace mapperd {
namespace {

// The SA answers in software, from a queue of its own.
PortId AdministratorTarget() { return ManagerTarget(Guid{}); }

std::shared_ptr<const LidRoutedMad> Addressed(const Datagram& datagram, const MadAddress& to) {
  return std::make_shared<LidRoutedMad>(LidRoutedMad{datagram, to});
}

// Queues the queries of one ReadCounters(). It must outlive the pipeline's run.
class CounterReader {
 public:
  CounterReader(MadPipeline& pipeline, const Prober::TakeCounters& take)
      : pipeline_(pipeline), take_(take) {}

  // Follows one redirection (IBA volume 1, 13.5.2).
  void Ask(const CounterQuery& query, const MadAddress& to, bool is_redirected = false) {
    const auto redirection = std::make_shared<std::optional<MadAddress>>();
    const auto refused = [redirection, to, is_redirected](const MadResponse& response) {
      if (is_redirected || response.status != MadResponse::Status::kRedirected) return;
      *redirection = DecodeRedirection(response.payload, to);
    };
    const auto done = [this, &query, redirection](const MadReply* reply) {
      if (*redirection) return Ask(query, **redirection, true);
      streaks_.Note(query.port.node, reply != nullptr);
      const std::optional<PortCounters> counters =
          reply != nullptr ? DecodeCounters(reply->payload, query.port.port) : std::nullopt;
      take_(query, counters ? &*counters : nullptr);
    };
    pipeline_.Submit({.target = {query.port.node, PortNum{0}},
                      .retry = RetryPolicy::kOnce,
                      .needed = [this, &query] { return streaks_.IsWorthAsking(query.port.node); },
                      .done = done,
                      .lid_routed = Addressed(EncodeCountersGet(query.port.port), to),
                      .refused = refused});
  }

 private:
  MadPipeline& pipeline_;
  const Prober::TakeCounters& take_;
  MissStreaks streaks_;
};

}  // namespace

absl::StatusOr<DefaultPartitionKey> Prober::State::ReadDefaultPartitionKey() {
  ASSIGN_OR_RETURN(const Payload keys, GetLocal(Attribute::kPartitionTable));
  return DecodeDefaultPartitionKey(keys);
}

absl::StatusOr<MadAddress> Prober::State::FindAdministrator() {
  ASSIGN_OR_RETURN(const Payload reply, GetLocal(Attribute::kPortInfo));
  const PortInfo own = DecodePortInfo(reply, {});
  if (own.state != PortState::kActive || own.master_lid == Lid{}) {
    return absl::UnavailableError("no subnet manager has made the local port Active");
  }
  ASSIGN_OR_RETURN(const DefaultPartitionKey key, ReadDefaultPartitionKey());
  // The SM's own port is a full member, so a limited key works too.
  return MadAddress{
      .lid = own.master_lid, .service_level = own.master_service_level, .key_index = key.key_index};
}

absl::Status Prober::State::SetSubscriptions(std::span<const Notice::Kind> kinds, bool subscribe) {
  std::size_t granted = 0;
  bool was_refused = false;
  for (const Notice::Kind kind : kinds) {
    pipeline.Submit({.target = AdministratorTarget(),
                     .retry = RetryPolicy::kOnce,
                     .done = [&](const MadReply* reply) { granted += reply != nullptr; },
                     .lid_routed = Addressed(EncodeSubscription(kind, subscribe), *sa_address),
                     .refused = [&](const MadResponse&) { was_refused = true; }});
  }
  RETURN_IF_ERROR(pipeline.Run());
  if (granted == kinds.size()) return absl::OkStatus();
  return was_refused ? absl::PermissionDeniedError("the subnet administrator refuses them")
                     : absl::UnavailableError("the subnet administrator does not answer");
}

absl::Status Prober::ReadCounters(std::span<const CounterQuery> queries, const TakeCounters& take,
                                  const Interrupted& interrupted) {
  ASSIGN_OR_RETURN(const DefaultPartitionKey own, state_->ReadDefaultPartitionKey());
  // A request from one limited member to another is a P_Key violation, for which the target sends a
  // trap.
  if (!own.is_full) {
    return absl::PermissionDeniedError(fmt::format(
        "no error counters are read, as {} is not a full member of the default partition: make "
        "it one in the subnet manager's partitions.conf",
        state_->transport.name()));
  }
  CounterReader reader(state_->pipeline, take);
  for (const CounterQuery& query : queries) {
    reader.Ask(query, {.lid = query.lid, .key_index = own.key_index});
  }
  absl::Status status = state_->pipeline.Run({.interrupted = interrupted});
  if (status.ok() || absl::IsCancelled(status)) return status;
  return absl::PermissionDeniedError(
      fmt::format("no error counters are read: {}", std::string(status.message())));
}

Replies Prober::QuerySa(std::span<const Datagram> requests, const Interrupted& interrupted) {
  Replies replies(requests.size());
  const absl::StatusOr<MadAddress> administrator = state_->FindAdministrator();
  if (!administrator.ok()) return replies;
  MissStreaks streaks;
  for (std::size_t i = 0; i < requests.size(); ++i) {
    const auto is_refused = std::make_shared<bool>(false);
    const auto done = [&, i, is_refused](const MadReply* reply) {
      streaks.Note(Guid{}, reply != nullptr || *is_refused);
      if (reply != nullptr) replies[i] = reply->payload;
    };
    state_->pipeline.Submit({.target = AdministratorTarget(),
                             .retry = RetryPolicy::kOnce,
                             .needed = [&] { return streaks.IsWorthAsking(Guid{}); },
                             .done = done,
                             .lid_routed = Addressed(requests[i], *administrator),
                             .refused = [is_refused](const MadResponse&) { *is_refused = true; }});
  }
  state_->pipeline.Run({.interrupted = interrupted}).IgnoreError();
  return replies;
}

absl::Status Prober::Subscribe(bool includes_ports) {
  ASSIGN_OR_RETURN(state_->sa_address, state_->FindAdministrator());
  state_->transport.SetAdministrator(state_->sa_address->lid);
  // An SA that does not answer may still hold the subscription, so that is ended again next time.
  if (state_->is_subscribed_to_ports && !includes_ports) {
    absl::Status ended = state_->SetSubscriptions(Notice::kPortKinds, false);
    if (absl::IsUnavailable(ended)) return ended;
  }
  state_->is_subscribed_to_ports = includes_ports;
  return state_->SetSubscriptions(Notice::Kinds(includes_ports), true);
}

void Prober::Unsubscribe() {
  if (!state_->sa_address) return;
  const bool includes_ports = std::exchange(state_->is_subscribed_to_ports, false);
  state_->SetSubscriptions(Notice::Kinds(includes_ports), false).IgnoreError();
  state_->sa_address.reset();
}

void Prober::AnswerReportsInBackground() { state_->transport.AnswerInBackground(); }

bool Prober::has_notices() const { return state_->transport.has_notices(); }

absl::StatusOr<std::set<Notice>> Prober::TakeNotices() { return state_->transport.TakeNotices(); }

}  // namespace mapperd
