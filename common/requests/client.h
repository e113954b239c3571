// The client of request.sock. It asks the local daemon, and through it the coordinator or a peer
// cluster. It starts no thread. Every call throws std::system_error if a system call fails, unless
// the cause is that the daemon is absent or busy.
#pragma once

#include <chrono>
#include <filesystem>
#include <functional>

#include "common/requests/host_table.h"
#include "common/requests/message.h"

namespace mapperd::requests {

// Waits up to `timeout` for the reply, and asks again while the daemons are busy. A daemon that is
// absent or silent gives kUnavailable. `before_close` is called with a reply that is kOk, while the
// connection is still open, and may change the reply.
Reply AskDaemon(const std::filesystem::path& run_dir, const Request& request,
                std::chrono::milliseconds timeout = kReplyTimeout,
                const std::function<void(Reply&)>& before_close = nullptr);

struct ListedPeer {
  std::string name;
  std::string candidates;  // Separated by commas.
};

// Asks the daemon about peer clusters. All the calls on one PeerQuery share one deadline. Each
// method returns kOk, or a failure whose body is the cause for people. That cause may hold any
// bytes.
class PeerQuery {
 public:
  // A negative `timeout_ms` stands for kReplyTimeout.
  PeerQuery(std::filesystem::path run_dir, int timeout_ms);

  Reply ListPeers(std::vector<ListedPeer>& peers) const;
  // If `first` is past the last host, the page has only the epoch and the total.
  Reply FetchPage(const std::string& cluster, std::uint32_t first, HostPage& page) const;
  // Fetches all pages, and starts again if the epoch changes between two of them.
  Reply FetchHosts(const std::string& cluster, HostTable& table) const;

 private:
  Reply Ask(const Request& request) const;

  std::filesystem::path run_dir_;
  std::chrono::steady_clock::time_point deadline_;
};

}  // namespace mapperd::requests
