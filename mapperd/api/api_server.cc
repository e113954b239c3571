#include "mapperd/api/api_server.h"

#include <grp.h>

#include <deque>
#include <mutex>

#include "absl/strings/numbers.h"
#include "common/base/listener.h"
#include "common/base/run_dir.h"
#include "common/codec/codec.h"
#include "common/rpc/api_messages.h"
#include "common/rpc/rpc_server.h"
#include "core/util/printable.h"
#include "fmt/core.h"
#include "proto/api.pb.h"

namespace mapperd {
namespace {

// One user may be an MPI job with a rank on every core.
constexpr Quota kApiQuota{.total = 768, .for_one_user = 256, .reserved = 256, .few = 8};
constexpr Quota kAdminQuota{.total = 96, .for_one_user = 64, .reserved = 16, .few = 4};

Reply ReplyOf(std::vector<std::string> messages) {
  return std::make_shared<const std::vector<std::string>>(std::move(messages));
}
Reply ReplyOf(const google::protobuf::Message& message) {
  return ReplyOf(std::vector{message.SerializeAsString()});
}

// The last few replies of one kind. Whoever asks while one is being made waits for it.
class ReplyCache {
 public:
  absl::StatusOr<Reply> Get(Epoch epoch, const std::function<absl::StatusOr<Reply>()>& make) {
    const std::shared_ptr<Entry> entry = EntryFor(epoch);
    const std::lock_guard lock(entry->making);
    if (!entry->reply.ok()) entry->reply = make();
    return entry->reply;
  }

 private:
  struct Entry {
    Epoch epoch{};
    std::mutex making;
    absl::StatusOr<Reply> reply = absl::UnknownError("not made yet");
  };

  std::shared_ptr<Entry> EntryFor(Epoch epoch) {
    constexpr std::size_t kKept = 2;
    const std::lock_guard lock(mutex_);
    for (const auto& entry : entries_) {
      if (entry->epoch == epoch) return entry;
    }
    if (entries_.size() == kKept) entries_.pop_front();
    return entries_.emplace_back(std::make_shared<Entry>(epoch));
  }

  std::mutex mutex_;
  std::deque<std::shared_ptr<Entry>> entries_;
};

// One way to send a map. Readers of old epochs cannot push the active one out of its cache.
struct Form {
  std::vector<std::string> (*encode)(const Map&);
  ReplyCache active;
  ReplyCache past;
};

struct Active {
  Epoch epoch{};
  ApiServer::MapReader read;
  std::mutex summarizing;
  std::optional<v1::GetStatusResponse> summary;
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
  std::vector<char> buffer(1 << 20);  // For the names of all its members.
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
      : backend_(backend),
        api_({MapperMethods()}, streams),
        admin_({MapperMethods(), AdminMethods()}, streams) {
    Announce();
  }

  absl::Status Listen(const std::filesystem::path& run_dir, Listener::Access admins) {
    auto admin =
        Listener::Start(loop_, run_dir / kAdminSocket, admins, kAdminQuota,
                        [this](Descriptor socket, uid_t) { admin_.Serve(std::move(socket)); });
    if (!admin.ok()) return admin.status();
    auto api = Listener::Start(loop_, run_dir / kApiSocket, {.mode = 0666}, kApiQuota,
                               [this](Descriptor socket, uid_t) { api_.Serve(std::move(socket)); });
    if (!api.ok()) return api.status();
    listeners_ = {*std::move(admin), *std::move(api)};
    return absl::OkStatus();
  }

  void Publish(MapReader read, const EpochRecord& record) {
    const Epoch epoch = record.epoch;
    auto active = std::make_shared<Active>(epoch, std::move(read));
    const std::lock_guard lock(mutex_);
    const Epoch before = ActiveEpoch();
    active_.swap(active);  // The old map is freed after the lock.
    ToProto(record, event_.mutable_record());

    if (before == Epoch{}) {
      for (RpcServer* endpoint : {&api_, &admin_}) endpoint->SetServing();
    }
    if (before != epoch) Announce();
  }

  void SetCondition(DaemonStatus condition) {
    const std::lock_guard lock(mutex_);
    condition_ = std::move(condition);
    if (event_.installed() != IsInstalled(condition_, ActiveEpoch())) Announce();
  }

 private:
  // These two need the lock.
  Epoch ActiveEpoch() const { return active_ ? active_->epoch : Epoch{}; }
  void Announce() {
    event_.set_installed(IsInstalled(condition_, ActiveEpoch()));
    for (RpcServer* endpoint : {&api_, &admin_}) endpoint->Broadcast(event_.SerializeAsString());
  }

  std::vector<Method> MapperMethods() {
    return {
        MethodOf<v1::GetStatusRequest>(
            "/mapperd.v1.Mapper/GetStatus",
            [this](const auto&) { return Job{Job::Lane::kPresent, [this] { return Status(); }}; }),
        MethodOf<v1::GetMapRequest>("/mapperd.v1.Mapper/GetMap",
                                    std::bind_front(&Impl::GetMap, this, &chunks_)),
        MethodOf<v1::GetMapRequest>("/mapperd.v1.Mapper/GetTopology",
                                    std::bind_front(&Impl::GetMap, this, &topology_)),
        MethodOf<v1::WatchRequest>("/mapperd.v1.Mapper/Watch",
                                   [](const auto&) { return Job{Job::Lane::kWatch}; }),
        MethodOf<v1::GetHistoryRequest>("/mapperd.v1.Mapper/GetHistory",
                                        std::bind_front(&Impl::GetHistory, this)),
        MethodOf<v1::GetNodesRequest>("/mapperd.v1.Mapper/GetNodes",
                                      [this](const auto&) { return GetNodes(); }),
        MethodOf<v1::GetHealthRequest>("/mapperd.v1.Mapper/GetHealth",
                                       [this](const auto&) { return GetHealth(); }),
    };
  }

