#include "core/tree/patch_cache.h"

namespace mapperd {
namespace {

// While the switches are slow to take their tables, several epochs are committed but not yet
// active.
constexpr std::size_t kMaxHeld = 6;
// Beyond these limits, a whole file set costs the child less than the patches would.
constexpr std::size_t kMaxPatches = 24;
constexpr std::size_t kMaxPatchBytes = 512 << 10;

}  // namespace

bool PatchCache::Holds(ShortDigest file_set) const {
  return std::ranges::count(held_, file_set, &Held::short_digest) > 0;
}

std::vector<ShortDigest> PatchCache::held_digests() const {
  std::vector<ShortDigest> held_digests(held_.size());
  std::ranges::transform(held_, held_digests.begin(), &Held::short_digest);
  return held_digests;
}

const Patch* PatchCache::FindPatch(ShortDigest file_set) const {
  const auto found = std::ranges::find_if(
      recent_, [&](const Patch& patch) { return ShortDigestOf(patch.digest) == file_set; });
  return found == recent_.end() ? nullptr : &*found;
}

absl::Status PatchCache::Stage(std::span<const Patch> patches, Epoch epoch) {
  absl::Status status =
      patches.size() <= kMaxPatches ? absl::OkStatus() : absl::OutOfRangeError("too many patches");
  for (std::size_t i = 0; status.ok() && i < patches.size(); ++i) status = io_.Stage(patches[i]);
  if (status.ok() && !patches.empty()) {
    for (const Patch& patch : patches) Remember(patch);
    const ShortDigest short_digest = ShortDigestOf(patches.back().digest);
    // Another file set of the same epoch belongs to a proposal that was abandoned.
    std::erase_if(held_, [&](const Held& held) {
      return held.short_digest == short_digest ||
             (held.epoch == epoch && held.short_digest != active_);
    });
    held_.insert(short_digest == active_ ? held_.begin() : held_.end(), {short_digest, epoch});
    if (held_.size() > kMaxHeld)
      held_.erase(held_.begin() + (held_[0].short_digest == active_ ? 1 : 0));
  }
  ReleaseUnheld();
  return status;
}

void PatchCache::SetActive(ShortDigest file_set, Epoch epoch) {
  if (std::exchange(active_, file_set) == file_set) return;
  std::erase_if(held_, [&](const Held& held) {
    return held.epoch <= epoch || held.short_digest == file_set;
  });
  held_.insert(held_.begin(), {file_set, epoch});
  ReleaseUnheld();
}

void PatchCache::Forget(ShortDigest file_set) {
  std::erase_if(held_, [&](const Held& held) { return held.short_digest == file_set; });
}

void PatchCache::ReleaseUnheld() {
  std::vector<ShortDigest> kept = held_digests();
  if (active_ != ShortDigest{} && !Holds(active_)) kept.push_back(active_);
  io_.KeepOnly(kept);
}

void PatchCache::Remember(const Patch& patch) {
  if (patch.base == ShortDigest{} || FindPatch(ShortDigestOf(patch.digest))) return;
  recent_.push_back(patch);
  std::size_t bytes = 0;
  for (const Patch& recent : recent_) bytes += recent.patch->size();
  for (; recent_.size() > kMaxPatches || bytes > kMaxPatchBytes; recent_.pop_front()) {
    bytes -= recent_.front().patch->size();
  }
}

Patches PatchCache::Serve(const FetchRequest& request) {
  std::vector<Patch> chain;
  for (const Patch* patch = FindPatch(request.file_set); patch && chain.size() < kMaxPatches;
       patch = FindPatch(patch->base)) {
    chain.insert(chain.begin(), *patch);
    if (std::ranges::count(request.held, patch->base) > 0) return {std::move(chain)};
  }
  absl::StatusOr<Patch> full = io_.FullPatch(request.file_set);
  if (full.ok()) return {{*std::move(full)}};
  Forget(request.file_set);
  return {};
}

}  // namespace mapperd
