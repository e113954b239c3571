// Asks the daemons about peers. mapctl uses this too, for the causes that a status cannot tell.
// Each may throw std::system_error, and none starts a thread.
#pragma once

#include <chrono>
#include <filesystem>

#include "libmapclient/src/reach.h"

namespace mapclient {

struct Outcome {
  mapc_status status = MAPC_OK;
  std::string cause;  // For people. It may hold any bytes.

  bool ok() const { return status == MAPC_OK; }
};

struct ListedPeer {
  std::string name;
  std::string candidates;  // Between commas.
};

class Inquiry {
 public:
  // All that it asks must be done within timeout_ms, or kPatience if that is negative.
  Inquiry(std::filesystem::path run_dir, int timeout_ms);

  Outcome ListPeers(std::vector<ListedPeer>& peers) const;
  // Past the last host, a page has only its head.
  Outcome FetchPage(const std::string& cluster, std::uint32_t first, HostPage& page) const;
  Outcome FetchHosts(const std::string& cluster, HostTable& table) const;
  // As mapc_reach_open.
  Outcome FindReach(const mapc_snapshot* map, const std::string& from, const std::string& to,
                    mapc_reach& reach) const;

 private:
  std::chrono::milliseconds TimeLeft() const;

  std::filesystem::path run_dir_;
  std::chrono::steady_clock::time_point deadline_;
};

}  // namespace mapclient
