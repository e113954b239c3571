#include "mapperd/discovery/mad_pipeline.h"

#include <algorithm>
#include <utility>

#include "core/util/status_macros.h"

namespace mapperd {
namespace {

// See RetryPolicy::kPersistent. With the daemon's default timeout, the patience is just above the
// 2.1 s that switches announce as their response time.
constexpr int kPersistence = 8;
constexpr int kPatienceInTimeouts = 12;

// A request that keeps to one route is sent again only once while its first attempt is outstanding.
// If that route is dead, the node's other slots stay free for the routes that work.
constexpr int kMaxOutstandingOnOneRoute = 2;

// The transport reports each timeout. This is when to stop waiting for that report.
Clock::time_point ReportDue(const FlowControl::Slot& slot) { return slot.sent + 2 * slot.timeout; }

// The kernel owns the upper half of a transaction ID.
std::uint32_t IdOf(const FlowControl::Slot& slot) {
  return static_cast<std::uint32_t>(slot.number);
}

}  // namespace

FlowControl::Probe MadPipeline::ProbeFor(const Transaction& transaction) {
  const MadRequest& request = transaction.request;
  return {.target = request.target,
          .is_speculative = transaction.misses > 0 || request.urgency == Urgency::kRouteCheck,
          .is_for_sma = !request.lid_routed && request.attribute != Attribute::kSmInfo};
}

void MadPipeline::Submit(MadRequest request) {
  const int normal = 1 + options_.retries;
  const int attempts = std::array{1, 1, normal, kPersistence * normal}[Raw(request.retry)];
  ++open_transactions_;
  QueueAttempts(std::make_shared<Transaction>(
      Transaction{.request = std::move(request), .unsent = attempts}));
}

// Queues as many attempts as the request may have now. Ends it if nothing is left to wait for.
void MadPipeline::QueueAttempts(const TransactionPtr& transaction) {
  Transaction& state = *transaction;
  if (state.done) return;
  const MadRequest& request = state.request;
  const bool checks_route = request.urgency == Urgency::kRouteCheck;
  const int limit = checks_route ? FlowControl::kMaxOutstandingPerNode : kMaxOutstandingOnOneRoute;
  if (request.retry == RetryPolicy::kPersistent && Now() >= state.patience_ends) state.unsent = 0;
  while (state.unsent > 0 && state.queued + state.outstanding < limit &&
         state.queued + state.outstanding - state.overdue < request.copies) {
    --state.unsent;
    ++state.queued;
    if (request.urgency == Urgency::kNormal) {
      queue_.push_back(transaction);
      continue;
    }
    std::deque<TransactionPtr>& waiting = QueueOf(request.target, /*goes_first=*/!checks_route);
    const auto place = std::ranges::find_if(waiting, [&](const TransactionPtr& other) {
      return other->request.urgency <= request.urgency;
    });
    waiting.insert(place, transaction);
  }
  const int given_up = request.retry == RetryPolicy::kOnceQuickly ? state.overdue : 0;
  if (state.queued + state.outstanding == given_up) Finish(transaction, nullptr);
}

std::deque<MadPipeline::TransactionPtr>& MadPipeline::QueueOf(PortId target, bool goes_first) {
  const auto [entry, is_new] = target_queue_index_.try_emplace(target);
  if (is_new) {
    entry->second = target_queues_.insert(
        goes_first ? target_queues_.begin() : target_queues_.end(), TargetQueue{.target = target});
  }
  return entry->second->waiting;
}

absl::Status MadPipeline::Run(const RunOptions& options) {
  sent_before_run_ = flow_.sent();
  absl::Status status;
  while (status.ok() && open_transactions_ > 0) status = Step(options);
  if (!absl::IsDeadlineExceeded(status)) Abandon();
  return status;
}

void MadPipeline::Abandon() {
  queue_.clear();
  target_queues_.clear();
  target_queue_index_.clear();
  for (const Attempt& attempt : attempts_) attempt.transaction->done = true;
  open_transactions_ = 0;
}

// Sends what may be sent, and handles one event.
absl::Status MadPipeline::Step(const RunOptions& options) {
  if (options.interrupted && options.interrupted()) {
    return absl::CancelledError("probing was interrupted");
  }
  while (const TransactionPtr next = TakeNext(options.priority)) RETURN_IF_ERROR(SendAttempt(next));
  if (open_transactions_ == 0) return absl::OkStatus();
  // Handle replies that have arrived before expiring anything: this thread may have been the slow
  // one.
  ASSIGN_OR_RETURN(std::optional<MadTransport::ReceivedMad> received, transport_.Receive({}));
  if (!received) {
    if (Expire()) return absl::OkStatus();
    if (IsWaitingOnlyForLaggards()) {
      if (EndNeedlessRequests()) return absl::OkStatus();
      if (options.stops_waiting && options.stops_waiting()) {
        return absl::DeadlineExceededError("some nodes have yet to answer");
      }
    }
    ASSIGN_OR_RETURN(received,
                     transport_.Receive(std::max(NextEvent() - Now(), Clock::duration::zero())));
  }
  if (received) Handle(*received);
  return absl::OkStatus();
}

// Removes and returns the first queued attempt that may be sent now, or returns null.
MadPipeline::TransactionPtr MadPipeline::TakeNext(ProbePriority priority) {
  if (!flow_.HasRoom(priority)) return nullptr;
  const Clock::time_point now = Now();
  const auto may_send = [&](const TransactionPtr& transaction) {
    return flow_.MaySend(ProbeFor(*transaction), priority, now);
  };
  const auto pop = [](std::deque<TransactionPtr>& waiting) {
    TransactionPtr first = std::move(waiting.front());
    waiting.pop_front();
    return first;
  };
  for (auto queue = target_queues_.begin(); queue != target_queues_.end();) {
    while (!queue->waiting.empty() && queue->waiting.front()->done) queue->waiting.pop_front();
    if (queue->waiting.empty()) {
      target_queue_index_.erase(queue->target);
      queue = target_queues_.erase(queue);
    } else if (may_send(queue->waiting.front())) {
      return pop(queue->waiting);
    } else {
      ++queue;
    }
  }
  while (!queue_.empty()) {
    TransactionPtr next = pop(queue_);
    if (next->done) continue;
    const PortId target = next->request.target;
    if (!target_queue_index_.contains(target) && may_send(next)) return next;
    QueueOf(target, /*goes_first=*/false).push_back(std::move(next));
  }
  return nullptr;
}

absl::Status MadPipeline::SendAttempt(const TransactionPtr& transaction) {
  const MadRequest& request = transaction->request;
  --transaction->queued;
  std::optional<DirectedRoute> route;
  if (!request.needed || request.needed()) {
    route = request.lid_routed ? DirectedRoute{} : request.route();
  }
  if (!route || route->size() > kMaxDirectedHops) {
    Finish(transaction, nullptr);
    return absl::OkStatus();
  }
  const FlowControl::Slot slot = flow_.Take(ProbeFor(*transaction), Now());
  absl::Status status = request.lid_routed
                            ? transport_.Send(WithId(request.lid_routed->datagram, IdOf(slot)),
                                              request.lid_routed->to, slot.timeout)
                            : transport_.Send(EncodeGet(IdOf(slot), *route, request.attribute,
                                                        request.modifier, hooks_.m_key_for(*route)),
                                              {}, slot.timeout);
  if (!status.ok()) {
    flow_.NoteTimeout(slot);
    return status;
  }
  ++transaction->outstanding;
  transaction->patience_ends =
      std::min(transaction->patience_ends, slot.sent + kPatienceInTimeouts * options_.timeout);
  attempts_.push_back({transaction, *std::move(route), slot});
  return absl::OkStatus();
}

void MadPipeline::Handle(const MadTransport::ReceivedMad& received) {
  const MadResponse response = DecodeResponse(received.datagram);
  const auto found = std::ranges::find(attempts_, response.id,
                                       [](const Attempt& attempt) { return IdOf(attempt.slot); });
  if (found == attempts_.end()) return;  // A late or duplicate reply.
  received.lost ? HandleTimeout(Remove(found)) : HandleAnswer(Remove(found), response);
}

MadPipeline::Attempt MadPipeline::Remove(std::vector<Attempt>::iterator attempt) {
  Attempt removed = std::move(*attempt);
  attempts_.erase(attempt);
  --removed.transaction->outstanding;
  removed.transaction->overdue -= removed.slot.is_overdue;
  return removed;
}

void MadPipeline::HandleAnswer(Attempt attempt, const MadResponse& response) {
  const TransactionPtr& transaction = attempt.transaction;
  const MadRequest& request = transaction->request;
  if (response.status == MadResponse::Status::kBusy) {
    flow_.NoteBusy(attempt.slot, Now());
    if (Now() < transaction->patience_ends) ++transaction->unsent;
    return QueueAttempts(transaction);
  }
  const bool is_answered = response.status == MadResponse::Status::kAnswered;
  const bool is_other_node = request.expected && !IsNodeInfoOf(response.payload, *request.expected);
  // Nobody was listening between runs. The local node answers without using the fabric.
  const bool is_measured =
      attempt.slot.number > sent_before_run_ && !attempt.route.empty() && !is_other_node;
  flow_.NoteAnswer(attempt.slot,
                   is_measured ? std::optional(Now() - attempt.slot.sent) : std::nullopt);
  NoteOutcome(attempt, true);
  if (is_answered && !request.lid_routed && request.attribute == Attribute::kPortInfo) {
    if (const auto time = DecodeResponseTime(response.payload)) {
      flow_.SetResponseTime(request.target, *time);
    }
  }
  if (transaction->done) return;
  if (is_other_node) return CountMiss(transaction);
  if (!is_answered && request.refused) request.refused(response);
  const MadReply reply{response.payload, std::move(attempt.route)};
  Finish(transaction, is_answered ? &reply : nullptr);
}

void MadPipeline::HandleTimeout(const Attempt& attempt) {
  ++timeouts_;
  flow_.NoteTimeout(attempt.slot);
  if (attempt.slot.is_overdue) return QueueAttempts(attempt.transaction);
  NoteOutcome(attempt, false);
  CountMiss(attempt.transaction);
}

// Returns whether any attempt has become overdue or has timed out.
bool MadPipeline::Expire() {
  const Clock::time_point now = Now();
  bool has_changed = false;
  for (Attempt& attempt : attempts_) {
    if (attempt.slot.is_overdue || now < attempt.slot.overdue_at) continue;
    has_changed = true;
    flow_.NoteOverdue(attempt.slot);
    ++attempt.transaction->overdue;
    NoteOutcome(attempt, false);
    CountMiss(attempt.transaction);
  }
  const auto unreported = std::ranges::find_if(
      attempts_, [&](const Attempt& attempt) { return now >= ReportDue(attempt.slot); });
  if (unreported == attempts_.end()) return has_changed;
  HandleTimeout(Remove(unreported));
  return true;
}

void MadPipeline::NoteOutcome(const Attempt& attempt, bool is_answered) {
  if (attempt.slot.probe.is_for_sma) hooks_.on_outcome(attempt.route, is_answered);
}

void MadPipeline::CountMiss(const TransactionPtr& transaction) {
  if (transaction->done) return;
  ++transaction->misses;
  if (transaction->request.missed) transaction->request.missed(transaction->misses);
  QueueAttempts(transaction);
}

// Whether no answer can be expected soon.
bool MadPipeline::IsWaitingOnlyForLaggards() const {
  return std::ranges::all_of(attempts_, [this](const Attempt& attempt) {
    return attempt.slot.is_overdue || flow_.IsSlow(attempt.slot.probe.target);
  });
}

// Whether the request's retry policy forbids waiting for its overdue attempts, or for their slots.
bool MadPipeline::IsHopeless(const Transaction& transaction) const {
  const MadRequest& request = transaction.request;
  if (transaction.outstanding > transaction.overdue) return false;
  if (request.retry == RetryPolicy::kPersistent) return Now() >= transaction.patience_ends;
  return request.retry == RetryPolicy::kOnceQuickly &&
         (flow_.HasOverdue(request.target) || flow_.IsFailing(request.target));
}

// Ends the requests that need not wait for a timeout, and returns whether there were any.
bool MadPipeline::EndNeedlessRequests() {
  std::vector<TransactionPtr> open;
  open.reserve(attempts_.size());
  for (const Attempt& attempt : attempts_) open.push_back(attempt.transaction);
  for (const TargetQueue& queue : target_queues_) {
    open.insert(open.end(), queue.waiting.begin(), queue.waiting.end());
  }
  bool has_ended_any = false;
  for (const TransactionPtr& transaction : open) {
    if (transaction->done) continue;
    const MadRequest& request = transaction->request;
    if (!IsHopeless(*transaction) && (!request.needed || request.needed())) continue;
    Finish(transaction, nullptr);
    has_ended_any = true;
  }
  return has_ended_any;
}

// When something may next happen without a MAD arriving. The caller's interruption is one such
// thing.
Clock::time_point MadPipeline::NextEvent() const {
  const Clock::time_point now = Now();
  Clock::time_point next = now + flow_.min_overdue_time();
  for (const Attempt& attempt : attempts_) {
    next =
        std::min(next, attempt.slot.is_overdue ? ReportDue(attempt.slot) : attempt.slot.overdue_at);
  }
  for (const TargetQueue& queue : target_queues_) {
    const Clock::time_point resumes = flow_.PausedUntil(queue.target);
    if (resumes > now) next = std::min(next, resumes);
  }
  return next;
}

void MadPipeline::Finish(const TransactionPtr& transaction, const MadReply* reply) {
  if (std::exchange(transaction->done, true)) return;
  --open_transactions_;
  transaction->request.done(reply);
}

}  // namespace mapperd
