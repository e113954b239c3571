// The envelope of every encoding: a header with a checksum, and then one zstd frame that holds
// length-prefixed protobuf messages.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "google/protobuf/message_lite.h"

struct ZSTD_DCtx_s;  // NOLINT(bugprone-reserved-identifier)

namespace mapperd::codec {

inline constexpr std::string_view kMagic = "\x89mapperd";
inline constexpr std::size_t kMaxMessageBytes = 8 << 20;

enum class Content : std::uint32_t { kMap = 1, kDelta = 2, kRecord = 3 };

// DataLoss: "the map is damaged: CAUSE".
absl::Status Damaged(std::string_view cause);
// OutOfRange: "the map has more than the limit of LIMIT WHAT".
absl::Status OverLimit(std::size_t limit, std::string_view what);

// Appends the length of `message`, and then its bytes.
void Append(const google::protobuf::MessageLite& message, std::string& body);
// Compresses `body`, and puts the header before it.
std::string WrapInEnvelope(Content content, std::string_view body);

// Decompresses one message at a time, so that a small input cannot use up much memory.
class MessageReader {
 public:
  // Checks the header and the checksum. `bytes` must outlive the reader.
  static absl::StatusOr<MessageReader> Open(Content content, std::string_view bytes);
  // Reads what Append() wrote, with no envelope. `body` must outlive the reader.
  static MessageReader Bare(std::string_view body) { return {body, nullptr}; }
  absl::Status Next(google::protobuf::MessageLite& message);

 private:
  MessageReader(std::string_view input, ZSTD_DCtx_s* stream);
  bool ReadBytes(void* into, std::size_t size);

  std::unique_ptr<ZSTD_DCtx_s, std::size_t (*)(ZSTD_DCtx_s*)> stream_;  // Null if bare.
  std::string_view input_;
  std::string buffer_;
  std::size_t total_bytes_ = 0;
};

}  // namespace mapperd::codec