  std::vector<Method> AdminMethods() {
    return {
        MethodOf<v1::ApplyRequest>("/mapperd.v1.Admin/Apply", std::bind_front(&Impl::Apply, this))};
  }

  Reply Status() {
    std::unique_lock lock(mutex_);
    const std::shared_ptr<Active> active = active_;
    DaemonStatus condition = condition_;
    lock.unlock();
    v1::GetStatusResponse status;
    if (active) {
      const std::lock_guard summarizing(active->summarizing);
      if (!active->summary) {
        const auto map = active->read();
        if (map.ok()) active->summary = StatusOf(**map);
        if (!map.ok())
          condition.problems.emplace_back(ProblemKind::kMapFileFailed,
                                          std::string(map.status().message()));
      }
      status = active->summary.value_or(status);
      status.set_epoch(Raw(active->epoch));
    }
    AddCondition(condition, status);
    return ReplyOf(status);
  }

  absl::StatusOr<Job> GetMap(Form* form, const v1::GetMapRequest& request) {
    const Epoch epoch{request.epoch()};
    const std::lock_guard lock(mutex_);
    if (epoch != Epoch{} && epoch != ActiveEpoch()) {
      const auto load = [=, this]() -> absl::StatusOr<Reply> {
        const absl::StatusOr<Map> map = backend_.MapAt(epoch);
        if (!map.ok()) return map.status();
        return ReplyOf(form->encode(*map));
      };
      return Job{Job::Lane::kPast, [=] { return form->past.Get(epoch, load); }};
    }
    if (!active_) {
      return absl::FailedPreconditionError(
          "mapperd has no map yet: `mapctl status` says why, and `mapctl status --wait` waits");
    }
    const auto load = [form, active = active_]() -> absl::StatusOr<Reply> {
      const auto map = active->read();
      if (!map.ok()) return map.status();
      return ReplyOf(form->encode(**map));
    };
    return Job{Job::Lane::kPresent,
               [form, load, active = ActiveEpoch()] { return form->active.Get(active, load); }};
  }

  Job GetHistory(const v1::GetHistoryRequest& request) {
    const std::size_t most =
        request.most() == 0 ? kMostRecords : std::min(request.most(), kMostRecords);
    return {Job::Lane::kPast, [this, most]() -> absl::StatusOr<Reply> {
              const auto records = backend_.History(most);
              if (!records.ok()) return records.status();
              return ReplyOf(ToProto(*records));
            }};
  }

  Job GetNodes() {
    return {Job::Lane::kPast, [this]() -> absl::StatusOr<Reply> {
              const auto nodes = backend_.Nodes();
              if (!nodes.ok()) return nodes.status();
              return ReplyOf(ToProto(*nodes));
            }};
  }

  absl::StatusOr<Job> GetHealth() {
    const std::lock_guard lock(mutex_);
    if (const auto health = condition_.health) {
      return Job{Job::Lane::kPresent, [health] { return ReplyOf(ToProto(*health)); }};
    }
    if (condition_.leading) {
      return absl::FailedPreconditionError("the daemon has not probed the fabric yet");
    }
    return absl::FailedPreconditionError("only the coordinator watches links and counters" +
                                         (condition_.coordinator.empty()
                                              ? ", and there is none within reach"
                                              : ": ask on " + Printable(condition_.coordinator)));
  }

  absl::StatusOr<Job> Apply(const v1::ApplyRequest& request) {
    absl::StatusOr<AdminChange> change = FromProto(request);
    if (!change.ok()) return change.status();
    return Job{Job::Lane::kChange, [this, asked = *std::move(change)]() -> absl::StatusOr<Reply> {
                 const absl::StatusOr<ChangeOutcome> outcome = backend_.Apply(asked);
                 if (!outcome.ok()) return outcome.status();
                 return ReplyOf(ToProto(*outcome));
               }};
  }

  Backend& backend_;
  Form chunks_{MapChunks};
  Form topology_{TopologyParts};

  std::mutex mutex_;  // Guards the next three, and is never held for long.
  std::shared_ptr<Active> active_;
  DaemonStatus condition_;
  v1::WatchEvent event_;

  // Separate servers, so that no load on the first delays an admin.
  RpcServer api_;
  RpcServer admin_;
  EventLoop loop_;
  std::array<std::unique_ptr<Listener>, 2> listeners_;
};

absl::Status ApiServer::Listen(const std::filesystem::path& run_dir,
                               const std::string& admin_group) {
  const absl::StatusOr<Listener::Access> admins = AdminAccess(admin_group);
  return admins.ok() ? impl_->Listen(run_dir, *admins) : admins.status();
}

ApiServer::ApiServer(Backend& backend, const Streams& streams)
    : impl_(std::make_unique<Impl>(backend, streams)) {}
ApiServer::~ApiServer() = default;

void ApiServer::Publish(std::shared_ptr<const Map> map, const EpochRecord& record) {
  EpochRecord dated = record;
  dated.epoch = map->epoch;
  Publish([map = std::move(map)] { return map; }, dated);
}
void ApiServer::Publish(MapReader read, const EpochRecord& record) {
  impl_->Publish(std::move(read), record);
}
void ApiServer::SetCondition(DaemonStatus condition) { impl_->SetCondition(std::move(condition)); }

}  // namespace mapperd
