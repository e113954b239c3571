// Reads one file of map_layout.h. Part of libmapclient, so it needs only the C++ runtime.
#pragma once

#include <array>
#include <atomic>
#include <cstring>
#include <optional>
#include <string_view>
#include <vector>

#include "common/mapfile/reader/map_layout.h"

namespace mapperd::layout {

enum class Opened { kOk, kMissing, kDamaged, kNewer, kSystemError /* See errno. */ };

// The file is untrusted: every read is bounds-checked, and each block is compared with its checksum
// when it is first read. Any number of threads may read at once. No read blocks or allocates.
class MappedFile {
 public:
  MappedFile() = default;
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  // Maps the file. Call Open() or View() once. It keeps no descriptor open, and touches only the
  // pages of the section list and its checksums.
  Opened Open(const char* path);
  Opened View(std::string_view bytes);  // Reads from memory. `bytes` must outlive this object.

  std::uint64_t digest() const { return trailer_.digest; }
  std::uint64_t Count(Kind kind) const { return section(kind).count; }  // 0 if absent.

  // Read(), Bytes() and Search() return nothing if the data is missing or damaged.
  template <typename Record>
  std::optional<Record> Read(Kind kind, std::uint64_t index) const {
    const Section& array = section(kind);
    if (index >= array.count || array.stride < sizeof(Record)) return std::nullopt;
    const std::uint64_t offset = array.offset + index * array.stride;
    if (!Verify(offset, sizeof(Record))) return std::nullopt;
    Record record;
    std::memcpy(&record, data_ + offset, sizeof(Record));
    return record;
  }
  std::optional<std::string_view> Read(Text text) const;   // A zero byte follows the result.
  std::optional<std::string_view> Bytes(Kind kind) const;  // The whole section.

  // Binary search in a section of ascending numbers, from index `begin` up to `end`. Returns the
  // index of `key`, or kNone.
  template <typename Number>
  std::optional<std::uint32_t> Search(Kind kind, std::uint64_t key, std::uint64_t begin,
                                      std::uint64_t end) const {
    if (begin == end) return kNone;
    const Section& array = section(kind);
    if (begin > end || end > array.count || array.stride != sizeof(Number) ||
        !Verify(array.offset + begin * sizeof(Number), (end - begin) * sizeof(Number))) {
      return std::nullopt;
    }
    const auto at = [&](std::uint64_t index) {
      Number number;
      std::memcpy(&number, data_ + array.offset + index * sizeof(Number), sizeof(Number));
      return number;
    };
    // Branch-free, since the processor could not predict these comparisons.
    for (std::uint64_t left = end - begin; left > 1; left -= left / 2) {
      begin += at(begin + left / 2) <= key ? left / 2 : 0;
    }
    return at(begin) == key ? begin : kNone;
  }
  std::optional<std::uint32_t> Search(Kind kind, std::uint64_t key) const {
    return Search<std::uint32_t>(kind, key, 0, Count(kind));
  }

 private:
  const Section& section(Kind kind) const { return sections_[static_cast<std::size_t>(kind)]; }
  Opened ReadSections();
  bool VerifyBlock(std::uint64_t block) const;

  // The range must be within the data, and not empty.
  bool Verify(std::uint64_t offset, std::uint64_t size) const {
    for (auto block = offset / kBlockBytes; block * kBlockBytes < offset + size; ++block) {
      if (!verified_[block].load(std::memory_order_relaxed) && !VerifyBlock(block)) return false;
    }
    return true;
  }

  const char* data_ = nullptr;
  std::size_t size_ = 0;
  bool mapped_ = false;
  Trailer trailer_;
  std::array<Section, static_cast<std::size_t>(Kind::kKnown)> sections_{};
  mutable std::vector<std::atomic<bool>> verified_;
};

enum class Found { kYes, kNo, kDamaged };

// Calls `match` with each index that the hash table holds for `hash`, until it returns something
// other than kNo.
template <typename Matcher>
Found Probe(const MappedFile& file, Kind table, std::uint64_t hash, Matcher match) {
  const std::uint64_t slots = file.Count(table);
  for (std::uint64_t step = 0; step < slots; ++step) {
    const auto index = file.Read<std::uint32_t>(table, (hash + step) & (slots - 1));
    if (!index) break;
    if (*index == kNone) return Found::kNo;
    if (const Found found = match(*index); found != Found::kNo) return found;
  }
  return Found::kDamaged;
}

struct FoundPort : Port {
  std::uint32_t index = 0;
};
Found FindPort(const MappedFile& hosts, std::uint64_t guid, FoundPort& found);

}  // namespace mapperd::layout
