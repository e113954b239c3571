// Keeps the port names that this node's processes publish, for as long as those processes live.
//
// Each name has a liveness pipe in run_dir/tethers: a FIFO that the publisher holds open for
// writing. The kernel reports when the last writer has gone, whatever the writer's pid namespace.
// This works even if the daemon has restarted meanwhile. A pid would not do: it may be reused while
// the daemon is down, and the daemon cannot see /proc. The names are saved in
// run_dir/names/holdings (docs/formats.md).
#pragma once

#include <deque>

#include "common/base/task_queue.h"
#include "mapperd/requests/published_names.h"
#include "mapperd/requests/request_socket.h"

namespace mapperd::requests {

// Its state and its file I/O are on a TaskQueue, which never waits for the coordinator. The loop
// only watches the pipes.
class LocalNameRegistry {
 public:
  struct Parts {
    EventLoop& loop;
    std::filesystem::path run_dir;
    std::string host;
    // Sends a request to the coordinator, without blocking. Any thread may call the callback, but
    // not once the registry's destructor has started.
    std::function<void(const UserRequest&, std::function<void(const Reply&)>)> ask;
    std::function<void(std::string packed_names)> report;  // Puts them in the node's NodeReport.
  };

  // Restores the previous daemon's names whose publishers still live, and reports them.
  explicit LocalNameRegistry(Parts parts);
  ~LocalNameRegistry();  // Leaves the file and the pipes for the next daemon.

  // Handles kPublish or kWithdraw. Never blocks.
  void Change(UserRequest request, const RequestSocket::Respond& respond);

 private:
  struct LivenessPipe {
    std::string name;  // Relative to run_dir. Only the publisher is told it.
    Descriptor reader;
    EventLoop::Source watch;
  };
  struct PendingClaim {
    NameEntry entry;
    RequestSocket::Respond respond;
  };

  void Restore();
  void Watch(LivenessPipe& pipe);
  void RemoveOrphans();  // Withdraws the names whose publishers have gone.
  void Publish(const UserRequest& request, const RequestSocket::Respond& respond);
  void Withdraw(const UserRequest& request, const RequestSocket::Respond& respond);
  void SendNextClaim();
  void OnClaimReply(std::uint64_t grant_version, const Reply& reply);
  void FinishClaim(const Reply& reply, Descriptor keep_open = Descriptor());
  // Adds a granted name and its pipe, and returns the pipe's write end.
  absl::StatusOr<Descriptor> Add(NameEntry entry);
  void Remove(std::size_t index);
  absl::Status Commit();  // Makes a new version, reports it and saves it.
  void SendRelease(std::function<void(const Reply&)> done = [](const Reply&) {}) const;

  const Parts parts_;
  bool is_stopping_ = false;  // Only the loop's thread uses it.
  PublishedNames names_;
  std::vector<LivenessPipe> pipes_;  // One for each of names_.entries, in the same order.
  // Only the first has been sent. The coordinator grants a claim by replacing this node's whole
  // list of names, so two claims in flight would undo each other.
  std::deque<PendingClaim> claims_;
  TaskQueue queue_{1024};
};

}  // namespace mapperd::requests
