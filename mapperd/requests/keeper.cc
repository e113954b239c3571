#include "mapperd/requests/keeper.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <future>

#include "common/base/log.h"
#include "common/base/random.h"
#include "fmt/core.h"

namespace mapperd::requests {
namespace {

namespace fs = std::filesystem;

constexpr char kPrivateFolder[] = "names";
constexpr char kFile[] = "names/holdings";
constexpr char kTetherFolder[] = "tethers";
constexpr std::string_view kMagic = "mapperd port names";
constexpr std::uint64_t kFileVersion = 1;
// More versions than a daemon can have reported without saving them.
constexpr std::uint64_t kRestartLeap = 1ULL << 32;

absl::Status MakeFolder(const fs::path& path, mode_t mode) {
  const bool is_there = mkdir(path.c_str(), 0700) == 0 || errno == EEXIST;
  return is_there && chmod(path.c_str(), mode) == 0 ? absl::OkStatus() : FileError("create", path);
}

Descriptor OpenEnd(const fs::path& pipe, int end) {
  return Descriptor(open(pipe.c_str(), end | O_NONBLOCK | O_CLOEXEC | O_NOFOLLOW));
}

// Poll tells of a writer that leaves, but not of one that left before the pipe was opened.
bool HasWriter(const Descriptor& reader) {
  std::vector<char> scribbles(1 << 20);  // As much as a pipe can hold.
  for (int attempt = 0; attempt < 2; ++attempt) {
    const ssize_t got = read(reader.get(), scribbles.data(), scribbles.size());
    if (got <= 0) return got < 0 && errno == EAGAIN;
  }
  return true;
}

Reply Failure(const absl::Status& status) {
  return {Code::kUnavailable, std::string(status.message())};
}

}  // namespace

Keeper::Keeper(Parts parts) : parts_(std::move(parts)) {
  holdings_ = {.holder = HolderId{RandomNumber()}, .host = parts_.host};
  Restore();
  std::error_code error;
  for (fs::directory_iterator file(parts_.run_dir / kTetherFolder, error), end;
       !error && file != end; file.increment(error)) {
    const fs::path name = kTetherFolder / file->path().filename();
    if (std::ranges::count(tethers_, name.native(), &Tether::name) == 0) {
      unlink(file->path().c_str());
    }
  }
  if (!tethers_.empty()) Start();
}

Keeper::~Keeper() {
  thread_.request_stop();
  inbox_.Post([] {});
}

void Keeper::Restore() {
  const fs::path path = parts_.run_dir / kFile;
  const absl::StatusOr<std::string> bytes = ReadFile(path, 1 << 20);
  if (absl::IsNotFound(bytes.status())) return;
  Unpacker from(bytes.ok() ? std::string_view(*bytes) : "");
  std::optional<Holdings> saved;
  if (from.Text() == kMagic && from.Number() == kFileVersion) saved = UnpackHoldings(from.Text());
  if (!saved) {
    Log(Severity::kWarning,
        fmt::format("{} cannot be read, so its port names are withdrawn", path.string()));
    return;
  }
  holdings_.holder = saved->holder;
  holdings_.version = saved->version + kRestartLeap;
  for (Entry& entry : saved->entries) {
    Tether tether{kTetherFolder / fs::path(from.Text()).filename()};
    tether.reader = OpenEnd(parts_.run_dir / tether.name, O_RDONLY);
    if (!tether.reader || !HasWriter(tether.reader)) continue;
    holdings_.entries.push_back(std::move(entry));
    tethers_.push_back(std::move(tether));
  }
  Commit().IgnoreError();
  parts_.ask(Release(), [](const Reply&) {});  // Ahead of any look-up, if this node leads.
}

void Keeper::Start() {
  if (!thread_.joinable()) thread_ = std::jthread(std::bind_front(&Keeper::Run, this));
}

void Keeper::Change(Petition petition, Reception::Respond respond) {
  inbox_.Post([this, petition = std::move(petition), respond = std::move(respond)] {
    DropOrphans();
    Descriptor writer;  // Stands in for the publisher's, until that has had its chance to open one.
    const Reply reply =
        petition.request.kind == Kind::kPublish ? Publish(petition, writer) : Withdraw(petition);
    respond(reply, std::move(writer));
  });
  Start();
}

void Keeper::Run(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    std::vector<pollfd> watched = {{.fd = inbox_.fd(), .events = POLLIN}};
    for (const Tether& tether : tethers_) watched.push_back({.fd = tether.reader.get()});
    poll(watched.data(), watched.size(), -1);
    DropOrphans();
    for (const Inbox::Task& task : inbox_.Take()) task();
  }
}

