#include "mapperd/discovery/mad_pipeline.h"

#include <algorithm>

#include "core/util/status_macros.h"

namespace mapperd {
namespace {

// SMPs have no flow control, and a node's management agent drops what it cannot queue. Four is also
// the number that OpenSM keeps outstanding by default.
constexpr int kMaxOutstandingPerTarget = 4;

}  // namespace

void MadPipeline::Submit(MadRequest request) {
  const int normal = 1 + options_.retries;
  const int attempts = std::array{1, 1, normal, 8 * normal}[Raw(request.retry)];
  const auto transaction =
      std::make_shared<Transaction>(Transaction{.request = std::move(request), .unsent = attempts});
  ++open_transactions_;
  for (int copy = 0; copy < transaction->request.copies; ++copy) Enqueue(transaction);
}

void MadPipeline::Enqueue(const TransactionPtr& transaction) {
  if (transaction->unsent == 0) return;
  --transaction->unsent;
  ++transaction->pending;
  transaction->request.urgent ? queue_.push_front(transaction) : queue_.push_back(transaction);
}

absl::Status MadPipeline::Run(const std::function<bool()>& interrupted) {
  absl::Status status;
  while (status.ok() && open_transactions_ > 0) {
    if (interrupted && interrupted()) {
      status = absl::CancelledError("probing was interrupted");
      // The next run assumes an empty window, so wait until this run's probes have left it.
      while (in_window_ > 0 && AwaitEvent().ok()) {
      }
      break;
    }
    status = FillWindow();
    if (status.ok() && open_transactions_ > 0) status = AwaitEvent();
  }
  queue_.clear();
  targets_.clear();
  attempts_.clear();
  in_window_ = 0;
  open_transactions_ = 0;
  return status;
}

absl::Status MadPipeline::Drain() {
  constexpr int kMaxMads = 10'000;  // A flood of MADs must not block the caller for ever.
  for (int taken = 0; taken < kMaxMads; ++taken) {
    ASSIGN_OR_RETURN(const std::optional<MadTransport::ReceivedMad> received,
                     transport_.Receive({}));
    if (!received) break;
    Handle(*received);
  }
  return absl::OkStatus();
}

absl::Status MadPipeline::FillWindow() {
  while (in_window_ < options_.window && !queue_.empty()) {
    const TransactionPtr transaction = std::move(queue_.front());
    queue_.pop_front();
    if (const auto target = targets_.find(transaction->request.target);
        target != targets_.end() && target->second.in_window >= kMaxOutstandingPerTarget) {
      target->second.parked.push_back(transaction);
    } else {
      RETURN_IF_ERROR(SendAttempt(transaction));
    }
  }
  return absl::OkStatus();
}

absl::Status MadPipeline::SendAttempt(const TransactionPtr& transaction) {
  const MadRequest& request = transaction->request;
  std::optional<DirectedRoute> route;
  if (!transaction->done)
    route = request.lid_routed ? DirectedRoute{} : request.route(transaction->misses);
  if (!route || route->size() > kMaxDirectedHops) {
    Finish(transaction, nullptr);
    Unpark(request.target);
    return absl::OkStatus();
  }
  const auto id = static_cast<std::uint32_t>(++sent_);
  const Datagram datagram = request.lid_routed ? WithId(request.lid_routed->datagram, id)
                                               : EncodeGet(id, *route, request.attribute,
                                                           request.modifier, options_.m_key);
  transaction->ids.push_back(id);
  attempts_.push_back(
      {.transaction = transaction, .route = *std::move(route), .sent = transport_.Now()});
  ++targets_[request.target].in_window;
  ++in_window_;
  return transport_.Send(datagram, request.lid_routed ? request.lid_routed->to : MadAddress{});
}

absl::Status MadPipeline::AwaitEvent() {
  while (!attempts_.empty() && !attempts_.front().transaction) attempts_.pop_front();
  // Handle replies that have arrived before expiring anything: this thread may have been the slow
  // one.
  ASSIGN_OR_RETURN(std::optional<MadTransport::ReceivedMad> received, transport_.Receive({}));
  if (!received) {
    const Clock::time_point now = transport_.Now();
    Clock::time_point due = now + overdue_after();
    for (const Attempt& attempt : attempts_) {
      if (!attempt.transaction) continue;
      due = std::min(due, attempt.sent + (attempt.in_window ? overdue_after() : options_.timeout));
      if (attempt.in_window) break;
    }
    if (due <= now) {
      Expire();
      return absl::OkStatus();
    }
    ASSIGN_OR_RETURN(received, transport_.Receive(due - now));
  }
  if (received) Handle(*received);
  return absl::OkStatus();
}

void MadPipeline::Handle(const MadTransport::ReceivedMad& received) {
  if (!received.lost && !IsResponse(received.datagram)) return on_unsolicited_(received);
  // A response that we sent has failed. Its transaction ID is not one of ours.
  if (received.lost && IsResponse(received.datagram)) return;
  const MadResponse response = DecodeResponse(received.datagram);
  Attempt* attempt = FindAttempt(response.id);
  if (attempt == nullptr) return;  // A late or duplicate reply.
  const TransactionPtr transaction = attempt->transaction;
  const std::optional<Guid> expected = transaction->request.expected;
  if (received.lost || response.status == MadResponse::Status::kBusy ||
      (expected && !IsNodeInfoOf(response.payload, *expected))) {
    Retry(*attempt);
    Abandon(*attempt);
    return;
  }
  if (response.status == MadResponse::Status::kRefused && transaction->request.refused) {
    transaction->request.refused();
  }
  const MadReply reply{response.payload, std::move(attempt->route)};
  Finish(transaction, response.status == MadResponse::Status::kAnswered ? &reply : nullptr);
}

void MadPipeline::Expire() {
  const Clock::time_point now = transport_.Now();
  for (Attempt& attempt : attempts_) {
    if (now - attempt.sent < overdue_after()) break;
    if (!attempt.transaction) continue;
    Retry(attempt);
    if (now - attempt.sent >= options_.timeout ||
        attempt.transaction->request.retry == RetryPolicy::kOnceQuickly) {
      Abandon(attempt);
    }
  }
}

MadPipeline::Attempt* MadPipeline::FindAttempt(std::uint32_t id) {
  const std::uint32_t age = static_cast<std::uint32_t>(sent_) - id;  // Ids wrap around.
  if (age >= attempts_.size()) return nullptr;
  Attempt& attempt = attempts_[attempts_.size() - 1 - age];
  return attempt.transaction ? &attempt : nullptr;
}

void MadPipeline::Unpark(PortId target) {
  const auto found = targets_.find(target);
  if (found == targets_.end()) return;
  if (std::list<TransactionPtr>& parked = found->second.parked; !parked.empty()) {
    queue_.push_front(std::move(parked.front()));
    parked.pop_front();
  } else if (found->second.in_window == 0) {
    targets_.erase(found);
  }
}

void MadPipeline::LeaveWindow(Attempt& attempt) {
  if (!std::exchange(attempt.in_window, false)) return;
  --in_window_;
  --targets_[attempt.transaction->request.target].in_window;
  Unpark(attempt.transaction->request.target);
}

// Takes an unanswered attempt out of the window and queues a retry. A late reply to the first
// attempt is still accepted, until Abandon().
void MadPipeline::Retry(Attempt& attempt) {
  if (!attempt.in_window) return;
  LeaveWindow(attempt);
  ++attempt.transaction->misses;
  Enqueue(attempt.transaction);
}

void MadPipeline::Abandon(Attempt& attempt) {
  const TransactionPtr transaction = std::move(attempt.transaction);
  if (--transaction->pending == 0) Finish(transaction, nullptr);
}

void MadPipeline::Finish(const TransactionPtr& transaction, const MadReply* reply) {
  if (std::exchange(transaction->done, true)) return;
  --open_transactions_;
  for (const std::uint32_t id : transaction->ids) {
    if (Attempt* attempt = FindAttempt(id)) {
      LeaveWindow(*attempt);
      attempt->transaction.reset();
    }
  }
  transaction->request.done(reply);
}

}  // namespace mapperd
