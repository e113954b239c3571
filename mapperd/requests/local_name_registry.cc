#include "mapperd/requests/local_name_registry.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/log.h"
#include "common/base/random.h"
#include "core/util/check.h"
#include "core/util/status_macros.h"
#include "fmt/core.h"

namespace mapperd::requests {
namespace {

namespace fs = std::filesystem;

constexpr char kPrivateFolder[] = "names";
constexpr char kFile[] = "names/holdings";
constexpr char kPipeFolder[] = "tethers";
constexpr std::string_view kMagic = "mapperd port names";
constexpr std::uint64_t kFileVersion = 1;
// More versions than a daemon can have reported without saving them.
constexpr std::uint64_t kVersionsSkippedAtRestart = 1ULL << 32;

// Each kind of task counts as one user of the TaskQueue, so that none can crowd out another.
enum TaskKind : uid_t { kChangeTask, kClaimReplyTask, kPipeTask };

absl::Status MakeFolder(const fs::path& path, mode_t mode) {
  const bool exists = mkdir(path.c_str(), 0700) == 0 || errno == EEXIST;
  return exists && chmod(path.c_str(), mode) == 0 ? absl::OkStatus() : FileError("create", path);
}

Descriptor OpenPipe(const fs::path& path, int access) {
  return Descriptor(open(path.c_str(), access | O_NONBLOCK | O_CLOEXEC | O_NOFOLLOW));
}

// Polling reports a writer that leaves, but not one that left before the pipe was opened.
bool HasWriter(const Descriptor& reader) {
  std::vector<char> discarded(1 << 20);  // As much as a pipe can hold.
  for (int attempt = 0; attempt < 2; ++attempt) {
    const ssize_t got = read(reader.get(), discarded.data(), discarded.size());
    if (got <= 0) return got < 0 && errno == EAGAIN;
  }
  return true;
}

}  // namespace

LocalNameRegistry::LocalNameRegistry(Parts parts)
    : parts_(std::move(parts)),
      names_{.registry = RegistryId{RandomNumber()}, .host = parts_.host} {
  Restore();
  std::error_code error;
  for (fs::directory_iterator file(parts_.run_dir / kPipeFolder, error), end; !error && file != end;
       file.increment(error)) {
    const fs::path name = kPipeFolder / file->path().filename();
    if (std::ranges::count(pipes_, name.native(), &LivenessPipe::name) == 0) {
      unlink(file->path().c_str());
    }
  }
  // In one task of the loop, so that no hang-up starts the queue while this runs.
  parts_.loop.Call([&] {
    for (LivenessPipe& pipe : pipes_) Watch(pipe);
  });
}

LocalNameRegistry::~LocalNameRegistry() {
  parts_.loop.Call([&] { is_stopping_ = true; });
}

void LocalNameRegistry::Restore() {
  const fs::path path = parts_.run_dir / kFile;
  const absl::StatusOr<std::string> bytes = ReadFile(path, 1 << 20);
  if (absl::IsNotFound(bytes.status())) return;
  Unpacker from(bytes.ok() ? std::string_view(*bytes) : "");
  const bool is_known_format = from.Text() == kMagic && from.Number() == kFileVersion;
  std::optional<PublishedNames> saved = UnpackPublishedNames(from.Text());
  if (!is_known_format || !saved) {
    return Log(Severity::kWarning,
               fmt::format("{} cannot be read, so its port names are withdrawn", path.string()));
  }
  names_.registry = saved->registry;
  names_.version = saved->version + kVersionsSkippedAtRestart;
  for (NameEntry& entry : saved->entries) {
    const fs::path name = kPipeFolder / fs::path(from.Text()).filename();
    Descriptor reader = OpenPipe(parts_.run_dir / name, O_RDONLY);
    if (!reader || !HasWriter(reader)) continue;
    names_.entries.push_back(std::move(entry));
    pipes_.push_back({name, std::move(reader)});
  }
  Commit().IgnoreError();
  SendRelease();  // If this node leads, its directory then has the names before any look-up.
}

// Edge-triggered, since the pipe stays hung up until the queue gets to it.
void LocalNameRegistry::Watch(LivenessPipe& pipe) {
  pipe.watch = parts_.loop.Watch(pipe.reader.get(), EPOLLHUP | EPOLLET, [this](std::uint32_t) {
    // If the queue is full, the tasks that are waiting will find this orphan too.
    if (!is_stopping_) std::ignore = queue_.Add([this] { RemoveOrphans(); }, kPipeTask);
  });
}

void LocalNameRegistry::RemoveOrphans() {
  const std::size_t before = pipes_.size();
  for (std::size_t i = before; i-- > 0;) {
    pollfd hang_up{.fd = pipes_[i].reader.get()};
    if (poll(&hang_up, 1, 0) > 0) Remove(i);
  }
  if (pipes_.size() == before) return;
  Commit().IgnoreError();  // A saved entry without its pipe is ignored anyway.
  SendRelease();
}

void LocalNameRegistry::Change(UserRequest request, const RequestSocket::Respond& respond) {
  const auto change = [this, request = std::move(request), respond] {
    RemoveOrphans();
    request.request.kind == Kind::kPublish ? Publish(request, respond) : Withdraw(request, respond);
  };
  if (!queue_.Add(change, kChangeTask)) respond(DaemonBusy(), Descriptor());
}

void LocalNameRegistry::Publish(const UserRequest& request, const RequestSocket::Respond& respond) {
  Unpacker from(request.request.body);
  NameEntry entry{request.user, from.Text(), from.Text(), from.Number(1) == 1};
  const Reply check =
      from.ok() && entry.IsValid() ? CheckNodeCanAdd(names_, entry) : MalformedRequest();
  if (!check.ok()) return respond(check, Descriptor());
  claims_.push_back({std::move(entry), respond});
  if (claims_.size() == 1) SendNextClaim();
}

// The coordinator checks the node's quotas too, which earlier claims may have filled by now.
void LocalNameRegistry::SendNextClaim() {
  if (claims_.empty()) return;
  const NameEntry& entry = claims_.front().entry;
  const UserRequest claim{
      .user = entry.user,
      .request = {Kind::kClaim, "", Packer().Text(Pack(names_)).Text(Pack(entry)).Take()}};
  // A grant takes the next version, so whatever this node reports afterwards must have a later one.
  parts_.ask(claim, [this, grant_version = ++names_.version](const Reply& reply) {
    MAPPERD_CHECK(queue_.Add([=, this] { OnClaimReply(grant_version, reply); }, kClaimReplyTask));
  });
}

void LocalNameRegistry::OnClaimReply(std::uint64_t grant_version, const Reply& reply) {
  if (reply.code == Code::kUnavailable) {
    // The claim may have been granted after all. A new version undoes that.
    Commit().IgnoreError();
    // The other claims have waited for the same coordinator, and get no timeout of their own.
    while (!claims_.empty()) FinishClaim(reply);
  } else if (!reply.ok()) {
    FinishClaim(reply);
  } else if (names_.version == grant_version) {
    NameEntry entry = claims_.front().entry;
    entry.granted_at_ms = Unpacker(reply.body).Number(INT64_MAX);
    // The write end stands in for the publisher's, until the publisher has opened its own.
    if (absl::StatusOr<Descriptor> writer = Add(std::move(entry)); writer.ok()) {
      FinishClaim({.body = pipes_.back().name}, *std::move(writer));
    } else {
      Commit().IgnoreError();
      FinishClaim({Code::kUnavailable, std::string(writer.status().message())});
    }
  }
  // If a withdrawal made a later version meanwhile, that version has undone the grant, and another
  // node may have taken the name since. The same claim is then still first, and is sent again.
  SendNextClaim();
}

void LocalNameRegistry::FinishClaim(const Reply& reply, Descriptor keep_open) {
  claims_.front().respond(reply, std::move(keep_open));
  claims_.pop_front();
}

void LocalNameRegistry::Withdraw(const UserRequest& request,
                                 const RequestSocket::Respond& respond) {
  const std::string name = Unpacker(request.request.body).Text();
  if (!IsValidName(name)) return respond(MalformedRequest(), Descriptor());
  const auto found = std::ranges::find_if(names_.entries, [&](const NameEntry& entry) {
    return entry.user == request.user && entry.name == name;
  });
  if (found == names_.entries.end()) {
    return respond({Code::kUnknownName, "this user has published no such port name on this node"},
                   Descriptor());
  }
  Remove(found - names_.entries.begin());
  Commit().IgnoreError();
  // Replying only afterwards ensures that no later look-up finds the name. If the release fails,
  // the coordinator learns of the withdrawal from the node's report.
  SendRelease([respond](const Reply&) { respond({}, Descriptor()); });
}

// Anyone may open a pipe, but nobody can list the folder or guess the name.
absl::StatusOr<Descriptor> LocalNameRegistry::Add(NameEntry entry) {
  RETURN_IF_ERROR(MakeFolder(parts_.run_dir / kPipeFolder, 0711));
  names_.entries.push_back(std::move(entry));
  LivenessPipe& pipe = pipes_.emplace_back();
  pipe.name = fmt::format("{}/{}", kPipeFolder, RandomHex(32));
  const fs::path path = parts_.run_dir / pipe.name;
  Descriptor writer;
  if (mkfifo(path.c_str(), 0600) == 0 && chmod(path.c_str(), 0622) == 0) {
    pipe.reader = OpenPipe(path, O_RDONLY);
    if (pipe.reader) writer = OpenPipe(path, O_WRONLY);
    if (writer) Watch(pipe);
  }
  absl::Status status = pipe.watch ? Commit() : FileError("create", path);
  if (status.ok()) return writer;
  Remove(pipes_.size() - 1);
  return status;
}

void LocalNameRegistry::Remove(std::size_t index) {
  pipes_[index].watch = {};  // Before its descriptor is closed.
  unlink((parts_.run_dir / pipes_[index].name).c_str());
  pipes_.erase(pipes_.begin() + static_cast<std::ptrdiff_t>(index));
  names_.entries.erase(names_.entries.begin() + static_cast<std::ptrdiff_t>(index));
}

absl::Status LocalNameRegistry::Commit() {
  ++names_.version;
  const std::string packed = Pack(names_);
  parts_.report(packed);
  Packer to;
  to.Text(kMagic).Number(kFileVersion).Text(packed);
  for (const LivenessPipe& pipe : pipes_) to.Text(pipe.name);
  RETURN_IF_ERROR(MakeFolder(parts_.run_dir / kPrivateFolder, 0700));
  return ReplaceFile(parts_.run_dir / kFile, to.Take());
}

// Releases are sent as the user "/", which is no login name, so they count against no user's quota.
void LocalNameRegistry::SendRelease(std::function<void(const Reply&)> done) const {
  parts_.ask({.user = "/", .request = {Kind::kRelease, "", Packer().Text(Pack(names_)).Take()}},
             std::move(done));
}

}  // namespace mapperd::requests
