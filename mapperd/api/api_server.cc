#include "mapperd/api/api_server.h"

#include <grp.h>

#include <deque>

#include "absl/strings/numbers.h"
#include "common/base/mutex.h"
#include "common/base/run_dir.h"
#include "common/codec/codec.h"
#include "common/rpc/api_messages.h"
#include "common/rpc/rpc_server.h"
#include "common/rpc/stream.h"
#include "core/util/printable.h"
#include "core/util/status_macros.h"
#include "fmt/core.h"
#include "proto/api.pb.h"

namespace mapperd {
namespace {

// One user may be an MPI job with a rank on every core.
constexpr Quota kApiQuota{
    .total = 768, .for_one_user = 256, .reserved = 256, .light_user_limit = 8};
constexpr Quota kAdminQuota{.total = 96, .for_one_user = 64, .reserved = 16, .light_user_limit = 4};

Reply ReplyOf(std::vector<std::string> messages) {
  return std::make_shared<const std::vector<std::string>>(std::move(messages));
}
Reply ReplyOf(const google::protobuf::Message& message) {
  return ReplyOf(std::vector{message.SerializeAsString()});
}

// Returns the reply that holds `result`, or the error of `result`.
template <typename T>
absl::StatusOr<Reply> ReplyOrError(const absl::StatusOr<T>& result) {
  if (!result.ok()) return result.status();
  return ReplyOf(ToProto(*result));
}

// Keeps the encodings of the last two epochs that were asked for. A caller who asks for an epoch
// that is being encoded waits for that result.
class ReplyCache {
 public:
  using Key = std::pair<std::string, Epoch>;  // The cluster and the epoch.

  absl::StatusOr<Reply> Get(const Key& key, const std::function<absl::StatusOr<Reply>()>& make) {
    const std::shared_ptr<Entry> entry = EntryFor(key);
    const MutexLock lock(entry->mutex);
    if (!entry->reply.ok()) entry->reply = make();
    return entry->reply;
  }

 private:
  struct Entry {
    Key key;
    Mutex mutex;
    absl::StatusOr<Reply> reply ABSL_GUARDED_BY(mutex) = absl::UnknownError("not made yet");
  };

  std::shared_ptr<Entry> EntryFor(const Key& key) {
    constexpr std::size_t kMaxEntries = 2;
    const MutexLock lock(mutex_);
    for (const auto& entry : entries_) {
      if (entry->key == key) return entry;
    }
    if (entries_.size() == kMaxEntries) entries_.pop_front();
    return entries_.emplace_back(std::make_shared<Entry>(key));
  }

  Mutex mutex_;
  std::deque<std::shared_ptr<Entry>> entries_ ABSL_GUARDED_BY(mutex_);
};

// One format in which maps are sent. It has two caches, so that readers of old epochs cannot evict
// the active epoch.
struct MapFormat {
  std::vector<std::string> (*encode)(const Map&);
  ReplyCache active;
  ReplyCache past;
};

struct ActiveMap {
  std::string cluster;
  Epoch epoch{};
  ApiServer::MapReader read;
  Mutex summary_mutex;
  // The part of the status that comes from the map. The first GetStatus of the epoch computes it.
  std::optional<v1::GetStatusResponse> summary ABSL_GUARDED_BY(summary_mutex);
};

template <typename Request>
Method MethodOf(const char* path, std::function<absl::StatusOr<Job>(const Request&)> accept) {
  return {path, [accept = std::move(accept)](const std::string& bytes) -> absl::StatusOr<Job> {
            Request request;
            if (request.ParseFromString(bytes)) return accept(request);
            return absl::InvalidArgumentError("the request is no " + request.GetTypeName());
          }};
}

absl::StatusOr<Listener::Access> AdminAccess(const std::string& name) {
  if (name.empty()) return Listener::Access{.mode = 0600};
  std::vector<char> buffer(1 << 20);  // Holds the names of all the group's members.
  group entry{};
  group* found = nullptr;
  getgrnam_r(name.c_str(), &entry, buffer.data(), buffer.size(), &found);
  if (found != nullptr || absl::SimpleAtoi(name, &entry.gr_gid)) {
    return Listener::Access{.mode = 0660, .group = entry.gr_gid};
  }
  return absl::NotFoundError(fmt::format(
      "there is no group '{}': create it, or correct the setting admin_group", Printable(name)));
}

}  // namespace

class ApiServer::Impl {
 public:
  Impl(Backend& backend, const Streams& streams)
      : backend_(backend), api_(Methods(false), streams), admin_(Methods(true), streams) {}

