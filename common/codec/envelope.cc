#include "common/codec/envelope.h"

#include <xxhash.h>
#include <zstd.h>

#include <bit>
#include <cstring>
#include <new>

#include "common/codec/codec.h"
#include "fmt/core.h"

namespace mapperd::codec {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::uint32_t kVersion = 1;
constexpr int kZstdLevel = 3;

struct Header {  // Follows the magic.
  std::uint32_t version = kVersion;
  Content content{};
  std::uint64_t size = 0;  // The size and the checksum are those of the zstd frame.
  std::uint64_t checksum = 0;
};
constexpr std::size_t kFrameAt = kMagic.size() + sizeof(Header);

}  // namespace

absl::Status Damaged(std::string_view cause) {
  return absl::DataLossError(fmt::format("the map is damaged: {}", cause));
}

absl::Status OverLimit(std::size_t limit, std::string_view what) {
  return absl::OutOfRangeError(
      fmt::format("the map has more than the limit of {} {}", limit, what));
}

void Append(const google::protobuf::MessageLite& message, std::string& body) {
  const std::size_t at = body.size();
  body.append(sizeof(std::uint32_t), '\0');
  message.AppendToString(&body);
  const std::uint32_t size = body.size() - at - sizeof(size);
  std::memcpy(&body[at], &size, sizeof(size));
}

std::string WrapInEnvelope(Content content, std::string_view body) {
  // Left uninitialised, so only the pages that the frame fills are ever touched.
  const std::size_t room = ZSTD_compressBound(body.size());
  const auto frame = std::make_unique_for_overwrite<char[]>(room);
  const std::size_t size = ZSTD_compress(frame.get(), room, body.data(), body.size(), kZstdLevel);
  if (ZSTD_isError(size)) throw std::bad_alloc();  // With that much room, nothing else can fail.
  const Header header{.content = content, .size = size, .checksum = XXH3_64bits(frame.get(), size)};
  std::string bytes(kMagic);
  bytes.append(reinterpret_cast<const char*>(&header), sizeof(header));
  bytes.append(frame.get(), size);
  return bytes;
}

absl::StatusOr<MessageReader> MessageReader::Open(Content content, std::string_view bytes) {
  if (!bytes.starts_with(kMagic) && !kMagic.starts_with(bytes)) {
    return absl::DataLossError("this is not a map that mapperd wrote");
  }
  if (bytes.size() < kFrameAt) return absl::DataLossError("the map is cut short in its header");
  Header header;
  std::memcpy(&header, bytes.data() + kMagic.size(), sizeof(header));
  if (header.version > kVersion) {
    return absl::UnimplementedError(fmt::format(
        "the map has format version {}, and this release reads up to {}: use a newer release",
        header.version, kVersion));
  }
  const std::string_view frame = bytes.substr(kFrameAt);
  if (frame.size() < header.size) {
    return absl::DataLossError(
        fmt::format("the map is cut short: {} bytes are missing", header.size - frame.size()));
  }
  if (header.version == 0 || frame.size() > header.size ||
      XXH3_64bits(frame.data(), frame.size()) != header.checksum) {
    return Damaged("its checksum does not match");
  }
  if (header.content != content) return Damaged("its header names another kind of content");
  ZSTD_DCtx* stream = ZSTD_createDCtx();
  if (!stream) throw std::bad_alloc();
  return MessageReader(frame, stream);
}

MessageReader::MessageReader(std::string_view input, ZSTD_DCtx* stream)
    : stream_(stream, ZSTD_freeDCtx), input_(input) {}

bool MessageReader::ReadBytes(void* into, std::size_t size) {
  if (!stream_) {
    if (input_.size() < size) return false;
    input_.remove_prefix(input_.copy(static_cast<char*>(into), size));
    return true;
  }
  ZSTD_outBuffer output{into, size, 0};
  while (output.pos < size) {
    ZSTD_inBuffer input{input_.data(), input_.size(), 0};
    const std::size_t before = output.pos;
    if (ZSTD_isError(ZSTD_decompressStream(stream_.get(), &output, &input))) return false;
    if (input.pos == 0 && output.pos == before) return false;
    input_.remove_prefix(input.pos);
  }
  return true;
}

absl::Status MessageReader::Next(google::protobuf::MessageLite& message) {
  std::uint32_t size = 0;
  if (!ReadBytes(&size, sizeof(size))) return Damaged("a message is missing");
  if (size > kMaxMessageBytes) return OverLimit(kMaxMessageBytes, "bytes in one message");
  total_bytes_ += size;
  if (total_bytes_ > kMaxEncodedBytes) return OverLimit(kMaxEncodedBytes, "bytes");
  buffer_.resize(size);
  if (!ReadBytes(buffer_.data(), size) || !message.ParseFromString(buffer_)) {
    return Damaged("a message cannot be parsed");
  }
  return absl::OkStatus();
}

}  // namespace mapperd::codec
