#include "mapperd/discovery/report_responder.h"

#include <utility>

#include "core/util/status_macros.h"

namespace mapperd {

void ReportResponder::SetAdministrator(std::optional<Lid> lid) {
  const MutexLock lock(mutex_);
  administrator_ = lid;
}

// The thread polls. If it waited at the port instead, it would wake for every reply to a probe.
void ReportResponder::AnswerInBackground() {
  constexpr std::chrono::milliseconds kInterval{10};  // OpenSM repeats a Report after 200 ms.
  if (thread_.joinable()) return;
  thread_ = std::jthread([this, interval = kInterval](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      std::this_thread::sleep_for(interval);
      Drain().IgnoreError();  // The thread that probes meets a failed port too, and reports it.
    }
  });
}

bool ReportResponder::has_notices() const {
  const MutexLock lock(mutex_);
  return !notices_.empty();
}

absl::StatusOr<std::set<Notice>> ReportResponder::TakeNotices() {
  RETURN_IF_ERROR(Drain());
  const MutexLock lock(mutex_);
  return std::exchange(notices_, {});
}

absl::Status ReportResponder::Send(const Datagram& datagram, const MadAddress& to,
                                   std::chrono::milliseconds timeout) {
  const MutexLock lock(mutex_);
  return port_->Send(datagram, to, timeout);
}

absl::StatusOr<std::optional<MadTransport::ReceivedMad>> ReportResponder::Receive(
    Clock::duration wait) {
  const MutexLock lock(mutex_);
  // A reply may be queued behind Reports, and the caller takes an empty result to mean that none
  // has arrived.
  constexpr int kMaxReports = 1000;
  for (int taken = 0; replies_.empty() && taken < kMaxReports; ++taken) {
    ASSIGN_OR_RETURN(const bool has_arrived, ReceiveOne(std::exchange(wait, {})));
    if (!has_arrived) break;
  }
  if (replies_.empty()) return std::nullopt;
  const ReceivedMad reply = replies_.front();
  replies_.pop_front();
  return reply;
}

absl::StatusOr<bool> ReportResponder::ReceiveOne(Clock::duration wait) {
  ASSIGN_OR_RETURN(const std::optional<ReceivedMad> received, port_->Receive(wait));
  if (!received) return false;
  // A lost request comes back as a request. A response that we failed to send comes back too.
  if (received->lost != IsResponse(received->datagram)) {
    replies_.push_back(*received);
  } else if (IsReport(received->datagram) && received->from.lid == administrator_) {
    // An error is harmless: the kernel refuses the response to a repeated Report while the first
    // response is still queued.
    port_->Send(EncodeReportResponse(received->datagram), received->from, {}).IgnoreError();
    if (const auto notice = DecodeReport(received->datagram)) notices_.insert(*notice);
  }
  return true;
}

absl::Status ReportResponder::Drain() {
  constexpr int kMaxMads = 10'000;  // A flood of MADs must not block the caller for ever.
  for (int taken = 0; taken < kMaxMads; ++taken) {
    const MutexLock lock(mutex_);
    ASSIGN_OR_RETURN(const bool has_arrived, ReceiveOne({}));
    if (!has_arrived) break;
  }
  return absl::OkStatus();
}

}  // namespace mapperd
