// The requests that a local program sends to the cluster, and their replies, as bytes. The same
// bytes cross request.sock, the tree and the connections between peer clusters.
//
// Different releases exchange them. So values are only ever added, fields are only added at the
// end, and a reader ignores whatever follows the fields that it knows.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace mapperd::requests {

inline constexpr char kSocket[] = "request.sock";  // In the run folder, for any local user.
inline constexpr std::uint8_t kVersion = 1;
inline constexpr std::size_t kMaxRequestBytes = 4096;  // From a local program.
inline constexpr std::size_t kMaxReplyBytes = 16 << 20;
inline constexpr std::size_t kMaxLabelBytes = 255;  // Of a user's or a cluster's name.
// How long a client waits for a reply, and so how long the daemon keeps the client's connection.
inline constexpr std::chrono::seconds kReplyTimeout{25};

// Writes a number as a varint: seven bits to a byte, lowest first. Writes a text as its length
// followed by its bytes.
class Packer {
 public:
  Packer& Number(std::uint64_t value) {
    for (; value >= 0x80; value >>= 7) bytes_.push_back(static_cast<char>(value | 0x80));
    bytes_.push_back(static_cast<char>(value));
    return *this;
  }
  Packer& Bytes(std::string_view bytes) {  // With no length, which the reader must know.
    bytes_.append(bytes);
    return *this;
  }
  Packer& Text(std::string_view text) { return Number(text.size()).Bytes(text); }
  std::size_t size() const { return bytes_.size(); }
  std::string Take() { return std::move(bytes_); }

 private:
  std::string bytes_;
};

// Reads what Packer wrote. It accepts any bytes, which must outlive it. After the first error, such
// as a value above `max`, it returns only zeros and empty texts, and ok() is false.
class Unpacker {
 public:
  explicit Unpacker(std::string_view bytes) : rest_(bytes) {}

  std::uint64_t Number(std::uint64_t max = UINT64_MAX) {
    std::uint64_t value = 0;
    for (int shift = 0; ok_ && shift < 64 && !rest_.empty(); shift += 7) {
      const std::uint64_t byte = static_cast<unsigned char>(rest_.front());
      rest_.remove_prefix(1);
      value |= (byte & 0x7f) << shift;
      if (value > max) break;
      if (byte < 0x80) return value;
    }
    ok_ = false;
    return 0;
  }
  // The result points into the bytes that are being read.
  std::string_view Bytes(std::uint64_t size) {
    ok_ = ok_ && size <= rest_.size();
    const std::string_view bytes = rest_.substr(0, ok_ ? size : 0);
    rest_.remove_prefix(bytes.size());
    return bytes;
  }
  std::string Text(std::size_t max = kMaxReplyBytes) { return std::string(Bytes(Number(max))); }
  bool ok() const { return ok_; }
  bool has_more() const { return ok_ && !rest_.empty(); }

 private:
  std::string_view rest_;
  bool ok_ = true;
};

enum class Kind : std::uint8_t {
  // The node's own daemon answers these.
  kPublish = 1,
  kWithdraw = 2,
  // Only a daemon may send these, to its coordinator.
  kClaim = 3,
  kRelease = 4,
  // These are read-only. Every kind added later must be read-only too: see IsReadOnly().
  kLookUp = 5,
  kNames = 6,
  kHosts = 7,
  kPeers = 8,
};

// The coordinator accepts a read-only request from any local user, and from a peer cluster.
inline bool IsReadOnly(Kind kind) { return kind >= Kind::kLookUp; }

struct Request {
  Kind kind{};
  std::string cluster;  // The cluster that is to answer. Empty for the caller's own.
  std::string body;
};

enum class Code : std::uint8_t {
  kOk = 0,
  kInvalid = 1,
  kUnsupported = 2,  // The daemon that was to answer has an older release.
  kUnavailable = 3,  // The local daemon or its coordinator does not answer.
  kBusy = 4,         // Nothing was done, and it is worth asking again soon.
  kUnknownCluster = 5,
  kNotPeer = 6,  // The other cluster does not list this one.
  kPeerDown = 7,
  kUnknownName = 8,
  kTaken = 9,
  kLimit = 10,
  kMalformedReply = 255,  // Never sent. The client could not read the body of a reply.
};

struct Reply {
  Code code = Code::kOk;
  std::string body;  // After a failure, the cause for people, which may not be printable.

  bool ok() const { return code == Code::kOk; }
};

inline Reply MalformedRequest() { return {Code::kInvalid, "the request cannot be read"}; }
inline Reply RequestTooLong() { return {Code::kLimit, "the request is too long"}; }
inline Reply DaemonBusy() { return {Code::kBusy, "the daemon has too many requests"}; }

// A request as it travels between daemons, together with who sent it.
struct UserRequest {
  std::string user;    // A login name, or "#UID" for a user who has none.
  std::string origin;  // The peer cluster that it came from. Empty for a user of this cluster.
  Request request;

  // The account whose quotas this request counts against. A peer can claim any user name, so all of
  // a peer's users share one account.
  std::string Account() const { return origin.empty() ? user : "/" + origin; }
};

inline std::string Encode(const Request& request) {
  Packer to;
  to.Number(kVersion).Number(static_cast<std::uint8_t>(request.kind));
  return to.Text(request.cluster).Text(request.body).Take();
}

inline std::optional<Request> DecodeRequest(std::string_view bytes) {
  Unpacker from(bytes);
  if (from.Number() != kVersion) return std::nullopt;
  Request request{static_cast<Kind>(from.Number(0xff)), from.Text(kMaxLabelBytes), from.Text()};
  if (!from.ok()) return std::nullopt;
  return request;
}

inline std::string Encode(const Reply& reply) {
  return Packer().Number(static_cast<std::uint8_t>(reply.code)).Text(reply.body).Take();
}

inline std::optional<Reply> DecodeReply(std::string_view bytes) {
  Unpacker from(bytes);
  Reply reply{static_cast<Code>(from.Number(0xff)), from.Text()};
  if (!from.ok()) return std::nullopt;
  return reply;
}

inline std::string Encode(const UserRequest& sent) {
  return Packer().Text(Encode(sent.request)).Text(sent.user).Text(sent.origin).Take();
}

inline std::optional<UserRequest> DecodeUserRequest(std::string_view bytes) {
  Unpacker from(bytes);
  std::optional<Request> request = DecodeRequest(from.Text());
  if (!request) return std::nullopt;
  UserRequest sent{from.Text(kMaxLabelBytes), from.Text(kMaxLabelBytes), *std::move(request)};
  if (!from.ok() || sent.user.empty()) return std::nullopt;
  return sent;
}

}  // namespace mapperd::requests
