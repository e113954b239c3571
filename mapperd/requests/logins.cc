#include "mapperd/requests/logins.h"

#include <pwd.h>

#include <cstring>
#include <thread>

#include "common/requests/message.h"
#include "fmt/core.h"

namespace mapperd::requests {
namespace {

using namespace std::chrono_literals;

constexpr int kMostThreads = 16;
constexpr std::size_t kMostKnown = 4096;

}  // namespace

absl::StatusOr<std::string> LoginOf(uid_t user) {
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

std::optional<absl::StatusOr<std::string>> Logins::Find(uid_t user, Clock::time_point now) {
  if (known_.size() > kMostKnown) {
    std::erase_if(known_, [](const auto& old) { return !old.second.is_asked; });
  }
  Known& known = known_[user];
  if (now >= known.void_at) known.name.reset();
  if (known.is_asked || (known.name && now < known.stale_at)) return known.name;
  if (known.name && !known.name->ok()) known.name.reset();
  if (asking_ == kMostThreads) return known.name;
  try {
    std::thread([this, user, inbox = inbox_, source = source_] {
      inbox->Post([this, user, name = source(user)] { Learn(user, name); });
    }).detach();
  } catch (const std::system_error& error) {
    return known.name.value_or(absl::ResourceExhaustedError(error.what()));
  }
  known.is_asked = true;
  ++asking_;
  return known.name;
}

void Logins::Learn(uid_t user, absl::StatusOr<std::string> name) {
  --asking_;
  Known& known = known_[user];
  known.is_asked = false;
  // A name service that is down often says that there is no such user.
  const bool is_named = name.ok() && !name->starts_with('#');
  known.stale_at = Clock::now() + (is_named ? 60s : 2s);
  if (!is_named && known.name) return;
  known.name = std::move(name);
  known.void_at = Clock::now() + 10min;
}

}  // namespace mapperd::requests
