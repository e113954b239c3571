// The routes that the plug-in holds, and their translation to the LFTs that OpenSM wants the
// switches to have. The plug-in holds the routes of the latest wave, and never those of a wave
// still to come, because OpenSM may write any LFT block at any moment.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "core/fabric/routes.h"
#include "mapperd/opensm/logic/subnet.h"

namespace mapperd::opensm {

// The numbers of LFT blocks, by the switch's node GUID.
using BlocksBySwitch = std::map<Guid, std::vector<int>>;

class Tables {
 public:
  explicit Tables(Subnet& subnet) : subnet_(subnet) {}

  const Routes& routes() const { return routes_; }

  // Call it after each discovery. Returns the switches that must be read before anything is written
  // to them: they carry traffic, and may hold other entries than routes() has for them.
  // Without a daemon, those include the switches with a block whose entries are unknown.
  std::vector<Switch> ExamineSwitches(bool has_daemon);
  // Replaces all routes by the LFTs that have just been read. An unanswered block counts as blank.
  // If its switch carries traffic, that block is left alone until a wave changes the switch's row.
  void AdoptAll();
  // Takes the rows of these switches, which have just been read. An unanswered block keeps the
  // entries that it has in routes(), and is left alone likewise. Returns whether routes() has
  // changed, or NeverRead() has grown.
  bool Adopt(std::span<const Guid> nodes);
  std::vector<Guid> NeverRead() const;  // The live switches whose rows are only guesses.
  const std::set<Guid>& to_read() const { return to_read_; }

  // Whether the sweep that has just discovered the subnet can keep the tables as they are.
  bool CanStayUnchanged();
  // Fills the LFTs that OpenSM is about to write, by the LIDs that ports have now. Returns how many
  // blocks OpenSM will write.
  std::uint64_t FillForSweep();
  // Call it once OpenSM has written the LFTs. Returns true if LIDs have changed owner. Their new
  // entries are then still to be written.
  bool FinishSweep();
  // Fills the wanted LFTs again, after OpenSM has blanked them for a sweep that writes nothing.
  void Refill() { Translate(); }
  // Blanks the wanted LFTs until the next wave or sweep, so that the SA finds no path.
  void Withhold();

  // Holds `routes`, and leaves the writing to the next sweep.
  void Keep(Routes routes);

  struct Change {
    Routes before;  // With the rows and columns of the new routes.
    // The live switches that have kept their old entries, because they cannot be written yet.
    std::set<Guid> excluded;
    bool needs_sweep = false;  // A switch that has a path waits for a sweep to find or read it.
    bool knows_all_switches = true;  // Every switch that has a path can be written.
  };
  // Holds `routes`, and puts them in the wanted LFTs.
  Change Set(Routes routes, const SwitchPaths& paths);
  // The wanted blocks that differ from the switches' last answers. With `paths`, only those of the
  // switches that a wave can write.
  BlocksBySwitch Differing(const SwitchPaths* paths) const;
  // Ends the wave that Set() began. After a failure, each block that was not confirmed gets the
  // entries of `before` again. If such a block was sent, no sweep writes it: only the daemon can
  // tell whether its old or its new entries are the ones to keep.
  void EndWave(const SwitchPaths& paths, const Routes& before, bool has_failed);
  void OnBlockAnswered(Guid node);
  // Returns `routes`, or routes(), as they are if all those writes have landed.
  Routes WithUnconfirmedWrites(const Routes& routes) const;
  Routes WithUnconfirmedWrites() const { return WithUnconfirmedWrites(routes_); }

  // Whether the switch is known to hold its row of routes(), and to forward by all of it.
  bool IsConfirmed(const Switch& target) const;
  // Whether the last sweep left some switch's LinearFDBTop below the highest LID.
  bool has_low_tops() const { return !low_tops_.empty(); }
  bool has_blanked_lids() const { return lids_change_owner_; }

 private:
  using EntriesByLid = std::map<int, PortNum>;

  void NoteUnreadBlocks(std::span<const Switch> switches);
  std::set<int> UnknownBlocks(Guid node) const;
  void ProtectUnknownBlocks(Guid node) const;
  void ProtectUnknownBlocks() const;
  void StopProtecting(const Switch& target);
  void Undo(const BlocksBySwitch& unwritten, const Routes& before);
  void AddOwners();
  Routes WithRowsRead(Routes routes, std::span<const Switch> switches) const;
  void NoteRead(std::span<const Switch> switches);
  bool HasKeptItsTable(const Switch& target) const;
  void Reassign();
  void Translate();
  void KeepTablesToRead() const;
  void KeepUnownedEntries(std::span<const Switch> switches) const;
  void ExcludeUnknownSwitches(const SwitchPaths& paths, std::span<const Switch> switches,
                              Change& change);
  void SetColumns(const Routes& before, std::span<const Switch> switches);

  Subnet& subnet_;
  Routes routes_;
  std::vector<Lid> lids_;            // By column; 0 for none.
  std::vector<Destination> owners_;  // By LID.
  bool lids_change_owner_ = false;   // If set, such LIDs stay blank until the next Reassign().
  // The entries of LIDs that no port has stay as they were read, until a wave changes the routes.
  // Taking over then writes nothing, which matters because a write turns adaptive routing off.
  bool keeps_unowned_entries_ = false;
  // The LinearFDBTop of each switch whose LFT is known to be as it last answered.
  absl::flat_hash_map<Guid, int> tops_;
  // The switches whose rows in routes_ may be far from what they hold. No wave writes to them.
  std::set<Guid> to_read_;
  std::set<Guid> low_tops_;

  // The "unknown" blocks are those of the next two members. They are recorded as answered, so that
  // no sweep overwrites entries that may be in use.
  BlocksBySwitch never_read_;                 // The blocks of live switches that could not be read.
  std::map<Guid, EntriesByLid> unconfirmed_;  // The new entries of writes that got no answer.
  std::map<Guid, EntriesByLid> rewriting_;    // Taken from `unconfirmed_` for the present wave.
};

}  // namespace mapperd::opensm
