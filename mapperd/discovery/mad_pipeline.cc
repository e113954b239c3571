#include "mapperd/discovery/mad_pipeline.h"

#include <algorithm>

namespace mapperd {
namespace {

// Management packets have no flow control, and a node's agent drops what it cannot queue. This is
// also as many as OpenSM sends by default.
constexpr int kLaneWidth = 4;

}  // namespace

void Pipeline::Submit(Request request) {
  const int normal = 1 + options_.retries;
  const int attempts = std::array{1, 1, normal, 8 * normal}[Raw(request.effort)];
  const auto job = std::make_shared<Job>(Job{.request = std::move(request), .unsent = attempts});
  ++open_jobs_;
  for (int copy = 0; copy < job->request.copies; ++copy) Enqueue(job);
}

void Pipeline::Enqueue(const JobPtr& job) {
  if (job->unsent == 0) return;
  --job->unsent;
  ++job->pending;
  job->request.urgent ? queue_.push_front(job) : queue_.push_back(job);
}

absl::Status Pipeline::Run(const std::function<bool()>& interrupted) {
  absl::Status status;
  while (status.ok() && open_jobs_ > 0) {
    if (interrupted && interrupted()) {
      status = absl::CancelledError("probing was interrupted");
      // The next run starts with an empty window, so this one's probes must have left it.
      while (in_window_ > 0 && AwaitEvent().ok()) {
      }
      break;
    }
    status = FillWindow();
    if (status.ok() && open_jobs_ > 0) status = AwaitEvent();
  }
  queue_.clear();
  lanes_.clear();
  attempts_.clear();
  in_window_ = 0;
  open_jobs_ = 0;
  return status;
}

absl::Status Pipeline::Drain() {
  constexpr int kMost = 10'000;  // A flood must not keep the caller for ever.
  for (int taken = 0; taken < kMost; ++taken) {
    const absl::StatusOr<std::optional<Transport::Arrival>> arrival = transport_.Receive({});
    if (!arrival.ok() || !*arrival) return arrival.status();
    Take(**arrival);
  }
  return absl::OkStatus();
}

absl::Status Pipeline::FillWindow() {
  while (in_window_ < options_.window && !queue_.empty()) {
    const JobPtr job = std::move(queue_.front());
    queue_.pop_front();
    if (const auto lane = lanes_.find(job->request.lane);
        lane != lanes_.end() && lane->second.in_window >= kLaneWidth) {
      lane->second.parked.push_back(job);
    } else if (absl::Status status = Launch(job); !status.ok()) {
      return status;
    }
  }
  return absl::OkStatus();
}

absl::Status Pipeline::Launch(const JobPtr& job) {
  const Request& request = job->request;
  std::optional<DirectedRoute> route;
  if (!job->done) route = request.letter ? DirectedRoute{} : request.route(job->misses);
  if (!route || route->size() > kMaxDirectedHops) {
    Finish(job, nullptr);
    Unpark(request.lane);
    return absl::OkStatus();
  }
  const auto id = static_cast<std::uint32_t>(++sent_);
  const Letter letter =
      request.letter
          ? Letter{WithId(request.letter->datagram, id), request.letter->to}
          : Letter{EncodeGet(id, *route, request.attribute, request.modifier, options_.m_key)};
  job->ids.push_back(id);
  attempts_.push_back({.job = job, .route = *std::move(route), .sent = transport_.Now()});
  ++lanes_[request.lane].in_window;
  ++in_window_;
  return transport_.Send(letter.datagram, letter.to);
}

absl::Status Pipeline::AwaitEvent() {
  while (!attempts_.empty() && !attempts_.front().job) attempts_.pop_front();
  // Whatever has arrived is taken before anything expires: the delay may have been our own.
  absl::StatusOr<std::optional<Transport::Arrival>> arrival = transport_.Receive({});
  if (arrival.ok() && !*arrival) {
    const Clock::time_point now = transport_.Now();
    Clock::time_point due = now + patience();
    for (const Attempt& attempt : attempts_) {
      if (!attempt.job) continue;
      due = std::min(due, attempt.sent + (attempt.in_window ? patience() : options_.timeout));
      if (attempt.in_window) break;
    }
    if (due <= now) {
      Expire();
      return absl::OkStatus();
    }
    arrival = transport_.Receive(due - now);
  }
  if (arrival.ok() && *arrival) Take(**arrival);
  return arrival.status();
}

void Pipeline::Take(const Transport::Arrival& arrival) {
  if (!arrival.lost && !IsResponse(arrival.datagram)) return unasked_(arrival);
  if (arrival.lost && IsResponse(arrival.datagram)) return;  // Ours, under another's id.
  const Response response = DecodeResponse(arrival.datagram);
  Attempt* attempt = Find(response.id);
  if (attempt == nullptr) return;  // Too late, or a second copy.
  const JobPtr job = attempt->job;
  const auto from_a_stranger = [&] {
    const std::optional<NodeInfo> info = DecodeNodeInfo(response.payload);
    return !info || info->guid != job->request.expected;
  };
  if (arrival.lost || response.outcome == Response::Outcome::kBusy ||
      (job->request.expected && from_a_stranger())) {
    Miss(*attempt);
    Abandon(*attempt);
    return;
  }
  if (response.outcome == Response::Outcome::kRefused && job->request.refused) {
    job->request.refused();
  }
  const Answer answer{response.payload, std::move(attempt->route)};
  Finish(job, response.outcome == Response::Outcome::kAnswered ? &answer : nullptr);
}

void Pipeline::Expire() {
  const Clock::time_point now = transport_.Now();
  for (Attempt& attempt : attempts_) {
    if (now - attempt.sent < patience()) break;
    if (!attempt.job) continue;
    Miss(attempt);
    if (now - attempt.sent >= options_.timeout || attempt.job->request.effort == Effort::kGlance) {
      Abandon(attempt);
    }
  }
}

Pipeline::Attempt* Pipeline::Find(std::uint32_t id) {
  const std::uint32_t age = static_cast<std::uint32_t>(sent_) - id;  // Ids wrap around.
  if (age >= attempts_.size()) return nullptr;
  Attempt& attempt = attempts_[attempts_.size() - 1 - age];
  return attempt.job ? &attempt : nullptr;
}

void Pipeline::Unpark(PortId lane) {
  const auto found = lanes_.find(lane);
  if (found == lanes_.end()) return;
  if (std::list<JobPtr>& parked = found->second.parked; !parked.empty()) {
    queue_.push_front(std::move(parked.front()));
    parked.pop_front();
  } else if (found->second.in_window == 0) {
    lanes_.erase(found);
  }
}

void Pipeline::LeaveWindow(Attempt& attempt) {
  if (!std::exchange(attempt.in_window, false)) return;
  --in_window_;
  --lanes_[attempt.job->request.lane].in_window;
  Unpark(attempt.job->request.lane);
}

// An attempt is repeated when it leaves the window unanswered, though its answer may still come.
void Pipeline::Miss(Attempt& attempt) {
  if (!attempt.in_window) return;
  LeaveWindow(attempt);
  ++attempt.job->misses;
  Enqueue(attempt.job);
}

void Pipeline::Abandon(Attempt& attempt) {
  const JobPtr job = std::move(attempt.job);
  if (--job->pending == 0) Finish(job, nullptr);
}

void Pipeline::Finish(const JobPtr& job, const Answer* answer) {
  if (std::exchange(job->done, true)) return;
  --open_jobs_;
  for (const std::uint32_t id : job->ids) {
    if (Attempt* attempt = Find(id)) {
      LeaveWindow(*attempt);
      attempt->job.reset();
    }
  }
  job->request.done(answer);
}

}  // namespace mapperd
