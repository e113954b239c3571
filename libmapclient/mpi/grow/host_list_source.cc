// Obtains nodes from the user's own list of hosts, where there is no scheduler. It watches the map
// until enough of those hosts are up.
#include <strings.h>

#include "libmapclient/mpi/grow/node_source.h"
#include "libmapclient/mpi/grow/placement.h"

namespace mapclient::grow {
namespace {

template <typename T>
T Check(Result<T> result) {
  if (result) return std::move(result).value();
  throw GrowError(MAPC_GROW_ERR_SYSTEM,
                  std::string("cannot read the map: ") + mapc_status_text(result.status()));
}

class HostListSource : public NodeSource {
 public:
  HostListSource(GrowRequest request, const Snapshot& map)
      : request_(std::move(request)), watch_(Check(Watch::Open(nullptr, map))) {
    Check(map.Self());
    const char* cluster = Check(map.Info()).cluster;
    for (const std::string& host : request_.allowed_hosts) {
      const std::size_t slash = host.find('/');
      if (slash != std::string::npos && strcasecmp(host.substr(0, slash).c_str(), cluster) != 0) {
        throw GrowError(MAPC_GROW_ERR_INVALID,
                        host +
                            " is in another cluster. One launch stays inside one; join jobs on "
                            "two with MPI_Comm_connect and MPI_Comm_accept");
      }
    }
    Pick(map);
  }

  bool IsReady() override {
    PickFromLatestMap();
    if (picked_.empty() && Clock::now() >= request_.deadline) {
      throw GrowError(MAPC_GROW_ERR_TIMEOUT,
                      "too few of the listed hosts were up and free in time");
    }
    return !picked_.empty();
  }

  JoinPlan BeginJoin(const std::string& /*port*/) override {
    PickFromLatestMap();
    if (picked_.empty())
      throw GrowError(MAPC_GROW_ERR_LOST, "too few of the listed hosts are still up");
    Words slots;
    for (const std::string& host : picked_) {
      slots.push_back(BareName(host) + ':' + std::to_string(request_.ranks_per_node));
    }
    const std::string hosts = Join(slots);
    Require(hosts.size() < MPI_MAX_INFO_VAL,
            "the hosts' names are too long together for one MPI_Comm_spawn: grow in smaller steps");
    return {{"/bin/sh", "-c", RankScript(request_, kSpawned, "")}, request_.ranks(), hosts};
  }

 private:
  void PickFromLatestMap() {
    if (const Result<Snapshot> map = watch_.Next({})) Pick(*map);
  }

  // A link comes up long before its host can start a process, and a failed spawn ends the whole
  // job. So wait for the host's agent: a host that has returned has no incarnation until its agent
  // reports.
  static bool HasBooted(const Snapshot& map, const std::string& name) {
    const Result<std::uint32_t> index = map.FindName(name);
    if (!index) return false;
    const Result<mapc_host> host = map.Host(*index);
    return host && host->incarnation != 0;
  }

  void Pick(const Snapshot& map) {
    Words booted = request_.allowed_hosts;
    std::erase_if(booted, [&](const std::string& host) { return !HasBooted(map, host); });
    picked_ = PickHosts(map, request_.near, booted, request_.nodes);
  }

  const GrowRequest request_;
  const Watch watch_;
  Words picked_;
};

}  // namespace

std::unique_ptr<NodeSource> MakeHostListSource(GrowRequest request) {
  return std::make_unique<HostListSource>(std::move(request), Check(Snapshot::Open()));
}

}  // namespace mapclient::grow
