// Asks the local daemon, and through it the coordinator or a peer cluster. Starts no thread.
#pragma once

#include <chrono>
#include <filesystem>
#include <functional>

#include "common/requests/message.h"
#include "mapclient.h"

namespace mapclient {

inline constexpr std::chrono::milliseconds kPatience{25'000};

// Waits up to `patience` for the reply, and asks again while the daemons are busy. kUnavailable
// also stands for a daemon that is absent or silent. `before_hanging_up` is given a reply that is
// kOk. Throws std::system_error.
mapperd::requests::Reply Ask(
    const std::filesystem::path& run_dir, const mapperd::requests::Request& request,
    std::chrono::milliseconds patience = kPatience,
    const std::function<void(mapperd::requests::Reply&)>& before_hanging_up = nullptr);

mapc_status StatusOf(mapperd::requests::Code code);

}  // namespace mapclient
