#include "mapperd/requests/user_name_cache.h"

#include <pwd.h>

#include <cstring>
#include <thread>

#include "common/requests/message.h"
#include "fmt/core.h"

namespace mapperd::requests {
namespace {

using namespace std::chrono_literals;

constexpr int kMaxThreads = 16;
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
  if (threads_ == kMaxThreads) return cached.name;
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

}  // namespace mapperd::requests
