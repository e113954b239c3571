#include "core/tree/patch_cache.h"

#include <algorithm>

namespace mapperd {
namespace {

constexpr std::size_t kMostHeld = 6;  // Commits run ahead of verdicts while the switches are slow.
// Past these, a whole edition costs the child less than the patches would.
constexpr std::size_t kMostLogged = 24;
constexpr std::size_t kMostLoggedBytes = 512 << 10;

}  // namespace

bool PatchCache::Holds(ShortDigest edition) const {
  return std::ranges::count(held_, edition, &Held::tag) > 0;
}

std::vector<ShortDigest> PatchCache::tags() const {
  std::vector<ShortDigest> tags(held_.size());
  std::ranges::transform(held_, tags.begin(), &Held::tag);
  return tags;
}

const Patch* PatchCache::FindParcel(ShortDigest edition) const {
  const auto found = std::ranges::find_if(
      log_, [&](const Patch& parcel) { return TagOf(parcel.digest) == edition; });
  return found == log_.end() ? nullptr : &*found;
}

absl::Status PatchCache::Stage(std::span<const Patch> parcels, Epoch epoch) {
  absl::Status status =
      parcels.size() <= kMostLogged ? absl::OkStatus() : absl::OutOfRangeError("too many patches");
  for (std::size_t i = 0; status.ok() && i < parcels.size(); ++i) status = io_.Stage(parcels[i]);
  if (status.ok() && !parcels.empty()) {
    for (const Patch& parcel : parcels) Remember(parcel);
    const ShortDigest tag = TagOf(parcels.back().digest);
    // Another of the same epoch was a proposal that came to nothing.
    std::erase_if(held_, [&](const Held& held) {
      return held.tag == tag || (held.epoch == epoch && held.tag != active_);
    });
    held_.insert(tag == active_ ? held_.begin() : held_.end(), {tag, epoch});
    if (held_.size() > kMostHeld) held_.erase(held_.begin() + (held_[0].tag == active_ ? 1 : 0));
  }
  Sweep();
  return status;
}

void PatchCache::SetActive(ShortDigest edition, Epoch epoch) {
  if (std::exchange(active_, edition) == edition) return;
  std::erase_if(held_,
                [&](const Held& held) { return held.epoch <= epoch || held.tag == edition; });
  held_.insert(held_.begin(), {edition, epoch});
  Sweep();
}

void PatchCache::Forget(ShortDigest edition) {
  std::erase_if(held_, [&](const Held& held) { return held.tag == edition; });
}

void PatchCache::Sweep() {
  std::vector<ShortDigest> kept = tags();
  if (active_ != ShortDigest{} && !Holds(active_)) kept.push_back(active_);
  io_.KeepOnly(kept);
}

void PatchCache::Remember(const Patch& parcel) {
  if (parcel.base == ShortDigest{} || FindParcel(TagOf(parcel.digest))) return;
  log_.push_back(parcel);
  std::size_t bytes = 0;
  for (const Patch& logged : log_) bytes += logged.patch->size();
  for (; log_.size() > kMostLogged || bytes > kMostLoggedBytes; log_.pop_front()) {
    bytes -= log_.front().patch->size();
  }
}

Patches PatchCache::Serve(const FetchRequest& want) {
  std::vector<Patch> chain;
  for (const Patch* parcel = FindParcel(want.edition); parcel && chain.size() < kMostLogged;
       parcel = FindParcel(parcel->base)) {
    chain.insert(chain.begin(), *parcel);
    if (std::ranges::count(want.held, parcel->base) > 0) return {std::move(chain)};
  }
  absl::StatusOr<Patch> whole = io_.Whole(want.edition);
  if (whole.ok()) return {{*std::move(whole)}};
  Forget(want.edition);
  return {};
}

}  // namespace mapperd