void Keeper::DropOrphans() {
  const std::size_t before = tethers_.size();
  for (std::size_t i = before; i-- > 0;) {
    pollfd hang_up{.fd = tethers_[i].reader.get()};
    if (poll(&hang_up, 1, 0) > 0) Remove(i);
  }
  if (tethers_.size() == before) return;
  Commit().IgnoreError();  // With no tether, an entry in the file counts for nothing.
  parts_.ask(Release(), [](const Reply&) {});
}

Reply Keeper::Publish(const Petition& petition, Descriptor& writer) {
  Unpacker from(petition.request.body);
  Entry entry{petition.user, from.Text(), from.Text(), from.Number(1) == 1};
  if (!from.ok() || !entry.IsValid()) return Unreadable();
  if (Reply room = CheckRoom(holdings_, entry); room.code != Code::kOk) return room;

  Reply reply = Await(
      {.user = entry.user,
       .request = {Kind::kClaim, "", Packer().Text(Pack(holdings_)).Text(Pack(entry)).Take()}});
  // With no answer it may have been granted all the same, which the next version undoes.
  if (reply.code != Code::kOk && reply.code != Code::kUnavailable) return reply;
  ++holdings_.version;
  if (reply.code == Code::kOk) {
    absl::StatusOr<Tether> tether = MakeTether(writer);
    absl::Status status = tether.status();
    if (status.ok()) {
      entry.granted_at_ms = Unpacker(reply.body).Number(INT64_MAX);
      holdings_.entries.push_back(std::move(entry));
      tethers_.push_back(*std::move(tether));
      status = Commit();
      if (status.ok()) return {.body = tethers_.back().name};
      Remove(tethers_.size() - 1);
    }
    reply = Failure(status);
  }
  Commit().IgnoreError();
  return reply;
}

Reply Keeper::Withdraw(const Petition& petition) {
  const std::string name = Unpacker(petition.request.body).Text();
  if (!IsName(name)) return Unreadable();
  const auto held = std::ranges::find_if(holdings_.entries, [&](const Entry& entry) {
    return entry.user == petition.user && entry.name == name;
  });
  if (held == holdings_.entries.end()) {
    return {Code::kUnknownName, "this user has published no such port name on this node"};
  }
  Remove(held - holdings_.entries.begin());
  Commit().IgnoreError();
  Await(Release());  // If that fails, the roll tells the coordinator.
  return {};
}

// Anyone may open a tether, but nobody can list the folder or guess the name.
absl::StatusOr<Keeper::Tether> Keeper::MakeTether(Descriptor& writer) const {
  if (absl::Status made = MakeFolder(parts_.run_dir / kTetherFolder, 0711); !made.ok()) return made;
  Tether tether{fmt::format("{}/{}", kTetherFolder, RandomHex(32))};
  const fs::path path = parts_.run_dir / tether.name;
  if (mkfifo(path.c_str(), 0600) == 0 && chmod(path.c_str(), 0622) == 0) {
    tether.reader = OpenEnd(path, O_RDONLY);
    if (tether.reader) writer = OpenEnd(path, O_WRONLY);
    if (writer) return tether;
  }
  absl::Status error = FileError("create", path);
  unlink(path.c_str());
  return error;
}

void Keeper::Remove(std::size_t index) {
  unlink((parts_.run_dir / tethers_[index].name).c_str());
  tethers_.erase(tethers_.begin() + static_cast<std::ptrdiff_t>(index));
  holdings_.entries.erase(holdings_.entries.begin() + static_cast<std::ptrdiff_t>(index));
}

// Makes a new version, reports it and saves it.
absl::Status Keeper::Commit() {
  ++holdings_.version;
  const std::string packed = Pack(holdings_);
  parts_.report(packed);
  Packer to;
  to.Text(kMagic).Number(kFileVersion).Text(packed);
  for (const Tether& tether : tethers_) to.Text(tether.name);
  const absl::Status made = MakeFolder(parts_.run_dir / kPrivateFolder, 0700);
  return made.ok() ? ReplaceFile(parts_.run_dir / kFile, to.Take()) : made;
}

Petition Keeper::Release() const {
  return {.user = "/", .request = {Kind::kRelease, "", Packer().Text(Pack(holdings_)).Take()}};
}

Reply Keeper::Await(const Petition& petition) const {
  auto promise = std::make_shared<std::promise<Reply>>();
  std::future<Reply> reply = promise->get_future();
  parts_.ask(petition,
             [promise = std::move(promise)](Reply given) { promise->set_value(std::move(given)); });
  try {
    return reply.get();
  } catch (const std::future_error&) {
    return {Code::kUnavailable, "the daemon is stopping"};
  }
}

}  // namespace mapperd::requests
