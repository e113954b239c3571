#include "mapperd/requests/request_socket.h"

#include <pwd.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <thread>

#include "absl/strings/ascii.h"
#include "core/util/status_macros.h"
#include "fmt/core.h"

namespace mapperd::requests {
namespace {

using namespace std::chrono_literals;

constexpr Quota kQuota{.total = 256, .for_one_user = 64, .reserved = 64, .light_user_limit = 4};
// Counted for each user and cluster, so that a slow peer cluster holds up no local request.
constexpr int kMaxInProgress = 4;

// The rate limit is a leaky bucket for each user, whose contents are measured in time.
constexpr Clock::duration kReadCost = 1ms;
constexpr Clock::duration kChangeCost = 10 * kReadCost;  // A change sends a report up the tree.
constexpr Clock::duration kBucketSize = 500 * kReadCost;

constexpr Clock::duration kClientTimeout = 5s;  // To send the request, or to take the reply.

constexpr int kMaxLookUpThreads = 16;
constexpr std::size_t kMaxCachedUsers = 4096;

}  // namespace

absl::StatusOr<std::string> LookUpUserName(uid_t user) {
  std::vector<char> buffer(64 << 10);
  passwd entry{};
  passwd* found = nullptr;
  const int error = getpwuid_r(user, &entry, buffer.data(), buffer.size(), &found);
  if (found && *found->pw_name != '\0' && std::strlen(found->pw_name) <= kMaxLabelBytes) {
    return found->pw_name;
  }
  if (error == 0 || error == ENOENT) return fmt::format("#{}", user);
  return absl::ErrnoToStatus(error, fmt::format("cannot find the name of user {}", user));
}

std::optional<absl::StatusOr<std::string>> UserNameCache::Find(uid_t user, Clock::time_point now) {
  if (cache_.size() > kMaxCachedUsers) {
    std::erase_if(cache_, [](const auto& entry) { return !entry.second.is_refreshing; });
  }
  Cached& cached = cache_[user];
  if (now >= cached.expires_at) cached.name.reset();
  if (cached.is_refreshing || (cached.name && now < cached.refresh_at)) return cached.name;
  if (cached.name && !cached.name->ok()) cached.name.reset();
  if (threads_ == kMaxLookUpThreads) return cached.name;
  try {
    std::thread([this, user, loop = loop_, look_up = look_up_] {
      loop.Post([this, user, name = look_up(user)] {
        Store(user, name);
        on_update_();
      });
    }).detach();
  } catch (const std::system_error& error) {
    return cached.name.value_or(absl::ResourceExhaustedError(error.what()));
  }
  cached.is_refreshing = true;
  ++threads_;
  return cached.name;
}

void UserNameCache::Store(uid_t user, absl::StatusOr<std::string> name) {
  --threads_;
  Cached& cached = cache_[user];
  cached.is_refreshing = false;
  // A name service that is down often says that there is no such user, so that answer is checked
  // again soon and does not replace a known name.
  const bool has_name = name.ok() && !name->starts_with('#');
  cached.refresh_at = Clock::now() + (has_name ? 60s : 2s);
  if (!has_name && cached.name) return;
  cached.name = std::move(name);
  cached.expires_at = Clock::now() + 10min;
}

absl::StatusOr<std::unique_ptr<RequestSocket>> RequestSocket::Start(
    EventLoop& loop, const std::filesystem::path& path, Handler handler,
    UserNameCache::LookUp look_up_user) {
  std::unique_ptr<RequestSocket> socket(
      new RequestSocket(loop, std::move(handler), std::move(look_up_user)));
  ASSIGN_OR_RETURN(socket->listener_,
                   Listener::Start(loop, path, {.mode = 0666}, kQuota,
                                   std::bind_front(&RequestSocket::Accept, socket.get())));
  return socket;
}

RequestSocket::RequestSocket(EventLoop& loop, Handler handler, UserNameCache::LookUp look_up_user)
    : loop_(loop),
      handler_(std::move(handler)),
      user_names_(tasks_, std::move(look_up_user), [this] { Update(); }),
      timer_(loop.At(kNever, [this] { Update(); })) {}

RequestSocket::~RequestSocket() {
  listener_.reset();
  loop_.Call([&] {
    tasks_.Cancel();
    sessions_.clear();
    timer_ = {};
  });
}

void RequestSocket::Accept(Descriptor socket, uid_t user) {
  Session& session = sessions_[++last_session_id_];
  session.socket = std::move(socket);
  session.user = user;
  session.watch = loop_.Watch(session.socket.get(), EPOLLIN, [this, &session](std::uint32_t) {
    OnReady(session);
    Update();
  });
  Enter(session, session.watch ? Stage::kReading : Stage::kClosed);
  OnReady(session);
  Update();
}

void RequestSocket::Update() {
  const Clock::time_point now = Clock::now();
  std::erase_if(sessions_, [&](const auto& entry) {
    return entry.second.stage == Stage::kClosed || now >= entry.second.deadline;
  });
  Clock::time_point wake_at = StartQueued(now);
  for (const auto& [id, session] : sessions_) wake_at = std::min(wake_at, session.deadline);
  timer_.SetTime(wake_at);
}

Clock::time_point RequestSocket::StartQueued(Clock::time_point now) {
  std::erase_if(bucket_empty_at_, [&](const auto& entry) { return entry.second <= now; });
  std::map<std::pair<uid_t, std::string>, int> in_progress;
  for (const auto& [id, session] : sessions_) {
    if (session.stage > Stage::kQueued) ++in_progress[{session.user, session.cluster}];
  }
  Clock::time_point retry_at = kNever;
  for (auto& [id, session] : sessions_) {
    int& count = in_progress[{session.user, session.cluster}];
    if (session.stage != Stage::kQueued || count >= kMaxInProgress) continue;
    Clock::time_point& empty_at = bucket_empty_at_.try_emplace(session.user, now).first->second;
    if (empty_at > now + kBucketSize) {
      retry_at = std::min(retry_at, empty_at - kBucketSize);
      continue;
    }
    const std::optional<absl::StatusOr<std::string>> name = user_names_.Find(session.user, now);
    if (!name) continue;
    empty_at += IsReadOnly(session.request.kind) ? kReadCost : kChangeCost;
    ++count;
    Enter(session, Stage::kHandling);
    const Respond respond = ResponderFor(id);
    if (name->ok()) {
      handler_({.user = **name, .request = std::move(session.request)}, respond);
    } else {
      respond({Code::kUnavailable, std::string(name->status().message())}, Descriptor());
    }
  }
  return retry_at;
}

RequestSocket::Respond RequestSocket::ResponderFor(std::uint64_t session_id) {
  return [this, session_id, tasks = tasks_](const Reply& reply, Descriptor keep_open) {
    tasks.Post([this, session_id, bytes = Encode(reply),
                descriptor = std::make_shared<Descriptor>(std::move(keep_open))] {
      const auto session = sessions_.find(session_id);
      if (session == sessions_.end()) return;
      session->second.keep_open = std::move(*descriptor);
      StartReply(session->second, bytes);
      Update();
    });
  };
}

void RequestSocket::Enter(Session& session, Stage stage) {
  session.stage = stage;
  const bool waits_for_daemon = stage == Stage::kQueued || stage == Stage::kHandling;
  session.deadline = Clock::now() + (waits_for_daemon ? kReplyTimeout : kClientTimeout);
  if (stage == Stage::kQueued || stage == Stage::kAwaitingHangUp) session.watch.SetEvents(EPOLLHUP);
  // A request counts against its user until it is answered, even if the client has left.
  if (stage == Stage::kHandling) session.watch.SetEvents(0);
}

void RequestSocket::OnReady(Session& session) {
  if (session.stage == Stage::kReading) return Read(session);
  if (session.stage == Stage::kWriting) return Write(session);
  Enter(session, Stage::kClosed);  // In the other stages, the only event is a hang-up.
}

void RequestSocket::Read(Session& session) {
  std::array<char, kMaxRequestBytes + 1> buffer;
  ssize_t got = 0;
  while ((got = read(session.socket.get(), buffer.data(), buffer.size())) > 0) {
    if (session.bytes.append(buffer.data(), got).size() > kMaxRequestBytes) {
      return StartReply(session, Encode(RequestTooLong()));
    }
  }
  if (got < 0) {
    if (errno != EAGAIN && errno != EINTR) Enter(session, Stage::kClosed);
    return;
  }
  std::optional<Request> request = DecodeRequest(session.bytes);
  if (!request) {
    const bool is_newer = Unpacker(session.bytes).Number() > kVersion;
    return StartReply(session,
                      Encode(is_newer ? Reply{Code::kUnsupported, "the daemon has an older release"}
                                      : MalformedRequest()));
  }
  session.request = *std::move(request);
  session.cluster = absl::AsciiStrToLower(session.request.cluster);
  Enter(session, Stage::kQueued);
}

void RequestSocket::StartReply(Session& session, std::string reply) {
  session.bytes = std::move(reply);
  Enter(session, Stage::kWriting);
  Write(session);
  if (session.stage == Stage::kWriting) session.watch.SetEvents(EPOLLOUT);
}

void RequestSocket::Write(Session& session) {
  const ssize_t sent = send(session.socket.get(), session.bytes.data() + session.written,
                            session.bytes.size() - session.written, MSG_NOSIGNAL);
  if (sent < 0) {
    if (errno != EAGAIN && errno != EINTR) Enter(session, Stage::kClosed);
    return;
  }
  session.written += sent;
  if (session.written < session.bytes.size()) return;
  Enter(session, session.keep_open ? Stage::kAwaitingHangUp : Stage::kClosed);
}

}  // namespace mapperd::requests
