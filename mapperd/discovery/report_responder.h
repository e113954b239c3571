// Acknowledges the Reports of the subnet administrator (SA), and keeps their notices.
//
// OpenSM holds each unanswered Report in a table of 1,000 transactions, which its SMPs share. If
// Reports fill that table, OpenSM 3.3.23 crashes at its next SMP. So Reports must be answered even
// while the thread that probes is doing something else.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <set>
#include <thread>

#include "common/base/mutex.h"
#include "mapperd/discovery/gmp.h"
#include "mapperd/discovery/transport.h"

namespace mapperd {

// Wraps a transport. Receive() answers each Report that it meets, and returns only what concerns
// our own requests. Use it from one thread, besides its own.
class ReportResponder final : public MadTransport {
 public:
  explicit ReportResponder(std::unique_ptr<MadTransport> port) : port_(std::move(port)) {}

  // Any port can send us a Report. Only those from this LID are answered.
  void SetAdministrator(std::optional<Lid> lid);
  // Starts a thread that answers Reports while nobody calls Receive(). A second call does nothing.
  void AnswerInBackground();

  bool has_notices() const;
  // Returns the notices that have arrived since the last call.
  absl::StatusOr<std::set<Notice>> TakeNotices();

  Guid port_guid() const override { return port_->port_guid(); }
  std::string name() const override { return port_->name(); }
  Clock::time_point Now() const override { return port_->Now(); }
  absl::Status Send(const Datagram& datagram, const MadAddress& to,
                    std::chrono::milliseconds timeout) override;
  absl::StatusOr<std::optional<ReceivedMad>> Receive(Clock::duration wait) override;

 private:
  // Handles one MAD, and returns false if none came.
  absl::StatusOr<bool> ReceiveOne(Clock::duration wait) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Drain() ABSL_LOCKS_EXCLUDED(mutex_);

  const std::unique_ptr<MadTransport> port_;
  mutable Mutex mutex_;  // Also held for each Send() and Receive() of `port_`.
  std::optional<Lid> administrator_ ABSL_GUARDED_BY(mutex_);
  std::set<Notice> notices_ ABSL_GUARDED_BY(mutex_);
  std::deque<ReceivedMad> replies_ ABSL_GUARDED_BY(mutex_);  // At most one for each request.
  std::jthread thread_;
};

}  // namespace mapperd