  absl::Status Listen(const std::filesystem::path& run_dir, const std::string& admin_group) {
    ASSIGN_OR_RETURN(const Listener::Access admins, AdminAccess(admin_group));
    RETURN_IF_ERROR(admin_.Listen(run_dir / kAdminSocket, admins, kAdminQuota));
    return api_.Listen(run_dir / kApiSocket, {.mode = 0666}, kApiQuota);
  }

  void Publish(MapReader read, const std::string& cluster, const EpochRecord& record) {
    // Declared before the lock, so that the map that is dropped is freed outside the lock.
    auto map = std::make_shared<ActiveMap>(cluster, record.epoch, std::move(read));
    const MutexLock lock(mutex_);
    const Epoch previous = ActiveEpoch();
    const bool is_same_cluster = active_ && active_->cluster == cluster;
    if (is_same_cluster && record.epoch < previous) return;
    if (!active_) {
      api_.SetServing();
      admin_.SetServing();
    }
    active_.swap(map);
    ToProto(record, event_.mutable_record());
    if (record.epoch != previous || !is_same_cluster) NotifyWatchers();
  }

  void SetStatus(DaemonStatus daemon_status) {
    const MutexLock lock(mutex_);
    daemon_status_ = std::move(daemon_status);
    if (event_.installed() != IsInstalled(daemon_status_, ActiveEpoch())) NotifyWatchers();
  }

 private:
  Epoch ActiveEpoch() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return active_ ? active_->epoch : Epoch{};
  }

