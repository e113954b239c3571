#include "common/mapfile/patch.h"

#include <zstd.h>

#include <algorithm>
#include <cstring>
#include <new>
#include <optional>

#include "common/requests/message.h"
#include "core/fabric/ids.h"
#include "core/util/status_macros.h"
#include "fmt/core.h"

namespace mapperd::mapfile {
namespace {

using requests::Packer;
using requests::Unpacker;

constexpr std::uint64_t kVersion = 1;
// A file's digest would be a third of a small patch. So a patch omits the digests of its files up
// to this many bytes in total, and the receiver builds those files before it can verify anything.
// The other files carry digests, and are built only after the file set's digest has confirmed their
// sizes.
constexpr std::size_t kMaxUnverifiedBytes = 4 << 20;

enum class Method : std::uint8_t { kKeep, kRuns, kZstd };
constexpr std::uint64_t kHasDigest = 4;  // Added to the method.

// Encodes the byte ranges in which two files differ. Returns nothing if their sizes differ, or if
// the encoding grows past about a sixteenth of the file.
std::optional<std::string> DiffRuns(std::string_view from, std::string_view to) {
  constexpr std::size_t kStride = 64;  // Equal ranges are skipped in steps of this size.
  constexpr std::size_t kGap = 3;      // A shorter gap costs less to send than to skip.
  if (from.size() != to.size()) return std::nullopt;
  Packer runs;
  for (std::size_t at = 0, done = 0; runs.size() <= 64 + to.size() / 16;) {
    while (at + kStride <= to.size() && std::memcmp(&from[at], &to[at], kStride) == 0)
      at += kStride;
    while (at < to.size() && from[at] == to[at]) ++at;
    if (at == to.size()) return runs.Take();
    std::size_t end = at + 1;
    for (std::size_t next = end; next < std::min(end + kGap, to.size()); ++next) {
      if (from[next] != to[next]) end = next + 1;
    }
    runs.Number(at - done).Text(to.substr(at, end - at));
    at = done = end;
  }
  return std::nullopt;
}

bool ApplyRuns(std::string_view from, std::string_view runs, std::span<char> to) {
  if (from.size() != to.size()) return false;
  std::ranges::copy(from, to.begin());
  Unpacker reader(runs);
  while (reader.has_more()) {
    const std::uint64_t gap = reader.Number();
    const std::string_view run = reader.Bytes(reader.Number());
    if (gap > to.size() || run.size() > to.size() - gap) return false;
    std::ranges::copy(run, to.subspan(gap).begin());
    to = to.subspan(gap + run.size());
  }
  return reader.ok();
}

std::string Compress(std::string_view from, std::string_view to) {
  // In a larger file, zstd's default matcher misses most matches.
  constexpr std::size_t kLongRange = 256 << 10;
  const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> zstd(ZSTD_createCCtx(), ZSTD_freeCCtx);
  const std::size_t capacity = ZSTD_compressBound(to.size());
  const absl::StatusOr<std::shared_ptr<char>> frame = MapPages(capacity, Fill::kSome);
  if (!zstd || !frame.ok()) throw std::bad_alloc();
  ZSTD_CCtx_setParameter(zstd.get(), ZSTD_c_contentSizeFlag, 0);
  if (!from.empty()) {
    const int window = static_cast<int>(std::bit_width(from.size() + to.size()));
    ZSTD_CCtx_setParameter(zstd.get(), ZSTD_c_windowLog, std::clamp(window, 10, 30));
    ZSTD_CCtx_setParameter(zstd.get(), ZSTD_c_enableLongDistanceMatching, from.size() > kLongRange);
    ZSTD_CCtx_refPrefix(zstd.get(), from.data(), from.size());
  }
  const std::size_t size = ZSTD_compress2(zstd.get(), frame->get(), capacity, to.data(), to.size());
  if (ZSTD_isError(size)) throw std::bad_alloc();  // Only allocation can fail here.
  return {frame->get(), size};
}

// Decompresses in one call, so that the frame cannot make zstd allocate a window of its choosing.
bool Decompress(std::string_view from, std::string_view frame, std::span<char> to) {
  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> zstd(ZSTD_createDCtx(), ZSTD_freeDCtx);
  if (!zstd) throw std::bad_alloc();
  ZSTD_DCtx_refPrefix(zstd.get(), from.data(), from.size());
  return ZSTD_decompressDCtx(zstd.get(), to.data(), to.size(), frame.data(), frame.size()) ==
         to.size();
}

absl::Status BadPatch(std::string_view cause) {
  return absl::DataLossError(fmt::format("the patch is bad: {}", cause));
}

// One entry of a patch, which says how to build one file.
struct Step {
  Method method = Method::kKeep;
  bool has_digest = false;
  const layout::File* old = nullptr;
  layout::File file;
  std::string_view payload;
};

absl::StatusOr<Step> ReadStep(std::span<const layout::File> from, Unpacker& reader) {
  const std::uint64_t method_and_flags = reader.Number();
  const std::uint64_t source = reader.Number();
  if ((method_and_flags & ~kHasDigest) > Raw(Method::kZstd))
    return BadPatch("it has an unknown method");
  if (source > from.size()) return BadPatch("it is for another map file set");
  Step step{.method = static_cast<Method>(method_and_flags & ~kHasDigest),
            .has_digest = method_and_flags >= kHasDigest};
  if (source > 0) {
    step.old = &from[source - 1];
    step.file = *step.old;
  } else {
    std::ranges::copy(reader.Bytes(sizeof step.file.kind), step.file.kind.begin());
  }
  if (step.method != Method::kKeep) {
    step.file.size = reader.Number();
    if (step.has_digest) std::ranges::copy(reader.Bytes(sizeof(Digest)), step.file.digest.begin());
    step.payload = reader.Bytes(reader.Number());
  }
  if (!reader.ok()) return BadPatch("it is cut short");
  if (!layout::IsWord(step.file.kind) || (!step.old && step.method != Method::kZstd)) {
    return BadPatch("it has an impossible file");
  }
  return step;
}

absl::StatusOr<std::vector<Step>> ReadSteps(std::span<const layout::File> from,
                                            std::string_view patch) {
  Unpacker reader(patch);
  if (const std::uint64_t version = reader.Number(); version != kVersion) {
    return BadPatch(fmt::format("it has version {}, and this release reads {}", version, kVersion));
  }
  std::vector<Step> steps;
  std::size_t unverified = 0;
  while (reader.has_more()) {
    ASSIGN_OR_RETURN(const Step step, ReadStep(from, reader));
    if (step.method != Method::kKeep && !step.has_digest) unverified += step.file.size;
    if (steps.size() == kMaxFiles || step.file.size > kMaxFileBytes ||
        unverified > kMaxUnverifiedBytes) {
      return absl::OutOfRangeError(fmt::format(
          "the patch is past the limits of {} files, {} MiB in each and {} MiB without a digest",
          kMaxFiles, kMaxFileBytes >> 20, kMaxUnverifiedBytes >> 20));
    }
    steps.push_back(step);
  }
  return steps;
}

absl::StatusOr<FileImage> ApplyStep(const Step& step, const Folder& folder) {
  ASSIGN_OR_RETURN(const FileImage old, step.old ? folder.Read(*step.old) : FileImage{});
  ASSIGN_OR_RETURN(const std::shared_ptr<char> pages, MapPages(step.file.size, Fill::kAll));
  const auto apply = step.method == Method::kRuns ? ApplyRuns : Decompress;
  if (!apply(old.bytes, step.payload, {pages.get(), step.file.size})) {
    return BadPatch("it does not fit its file");
  }
  const std::string_view bytes(pages.get(), step.file.size);
  return FileImage{{step.file.kind, bytes.size(), Sha256(bytes)}, bytes, pages};
}

}  // namespace

std::string MakePatch(std::span<const FileImage> from, std::span<const FileImage> to) {
  constexpr std::size_t kFewRuns = 256;  // In bytes. zstd would save almost nothing.
  Packer patch;
  patch.Number(kVersion);
  std::size_t unverified = 0;
  for (const FileImage& image : to) {
    const auto old = std::ranges::find(from, image.file.kind, [](auto& p) { return p.file.kind; });
    const std::size_t source = old == from.end() ? 0 : old - from.begin() + 1;
    if (source > 0 && old->file == image.file) {
      patch.Number(Raw(Method::kKeep)).Number(source);
      continue;
    }
    Method method = Method::kRuns;
    std::optional<std::string> payload =
        source > 0 ? DiffRuns(old->bytes, image.bytes) : std::nullopt;
    if (!payload || payload->size() > kFewRuns + image.bytes.size() / 64) {
      std::string frame = Compress(source > 0 ? old->bytes : "", image.bytes);
      if (!payload || frame.size() < payload->size()) {
        method = Method::kZstd;
        payload = std::move(frame);
      }
    }
    const bool has_digest = unverified + image.bytes.size() > kMaxUnverifiedBytes;
    if (!has_digest) unverified += image.bytes.size();
    patch.Number(Raw(method) + (has_digest ? kHasDigest : 0)).Number(source);
    if (source == 0) patch.Bytes(layout::BytesOf(image.file.kind));
    patch.Number(image.bytes.size());
    if (has_digest) patch.Bytes(layout::BytesOf(image.file.digest));
    patch.Text(*payload);
  }
  return patch.Take();
}

absl::StatusOr<std::vector<layout::File>> ApplyPatch(std::span<const layout::File> from,
                                                     std::string_view patch, const Digest& digest,
                                                     const Folder& folder) {
  ASSIGN_OR_RETURN(const std::vector<Step> steps, ReadSteps(from, patch));
  // The small files come without digests, so the list's digest is known only once they are built.
  std::vector<layout::File> files;
  std::vector<FileImage> small_files;
  for (const Step& step : steps) {
    files.push_back(step.file);
    if (step.method == Method::kKeep || step.has_digest) continue;
    ASSIGN_OR_RETURN(const FileImage image, ApplyStep(step, folder));
    files.back() = small_files.emplace_back(image).file;
  }
  if (DigestOf(files) != digest) return BadPatch("it gives another digest");
  for (const Step& step : steps) {
    if (step.method == Method::kKeep || !step.has_digest) continue;
    ASSIGN_OR_RETURN(const FileImage image, ApplyStep(step, folder));
    if (image.file != step.file) return BadPatch("it gives a file another digest");
    RETURN_IF_ERROR(folder.Write(image));
  }
  for (const FileImage& image : small_files) RETURN_IF_ERROR(folder.Write(image));
  return files;
}

}  // namespace mapperd::mapfile
