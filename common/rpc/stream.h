// The answer to a call that lasts, made one message at a time: a slow reader costs no more memory
// than a quick one. The local sockets and the TCP port both serve these.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"

namespace mapperd {

// For one thread.
class Stream {
 public:
  // Says that Next() may have more. It is called on any thread until the stream is destroyed, and
  // must neither block nor use the stream.
  using Wake = std::function<void()>;

  virtual ~Stream() = default;

  // The next message, or nothing until the next wake. An error ends the call. It does not block.
  virtual absl::StatusOr<std::optional<std::string>> Next() = 0;
};

// Takes a call's first request, which may be any bytes. It does not block.
using OpenStream =
    std::function<absl::StatusOr<std::unique_ptr<Stream>>(const std::string&, Stream::Wake)>;

using Streams = std::map<std::string, OpenStream>;  // By "/package.Service/Method".

}  // namespace mapperd
