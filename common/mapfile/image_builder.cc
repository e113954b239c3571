#include "common/mapfile/image_builder.h"

#include "core/util/printable.h"

namespace mapperd::layout {
namespace {

constexpr std::size_t kAlignment = 8;

std::size_t Aligned(std::size_t size) { return (size + kAlignment - 1) / kAlignment * kAlignment; }

template <typename Record>
void Append(const Record& record, std::string& bytes) {
  bytes += BytesOf(std::span(&record, 1));
}

}  // namespace

void ImageBuilder::Add(Section section, std::vector<std::string_view> pieces) {
  std::size_t size = 0;
  for (const std::string_view piece : pieces) size += piece.size();
  section.count = size / section.stride;
  sections_.push_back(section);
  pieces_.push_back(std::move(pieces));
}

Text ImageBuilder::AddText(std::string_view text) {
  const std::uint32_t offset = text_.size();
  text_ += Printable(text);
  const std::uint32_t size = text_.size() - offset;
  text_ += '\0';
  return {offset, size};
}

std::string ImageBuilder::Finish() && {
  if (!text_.empty()) Add({.kind = Kind::kText, .stride = 1}, {text_});
  std::size_t data_bytes = sizeof(Header) + sections_.size() * sizeof(Section);
  for (Section& section : sections_) {
    section.offset = data_bytes;
    data_bytes += Aligned(section.count * section.stride);
  }
  std::string bytes;
  bytes.reserve(data_bytes + (data_bytes / kBlockBytes + 1) * sizeof(std::uint64_t) +
                sizeof(Trailer));
  Append(Header{.sections = static_cast<std::uint32_t>(sections_.size())}, bytes);
  bytes += BytesOf(sections_);
  for (const std::vector<std::string_view>& pieces : pieces_) {
    for (const std::string_view piece : pieces) bytes += piece;
    bytes.resize(Aligned(bytes.size()));
  }
  std::string checksums;
  for (std::size_t at = 0; at < data_bytes; at += kBlockBytes) {
    Append(Checksum(std::string_view(bytes).substr(at, kBlockBytes)), checksums);
  }
  const Trailer trailer{.data_bytes = data_bytes, .digest = Checksum(checksums)};
  bytes += checksums;
  Append(trailer, bytes);
  return bytes;
}

std::uint8_t RateOf(const mapperd::Port& port) {
  mapperd::Port named = port;
  if (named.speed == Speed::kFdr10) named.speed = Speed::kQdr;
  const auto* rate =
      std::ranges::find(kRates, MegabitsPerSecond(named), &Rate::megabits_per_second);
  return rate == kRates.end() ? 0 : rate - kRates.begin();
}

}  // namespace mapperd::layout
