// What a local program asks of the cluster, and the reply, as bytes. Header-only and free of
// dependencies, since libmapclient uses it too. Releases and clusters meet on it: values are only
// ever added, fields only at the end, and a reader ignores what follows those that it knows.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace mapperd::requests {

inline constexpr char kSocket[] = "request.sock";  // In the run folder, for any local user.
inline constexpr std::uint8_t kVersion = 1;
inline constexpr std::size_t kMaxRequestBytes = 4096;  // From a local program.
inline constexpr std::size_t kMaxReplyBytes = 16 << 20;

// Numbers are written seven bits to a byte, lowest first. A text is its length and its bytes.
class Packer {
 public:
  Packer& Number(std::uint64_t value) {
    for (; value >= 0x80; value >>= 7) bytes_.push_back(static_cast<char>(value | 0x80));
    bytes_.push_back(static_cast<char>(value));
    return *this;
  }
  Packer& Text(std::string_view text) {
    Number(text.size()).bytes_.append(text);
    return *this;
  }
  std::string Take() { return std::move(bytes_); }

 private:
  std::string bytes_;
};

// Accepts any bytes, which must outlive it. From the first fault on, it gives zeros and empty
// texts.
class Unpacker {
 public:
  explicit Unpacker(std::string_view bytes) : rest_(bytes) {}

  std::uint64_t Number(std::uint64_t most = UINT64_MAX) {
    std::uint64_t value = 0;
    for (int shift = 0; ok_ && shift < 64 && !rest_.empty(); shift += 7) {
      const std::uint64_t byte = static_cast<unsigned char>(rest_.front());
      rest_.remove_prefix(1);
      value |= (byte & 0x7f) << shift;
      if (value > most) break;
      if (byte < 0x80) return value;
    }
    ok_ = false;
    return 0;
  }
  std::string Text(std::size_t most = kMaxReplyBytes) {
    const std::size_t size = Number(most);
    ok_ = ok_ && size <= rest_.size();
    if (!ok_) return "";
    std::string text(rest_.substr(0, size));
    rest_.remove_prefix(size);
    return text;
  }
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
  // Only a daemon may ask these of its coordinator.
  kClaim = 3,
  kRelease = 4,
  // These only read.
  kLookUp = 5,
  kNames = 6,
  kHosts = 7,
  kPeers = 8,
};

// Whether a coordinator takes it from any local user, and from a peer cluster.
inline bool OnlyReads(Kind kind) { return kind >= Kind::kLookUp; }

struct Request {
  Kind kind{};
  std::string cluster;  // That is to answer. Empty for this one.
  std::string body;
};

enum class Code : std::uint8_t {
  kOk = 0,
  kInvalid = 1,
  kUnsupported = 2,  // By the release that was to answer.
  kUnavailable = 3,  // The local daemon, or its coordinator.
  kBusy = 4,         // Nothing was done, and it is worth asking again soon.
  kUnknownCluster = 5,
  kNotPeer = 6,  // The other cluster does not list this one.
  kPeerDown = 7,
  kUnknownName = 8,
  kTaken = 9,
  kLimit = 10,
};

struct Reply {
  Code code = Code::kOk;
  std::string body;  // Unless it is kOk, the cause for people. Not checked to be printable.
};

inline Reply Unreadable() { return {Code::kInvalid, "the request cannot be read"}; }

// A request on its way between daemons, with who asks.
struct Petition {
  std::string user;    // A login name, or "#UID" for a user who has none.
  std::string origin;  // The peer cluster that it came from. Empty for this one.
  Request request;

  // Whose turn it takes. A peer can name any user, so all of its users share one.
  std::string Account() const { return origin.empty() ? user : "/" + origin; }
};

inline constexpr std::size_t kMaxLabelBytes = 255;  // Of a user's or a cluster's name.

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

inline std::string Encode(const Petition& petition) {
  return Packer().Text(Encode(petition.request)).Text(petition.user).Text(petition.origin).Take();
}

inline std::optional<Petition> DecodePetition(std::string_view bytes) {
  Unpacker from(bytes);
  std::optional<Request> request = DecodeRequest(from.Text());
  if (!request) return std::nullopt;
  Petition petition{from.Text(kMaxLabelBytes), from.Text(kMaxLabelBytes), *std::move(request)};
  if (!from.ok() || petition.user.empty()) return std::nullopt;
  return petition;
}

}  // namespace mapperd::requests
