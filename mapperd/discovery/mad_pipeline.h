// Keeps a window of requests on their way, and repeats those that are overdue.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "mapperd/discovery/smp.h"
#include "mapperd/discovery/transport.h"

namespace mapperd {

enum class Effort : std::uint8_t {
  kGlance,  // One attempt, given up as soon as it is overdue.
  kOnce,    // One attempt, which has the whole timeout.
  kNormal,
  kInsist,  // Eight times the attempts, for when silence would cost a node.
};

struct Answer {
  Payload payload;
  DirectedRoute route;  // Of the attempt that was answered.
};

// A request that goes by LID. It gets its id as it leaves.
struct Letter {
  Datagram datagram{};
  MadAddress to;
};

struct Request {
  PortId lane;  // Requests for one node share a lane, which takes only a few at once.
  Attribute attribute{};
  std::uint32_t modifier = 0;
  Effort effort = Effort::kNormal;
  int copies = 1;       // Attempts to start with, side by side.
  bool urgent = false;  // Goes ahead of those that wait.
  // For NodeInfo: an answer from any other node counts as a miss.
  std::optional<Guid> expected;
  // Called for each attempt as it leaves, with the number missed so far. Nothing ends the request.
  std::function<std::optional<DirectedRoute>(int misses)> route;
  // Called once, with the first answer, or with null if none came or the node refused.
  std::function<void(const Answer*)> done;
  std::shared_ptr<const Letter> letter;  // If set, in place of the attribute and the route.
  std::function<void()> refused;         // If set, called before `done` if the node refused.
};

class Pipeline {
 public:
  // `unasked` gets the requests that others send to us, whenever one is met.
  Pipeline(Transport& transport, const ProbeOptions& options,
           std::function<void(const Transport::Arrival&)> unasked)
      : transport_(transport), options_(options), unasked_(std::move(unasked)) {}

  std::uint64_t sent() const { return sent_; }

  // A request's callbacks are called only from Run, and may submit more.
  void Submit(Request request);
  // Works until every request is done. After an error or an interruption the rest are forgotten.
  absl::Status Run(const std::function<bool()>& interrupted);
  // Between runs: takes what has arrived, and does not wait.
  absl::Status Drain();

 private:
  using Clock = Transport::Clock;
  struct Job {
    Request request;
    int unsent = 0;   // Attempts that may still be queued.
    int pending = 0;  // Attempts that are queued, or may yet be answered.
    int misses = 0;
    bool done = false;
    std::vector<std::uint32_t> ids;
  };
  using JobPtr = std::shared_ptr<Job>;
  struct Attempt {
    JobPtr job;  // Null once no answer is expected.
    DirectedRoute route;
    Clock::time_point sent;
    bool in_window = true;
  };
  struct Lane {
    int in_window = 0;
    std::list<JobPtr> parked;
  };

  Clock::duration patience() const { return Clock::duration(options_.timeout) / 16; }
  void Enqueue(const JobPtr& job);
  absl::Status FillWindow();
  absl::Status Launch(const JobPtr& job);
  absl::Status AwaitEvent();
  void Take(const Transport::Arrival& arrival);
  void Expire();
  Attempt* Find(std::uint32_t id);
  void Unpark(PortId lane);
  void LeaveWindow(Attempt& attempt);
  void Miss(Attempt& attempt);
  void Abandon(Attempt& attempt);
  void Finish(const JobPtr& job, const Answer* answer);

  Transport& transport_;
  ProbeOptions options_;
  std::function<void(const Transport::Arrival&)> unasked_;
  std::deque<JobPtr> queue_;
  absl::flat_hash_map<PortId, Lane> lanes_;
  std::deque<Attempt> attempts_;  // By id, and so by age. The last has the id `sent_`.
  std::uint64_t sent_ = 0;
  int in_window_ = 0;
  std::size_t open_jobs_ = 0;
};

}  // namespace mapperd
