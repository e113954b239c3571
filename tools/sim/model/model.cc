#include "tools/sim/model/model.h"

#include <algorithm>
#include <utility>

namespace mapperd::test {
namespace {

constexpr std::uint16_t kInformInfoAttribute = 0x03;
constexpr std::uint16_t kSmInfoAttribute = 0x20;

// Whether a node's agent answers it, and not a program.
bool IsForAgent(const Packet& packet) {
  if (packet.method() != kGetMethod && packet.method() != kSetMethod) return false;
  return packet.IsSmp() ? packet.attribute() != kSmInfoAttribute
                        : packet.management_class() == kPerformanceClass;
}

bool IsLft(const Packet& packet) { return packet.IsSmp() && packet.attribute() == kLftAttribute; }

bool Answers(const Packet& response, const Packet& request) {
  return response.management_class() == request.management_class() &&
         response.transaction() == request.transaction();
}

// A directed route of no hops.
Packet ToOwnPort() {
  Packet packet{
      .to_lid = kPermissiveLid, .from_lid = kPermissiveLid, .mad = {1, kDirectedRouteClass, 1}};
  WriteField(packet.mad, {256, 32}, 0xffffffff);  // DrSLID and DrDLID are permissive too.
  return packet;
}

}  // namespace

template <typename Change>
void Model::Count(ModelledNode* node, Program program, const Change& change) {
  if (program == Program::kInstrument) return;
  for (const Program group : {program, Program::kAll}) {
    change(totals_[Raw(group)]);
    if (node != nullptr) change(node->counters[Raw(group)]);
  }
}

void Model::Send(ClientId client, Packet packet, Instant now) {
  Advance(now);
  const SendOptions options = DecodeSendOptions(std::exchange(packet.outcome, 0));
  clients_[client].program = options.program;
  if (options.cancels) {
    for (auto request = outstanding_.begin(); request != outstanding_.end();) {
      const Attempt& attempt = request->second.attempt;
      const bool is_cancelled = attempt.client == client &&
                                attempt.packet.management_class() == packet.management_class();
      request = is_cancelled ? Finish(request) : std::next(request);
    }
    return;
  }
  if (options.program == Program::kInstrument) return SendAsInstrument(client, packet);
  if (packet.IsResponse()) return SendResponse(client, packet);

  const RequestId id = next_request_++;
  Outstanding request{.attempt = {id, client, options.program, packet},
                      .timeout = options.timeout,
                      .retries = options.retries};
  if (options.timeout == std::chrono::milliseconds::zero()) return Try(request, now);
  request.deadline = now + options.timeout;
  deadlines_.emplace(request.deadline, id);
  Outstanding& stored = outstanding_.emplace(id, request).first->second;
  Try(stored, now);
  if (!IsForAgent(packet)) return;
  // No agent answers at once, so the request is still outstanding.
  Count(stored.node, options.program, [](RequestCounters& counters) {
    counters.peak_outstanding = std::max(counters.peak_outstanding, ++counters.outstanding);
  });
}

void Model::SendAsInstrument(ClientId client, const Packet& packet) {
  // What is sent to a LID stands for a job's traffic, which no agent sees.
  if (!IsForAgent(packet) || !packet.IsDirected()) {
    for (const Delivery& delivery : environment_.Execute(client, packet)) Receive(delivery);
    return;
  }
  std::optional<Packet> answer;
  if (const std::optional<Location> at = Locate(client, packet, packet.hop_count())) {
    answer =
        Serve({0, client, Program::kInstrument, packet, packet.hop_count(), at->entry}, *at->node);
  }
  environment_.Deliver(client, answer ? *answer : TimedOut(packet));
}

void Model::SendResponse(ClientId client, Packet packet) {
  // ibsim discards a TrapRepress, and has not seen the Report that a ReportResp answers.
  const bool represses = packet.method() == kTrapRepressMethod;
  if (!represses && packet.method() != (kReportMethod | kResponseBit)) {
    return SendToProgram(client, packet);
  }
  const auto request = std::ranges::find_if(outstanding_, [&](const auto& entry) {
    const Packet& sent = entry.second.attempt.packet;
    return sent.method() == (represses ? kTrapMethod : kReportMethod) && Answers(packet, sent);
  });
  if (request == outstanding_.end()) return;
  packet.from_lid = request->second.attempt.packet.to_lid;
  Receive({request->second.attempt.client, packet});
}

void Model::SendToProgram(ClientId client, const Packet& packet) {
  const bool is_for_sa = packet.management_class() == kSaClass;
  if (is_for_sa && packet.method() == kSetMethod && packet.attribute() == kInformInfoAttribute) {
    clients_[client].subscribed_at = Locate(client, ToOwnPort(), 0);
  }
  if (!is_for_sa || packet.method() != kReportMethod) {
    for (const Delivery& delivery : environment_.Execute(client, packet)) Receive(delivery);
    return;
  }
  // ibsim would give a Report to a subnet manager on that port, or to nobody.
  const std::optional<Location> at = Locate(client, packet, 0);
  if (!at || reports_are_lost_) return;
  for (const auto& [id, other] : clients_) {
    const std::optional<Location>& own = other.subscribed_at;
    if (!own || own->node != at->node || own->entry != at->entry) continue;
    Packet report = packet;
    report.from_lid = at->senders_lid;
    return environment_.Deliver(id, report);
  }
}

void Model::Receive(const Delivery& delivery) {
  const auto& [client, packet] = delivery;
  const bool failed = packet.outcome != 0;
  if (!failed && !packet.IsResponse()) {
    const bool is_from_node = packet.method() == kTrapMethod && packet.transaction() == 0;
    if (!is_from_node || !traps_are_lost_) environment_.Deliver(client, packet);
    return;
  }
  if (clients_[client].program == Program::kInstrument) return environment_.Deliver(client, packet);
  if (failed) return;  // Only its timeout will tell.
  const auto request = std::ranges::find_if(outstanding_, [&](const auto& entry) {
    const Attempt& attempt = entry.second.attempt;
    return attempt.client == delivery.client && Answers(delivery.packet, attempt.packet);
  });
  if (request == outstanding_.end()) return;
  Finish(request);
  environment_.Deliver(client, packet);
}

void Model::Try(Outstanding& request, Instant now) {
  const Attempt attempt = request.attempt;
  const Packet& packet = attempt.packet;
  if (!IsForAgent(packet)) return SendToProgram(attempt.client, packet);
  const bool arrives = Locate(attempt.client, packet, packet.hop_count()).has_value();
  if (!request.is_retry) request.node = LastKnownDestination(attempt.client, packet);
  Count(request.node, attempt.program, [&](RequestCounters& counters) {
    ++counters.requests;
    counters.retries += request.is_retry;
    counters.sets += packet.method() == kSetMethod;
    counters.lft_gets += packet.method() == kGetMethod && IsLft(packet);
  });
  if (arrives) Proceed(attempt, now);
}

void Model::Expire(OutstandingMap::iterator request, Instant now) {
  Outstanding& expired = request->second;
  if (expired.retries > 0) {
    --expired.retries;
    expired.is_retry = true;
    const Instant due = expired.deadline;
    deadlines_.erase({due, request->first});
    // From `now`, since a program that is to answer may have had no time to run.
    expired.deadline = now + expired.timeout;
    deadlines_.emplace(expired.deadline, request->first);
    return Try(expired, due);
  }
  const Attempt& attempt = expired.attempt;
  if (IsForAgent(attempt.packet)) {
    Count(expired.node, attempt.program, [](RequestCounters& counters) { ++counters.timeouts; });
  }
  environment_.Deliver(attempt.client, TimedOut(attempt.packet));
  Finish(request);
}

void Model::Answer(const Attempt& attempt, const Packet& answer, ModelledNode& node) {
  const auto request = outstanding_.find(attempt.request);
  if (request == outstanding_.end()) {
    return Count(&node, attempt.program,
                 [](RequestCounters& counters) { ++counters.late_answers; });
  }
  Finish(request);
  environment_.Deliver(attempt.client, answer);
}

Model::OutstandingMap::iterator Model::Finish(OutstandingMap::iterator request) {
  const Outstanding& finished = request->second;
  if (IsForAgent(finished.attempt.packet)) {
    Count(finished.node, finished.attempt.program,
          [](RequestCounters& counters) { --counters.outstanding; });
  }
  deadlines_.erase({finished.deadline, request->first});
  return outstanding_.erase(request);
}

void Model::Detach(ClientId client) {
  clients_.erase(client);
  for (auto request = outstanding_.begin(); request != outstanding_.end();) {
    request = request->second.attempt.client == client ? Finish(request) : std::next(request);
  }
  for (ModelledNode& node : nodes_) {
    if (node.manager == client) node.manager.reset();
    std::erase_if(node.queue, [&](const Attempt& attempt) { return attempt.client == client; });
    if (node.queue.empty()) Schedule(node, {});
  }
}

std::optional<Model::Instant> Model::NextEvent() const {
  std::optional<Instant> next;
  if (!completions_.empty()) next = completions_.begin()->first;
  if (!deadlines_.empty())
    next = std::min(deadlines_.begin()->first, next.value_or(Instant::max()));
  return next;
}

void Model::Advance(Instant now) {
  for (std::optional<Instant> next; (next = NextEvent()) && *next <= now;) {
    if (!completions_.empty() && completions_.begin()->first == *next) {
      CompleteService(*completions_.begin()->second, *next);
    } else {
      Expire(outstanding_.find(deadlines_.begin()->second), now);
    }
  }
}

void Model::Proceed(Attempt attempt, Instant now) {
  const int last = attempt.packet.IsDirected() ? attempt.packet.hop_count() : 0;
  for (;;) {
    attempt.hops = transit_matters_ ? std::min(attempt.hops + 1, last) : last;
    const std::optional<Location> at = Locate(attempt.client, attempt.packet, attempt.hops);
    if (!at) return;
    const NodeSettings& settings = at->node->agent.settings();
    if (Happens(settings.loss_percent, random_)) return;
    if (attempt.hops == last || settings.queues_in_transit) return Enqueue(attempt, *at, now);
  }
}

void Model::Enqueue(Attempt attempt, const Location& at, Instant now) {
  ModelledNode& node = *at.node;
  if (std::ssize(node.queue) >= node.agent.settings().queue_length) {
    if (attempt.packet.IsSmp()) node.agent.CountVl15Drop(at.entry);
    return Count(&node, attempt.program, [](RequestCounters& counters) { ++counters.drops; });
  }
  attempt.entry = at.entry;
  node.queue.push_back(attempt);
  if (!node.completion) Schedule(node, now);
}

void Model::Schedule(ModelledNode& node, Instant now) {
  if (node.completion) completions_.erase(*node.completion);
  node.completion.reset();
  if (node.queue.empty()) return;
  const Instant start = std::max(now, node.stalled_until);
  node.completion = completions_.emplace(start + node.agent.settings().service_time, &node);
}

void Model::CompleteService(ModelledNode& node, Instant now) {
  const Attempt attempt = node.queue.front();
  node.queue.pop_front();
  Schedule(node, now);
  if (attempt.packet.IsDirected() && attempt.hops < attempt.packet.hop_count()) {
    Proceed(attempt, now);
  } else if (const std::optional<Packet> answer = Serve(attempt, node)) {
    Answer(attempt, *answer, node);
  }
}

std::optional<Packet> Model::Serve(const Attempt& attempt, ModelledNode& node) {
  using enum Verdict::Action;
  const Packet& request = attempt.packet;
  if (node.tables_are_to_be_erased && request.IsDirected()) {
    node.tables_are_to_be_erased = !EraseTables(attempt.client, request);
  }
  const Verdict verdict = node.agent.Judge(request, attempt.entry, attempt.program, random_);
  Count(&node, attempt.program, [&](RequestCounters& counters) {
    counters.key_violations += verdict.action == kKeyViolation;
    counters.busy_answers += verdict.action == kAnswer && verdict.status == kBusyStatus;
  });
  if (verdict.action == kLose || verdict.action == kKeyViolation) return std::nullopt;

  std::optional<Packet> answer =
      verdict.action == kAnswer ? BlankAnswer(attempt.client, request, verdict.status)
                                : Ask(attempt.client, node.agent.ForIbsim(request, attempt.entry));
  if (!answer) return std::nullopt;
  if (verdict.action != kAnswer && request.method() == kSetMethod && answer->status() == 0) {
    node.agent.Remember(request, attempt.entry);
    ++addressing_;
    const bool configures = request.IsSmp() && request.attribute() == kPortInfoAttribute;
    if (configures && attempt.program == Program::kOpenSm) node.manager = attempt.client;
    Count(&node, attempt.program,
          [&](RequestCounters& counters) { counters.lft_sets += IsLft(request); });
  }
  if (verdict.action == kExecuteSilent) return std::nullopt;
  node.agent.Complete(request, attempt.entry, *answer);
  return answer;
}

}  // namespace mapperd::test
