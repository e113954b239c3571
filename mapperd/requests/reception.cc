#include "mapperd/requests/reception.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "absl/strings/ascii.h"

namespace mapperd::requests {
namespace {

using namespace std::chrono_literals;

constexpr Quota kQuota{.total = 256, .for_one_user = 64, .reserved = 64, .few = 4};
// For one user and one cluster, since a peer may be slow.
constexpr int kMostInHand = 4;
constexpr Clock::duration kPrice = 1ms;                  // Of a request.
constexpr Clock::duration kPriceOfChange = 10 * kPrice;  // It sends a roll up the tree.
constexpr Clock::duration kCredit = 500 * kPrice;
constexpr Clock::duration kClientPatience = 5s;  // To send its request, or to take the reply.
constexpr Clock::duration kAnswerPatience = 25s;

}  // namespace

absl::StatusOr<std::unique_ptr<Reception>> Reception::Start(const std::filesystem::path& socket,
                                                            Handler handler,
                                                            Logins::Source logins) {
  std::unique_ptr<Reception> reception(new Reception(std::move(handler), std::move(logins)));
  Reception* self = reception.get();
  if (self->inbox_->fd() < 0) return FileError("listen on", socket);
  auto listener = Listener::Start(
      self->loop_, socket, {.mode = 0666}, kQuota, [self](Descriptor connection, uid_t) {
        self->inbox_->Post([self, held = std::make_shared<Descriptor>(std::move(connection))] {
          self->Welcome(std::move(*held));
        });
      });
  if (!listener.ok()) return listener.status();
  self->listener_ = *std::move(listener);
  self->thread_ = std::jthread(std::bind_front(&Reception::Run, self));
  return reception;
}

Reception::~Reception() {
  thread_.request_stop();
  inbox_->Post([] {});
}

void Reception::Run(const std::stop_token& stop) {
  while (true) {
    for (const Inbox::Task& task : inbox_->Take()) task();
    if (stop.stop_requested()) return;
    const Clock::time_point now = Clock::now();
    const auto is_over = [&](const auto& entry) {
      return entry.second.stage == Visit::Stage::kOver || now >= entry.second.ends_at;
    };
    std::erase_if(visits_, is_over);
    Clock::time_point wake_at = HandOn(now);
    for (const auto& [number, visit] : visits_) wake_at = std::min(wake_at, visit.ends_at);
    Sleep(wake_at);
  }
}

void Reception::Welcome(Descriptor socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return;
  Read(visits_[++last_number_] = {.socket = std::move(socket),
                                  .user = peer.uid,
                                  .ends_at = Clock::now() + kClientPatience});
}

void Reception::Sleep(Clock::time_point until) {
  std::vector<pollfd> watched;
  for (const auto& [number, visit] : visits_) {
    // A request in hand counts against its user until it is answered, even if the client has left.
    watched.push_back({.fd = visit.stage == Visit::Stage::kInHand ? -1 : visit.socket.get()});
    if (visit.stage == Visit::Stage::kReading) watched.back().events = POLLIN;
    if (visit.stage == Visit::Stage::kWriting) watched.back().events = POLLOUT;
  }
  watched.push_back({.fd = inbox_->fd(), .events = POLLIN});
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(
      std::clamp<Clock::duration>(until - Clock::now(), 0s, kAnswerPatience));
  poll(watched.data(), watched.size(), until == kNever ? -1 : static_cast<int>(left.count()));
  const pollfd* seen = watched.data();
  for (auto& [number, visit] : visits_) {
    if (seen++->revents == 0) continue;
    if (visit.stage == Visit::Stage::kReading) {
      Read(visit);
    } else if (visit.stage == Visit::Stage::kWriting) {
      Write(visit);
    } else {
      visit.stage = Visit::Stage::kOver;
    }
  }
}

Clock::time_point Reception::HandOn(Clock::time_point now) {
  std::erase_if(paid_at_, [&](const auto& account) { return account.second <= now; });
  std::map<std::pair<uid_t, std::string>, int> in_hand;
  for (const auto& [number, visit] : visits_) {
    if (visit.stage > Visit::Stage::kQueued) ++in_hand[{visit.user, visit.cluster}];
  }
  Clock::time_point again_at = kNever;
  for (auto& [number, visit] : visits_) {
    int& count = in_hand[{visit.user, visit.cluster}];
    if (visit.stage != Visit::Stage::kQueued || count >= kMostInHand) continue;
    Clock::time_point& paid_at = paid_at_.try_emplace(visit.user, now).first->second;
    if (paid_at > now + kCredit) {
      again_at = std::min(again_at, paid_at - kCredit);
      continue;
    }
    const std::optional<absl::StatusOr<std::string>> login = logins_.Find(visit.user, now);
    if (!login) continue;
    paid_at += OnlyReads(visit.request.kind) ? kPrice : kPriceOfChange;
    ++count;
    visit.stage = Visit::Stage::kInHand;
    visit.ends_at = now + kAnswerPatience;
    const Respond respond = ResponderOf(number);
    if (login->ok()) {
      handler_({.user = **login, .request = std::move(visit.request)}, respond);
    } else {
      respond({Code::kUnavailable, std::string(login->status().message())}, Descriptor());
    }
  }
  return again_at;
}

Reception::Respond Reception::ResponderOf(std::uint64_t number) {
  // The inbox may outlive the reception, but then nobody runs its tasks.
  return [this, number, inbox = inbox_](const Reply& reply, Descriptor kept) {
    inbox->Post([this, number, bytes = Encode(reply),
                 held = std::make_shared<Descriptor>(std::move(kept))]() mutable {
      const auto visit = visits_.find(number);
      if (visit == visits_.end()) return;
      visit->second.kept = std::move(*held);
      Answer(visit->second, std::move(bytes));
    });
  };
}

void Reception::Read(Visit& visit) {
  std::array<char, kMaxRequestBytes + 1> buffer;
  ssize_t got = 0;
  while ((got = read(visit.socket.get(), buffer.data(), buffer.size())) > 0) {
    if (visit.bytes.append(buffer.data(), got).size() > kMaxRequestBytes) {
      return Answer(visit, Encode(Reply{Code::kLimit, "the request is too long"}));
    }
  }
  if (got < 0) {
    if (errno != EAGAIN && errno != EINTR) visit.stage = Visit::Stage::kOver;
    return;
  }
  std::optional<Request> request = DecodeRequest(visit.bytes);
  if (!request) {
    return Answer(visit, Encode(Unpacker(visit.bytes).Number() > kVersion
                                    ? Reply{Code::kUnsupported, "the daemon has an older release"}
                                    : Unreadable()));
  }
  visit.request = *std::move(request);
  visit.cluster = absl::AsciiStrToLower(visit.request.cluster);
  visit.stage = Visit::Stage::kQueued;
  visit.ends_at = Clock::now() + kAnswerPatience;
}

void Reception::Answer(Visit& visit, std::string reply) {
  visit.bytes = std::move(reply);
  visit.stage = Visit::Stage::kWriting;
  visit.ends_at = Clock::now() + kClientPatience;
  Write(visit);
}

void Reception::Write(Visit& visit) {
  const ssize_t sent = send(visit.socket.get(), visit.bytes.data() + visit.written,
                            visit.bytes.size() - visit.written, MSG_NOSIGNAL);
  if (sent < 0) {
    if (errno != EAGAIN && errno != EINTR) visit.stage = Visit::Stage::kOver;
    return;
  }
  visit.written += sent;
  if (visit.written < visit.bytes.size()) return;
  visit.stage = visit.kept ? Visit::Stage::kParting : Visit::Stage::kOver;
}

}  // namespace mapperd::requests