  void NotifyWatchers() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    event_.set_installed(IsInstalled(daemon_status_, ActiveEpoch()));
    events_.Add(event_.SerializeAsString());
  }

  std::vector<Method> Methods(bool for_admins) {
    std::vector<Method> methods = {
        MethodOf<v1::GetStatusRequest>(
            "/mapperd.v1.Mapper/GetStatus",
            [this](const auto&) { return Job{Job::Queue::kMemory, [this] { return Status(); }}; }),
        MethodOf<v1::GetMapRequest>("/mapperd.v1.Mapper/GetMap",
                                    std::bind_front(&Impl::GetMap, this, &chunks_)),
        MethodOf<v1::GetMapRequest>("/mapperd.v1.Mapper/GetTopology",
                                    std::bind_front(&Impl::GetMap, this, &topology_)),
        MethodOf<v1::WatchRequest>("/mapperd.v1.Mapper/Watch",
                                   [this](const auto&) { return Job{.broadcast = &events_}; }),
        MethodOf<v1::GetHistoryRequest>("/mapperd.v1.Mapper/GetHistory",
                                        std::bind_front(&Impl::GetHistory, this)),
        MethodOf<v1::GetNodesRequest>("/mapperd.v1.Mapper/GetNodes",
                                      [this](const auto&) { return GetNodes(); }),
        MethodOf<v1::GetHealthRequest>("/mapperd.v1.Mapper/GetHealth",
                                       [this](const auto&) { return GetHealth(); }),
    };
    if (for_admins) {
      methods.push_back(MethodOf<v1::ApplyRequest>("/mapperd.v1.Admin/Apply",
                                                   std::bind_front(&Impl::Apply, this)));
    }
    return methods;
  }

  Reply Status() {
    std::shared_ptr<ActiveMap> active;
    DaemonStatus daemon_status;
    {
      const MutexLock lock(mutex_);
      active = active_;
      daemon_status = daemon_status_;
    }
    v1::GetStatusResponse status;
    if (active) {
      const MutexLock lock(active->summary_mutex);
      if (!active->summary) {
        const auto map = active->read();
        if (map.ok()) active->summary = StatusOf(**map);
        if (!map.ok()) {
          daemon_status.problems.emplace_back(ProblemKind::kMapFileFailed,
                                              std::string(map.status().message()));
        }
      }
      status = active->summary.value_or(status);
      status.set_epoch(Raw(active->epoch));
    }
    AddDaemonStatus(daemon_status, status);
    return ReplyOf(status);
  }

  absl::StatusOr<Job> GetMap(MapFormat* format, const v1::GetMapRequest& request) {
    const Epoch epoch{request.epoch()};
    const MutexLock lock(mutex_);
    const ReplyCache::Key key(active_ ? active_->cluster : "",
                              epoch == Epoch{} ? ActiveEpoch() : epoch);
    if (key.second != ActiveEpoch()) {
      const auto load = [=, this]() -> absl::StatusOr<Reply> {
        ASSIGN_OR_RETURN(const Map map, backend_.MapAt(epoch));
        return ReplyOf(format->encode(map));
      };
      return Job{Job::Queue::kStore, [=] { return format->past.Get(key, load); }};
    }
    if (!active_) {
      return absl::FailedPreconditionError(
          "mapperd has no map yet: `mapctl status` says why, and `mapctl status --wait` waits");
    }
    const auto load = [format, active = active_]() -> absl::StatusOr<Reply> {
      ASSIGN_OR_RETURN(const std::shared_ptr<const Map> map, active->read());
      return ReplyOf(format->encode(*map));
    };
    return Job{Job::Queue::kMemory, [=] { return format->active.Get(key, load); }};
  }

  Job GetHistory(const v1::GetHistoryRequest& request) {
    const std::size_t count =
        request.most() == 0 ? kMaxHistoryRecords : std::min(request.most(), kMaxHistoryRecords);
    return {Job::Queue::kStore, [this, count] { return ReplyOrError(backend_.History(count)); }};
  }

  Job GetNodes() {
    return {Job::Queue::kStore, [this] { return ReplyOrError(backend_.Nodes()); }};
  }

  absl::StatusOr<Job> GetHealth() {
    const MutexLock lock(mutex_);
    if (const auto health = daemon_status_.health) {
      return Job{Job::Queue::kMemory, [health] { return ReplyOf(ToProto(*health)); }};
    }
    if (daemon_status_.leading) {
      return absl::FailedPreconditionError("the daemon has not probed the fabric yet");
    }
    return absl::FailedPreconditionError(
        "only the coordinator watches links and counters" +
        (daemon_status_.coordinator.empty() ? ", and there is none within reach"
                                            : ": ask on " + Printable(daemon_status_.coordinator)));
  }

  absl::StatusOr<Job> Apply(const v1::ApplyRequest& request) {
    ASSIGN_OR_RETURN(const AdminChange change, FromProto(request));
    return Job{Job::Queue::kChange,
               [this, change] { return ReplyOrError(backend_.Apply(change)); }};
  }

  Backend& backend_;
  MapFormat chunks_{MapChunks};
  MapFormat topology_{TopologyParts};

  Mutex mutex_;  // Never held for long.
  std::shared_ptr<ActiveMap> active_ ABSL_GUARDED_BY(mutex_);
  DaemonStatus daemon_status_ ABSL_GUARDED_BY(mutex_);
  v1::WatchEvent event_ ABSL_GUARDED_BY(mutex_);
  Broadcast events_{v1::WatchEvent().SerializeAsString()};

  // Two servers, so that no load on the public socket delays an admin.
  RpcServer api_;
  RpcServer admin_;
};

absl::Status ApiServer::Listen(const std::filesystem::path& run_dir,
                               const std::string& admin_group) {
  return impl_->Listen(run_dir, admin_group);
}

ApiServer::ApiServer(Backend& backend, const Streams& streams)
    : impl_(std::make_unique<Impl>(backend, streams)) {}
ApiServer::~ApiServer() = default;

void ApiServer::Publish(const std::shared_ptr<const Map>& map, EpochRecord record) {
  record.epoch = map->epoch;
  impl_->Publish([map] { return map; }, map->cluster, record);
}
void ApiServer::Publish(MapReader read, const std::string& cluster, const EpochRecord& record) {
  impl_->Publish(std::move(read), cluster, record);
}
void ApiServer::SetStatus(DaemonStatus daemon_status) {
  impl_->SetStatus(std::move(daemon_status));
}

}  // namespace mapperd
