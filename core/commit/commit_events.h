// The inputs and the outputs of CommitMachine. An event says what has happened. An effect is work
// for the caller, and its comment names the events that answer it.
#pragma once

#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "core/fabric/problem.h"
#include "core/tree/round.h"
#include "core/verify/report.h"

namespace mapperd::commit {

using MapPtr = std::shared_ptr<const Map>;

struct Now {
  Instant steady;  // For every decision. It must not decrease.
  Time wall;       // Only for the timestamps of new epochs.
};

// Pairs a call to the store with its answer. The answer to an abandoned call is ignored.
enum class CallId : std::uint64_t {};

// Events: this candidate's role.

struct Elected {};  // A term has begun, perhaps straight after another.
struct Deposed {};
struct LocalMasterChanged {
  bool is_present = false;  // The master SM runs on this node, and its plug-in is connected.
};
// Another coordinator's map, or this node's last map from before a restart.
struct MapFollowed {
  MapPtr map;
  bool is_installed = false;
};
// Some node has served this epoch. Every new map must get a later epoch, even if the store is new
// or was restored from a backup.
struct EpochSeen {
  Epoch epoch{};
  Time changed_at{};
};
struct Tick {};  // Time has passed. Due at CommitMachine::next_tick().

// Events: the fabric.

// A new master SM, or a new connection to one, has read the switches' LFTs. The installer writes
// nothing until it gets a map that has been reconciled with this snapshot.
struct LftsRead {
  std::uint64_t snapshot = 0;
  Routes routes;
};
struct DriftFound {};  // A sample of the LFTs differs from the committed map.
struct FabricChanged {
  bool confirms_objection = false;  // A node's objection prompted the probe.
};
struct HostsReported {
  std::size_t count = 0;
};
struct RedraftNeeded {};  // Some other input of a draft has changed, such as the SM's partitions.

// Events: drafts. A draft is a next map that has not been verified or committed yet. The machine
// sets the epoch and the time in the event's `map`, and the caller may go on reading that map.
// Every event here except ProvisionalDrafted needs the state kIdle.

// The map for the fabric as it is now. `record.cause` is empty if the fabric has not changed.
struct FabricDrafted {
  std::shared_ptr<Map> map;
  EpochRecord record;
  bool awaits_sweep = false;  // Only hosts have returned, and no job can use them before a sweep.
};
// Sent in place of FabricDrafted when the LFT snapshot holds unexpected routes. Only the store's
// history can tell whether they are an earlier epoch's or another routing engine's.
struct HistoryNeeded {
  MapPtr draft;
};
// An admin's change, or background work such as sending routes home. Gets exactly one ChangeEnded.
struct ChangeProposed {
  std::shared_ptr<Map> map;
  EpochRecord record;
};
// MapTracker::repair_base() with its broken routes repaired, for when no commit is possible.
struct ProvisionalDrafted {
  MapPtr map;  // Null if the daemon only observes.
  std::string cause;
};

// Events: answers to effects.

struct RoundEnded {
  Round::Result result{};  // kOpen if a fault or the loss of the lead interrupted the round.
  EpochRecord record;      // With the nodes' answers.
  bool disputes_ports = false;
};
struct Loaded {
  CallId call{};
  MapPtr latest;  // An empty map in a new store.
};
struct Written {
  CallId call{};
  EpochRecord record;  // With the time that the write took.
};
struct HistoryRead {
  CallId call{};
  bool is_foreign = false;  // The LFT snapshot holds routes that no recent epoch had.
};
struct StoreFailed {
  enum class Kind {
    kRefused,   // Nothing was written, as when the disk is full.
    kConflict,  // Nothing was written: the store has another latest map, or another leader.
    kUnknown,   // The store gave no answer, so a write may still take effect at any time.
  };
  CallId call{};
  Kind kind = Kind::kRefused;
  absl::Status error;  // For the admin. The machine decides by `kind` alone.
};

using Event = std::variant<Elected, Deposed, LocalMasterChanged, MapFollowed, EpochSeen, Tick,
                           LftsRead, DriftFound, FabricChanged, HostsReported, RedraftNeeded,
                           FabricDrafted, HistoryNeeded, ChangeProposed, ProvisionalDrafted,
                           RoundEnded, Loaded, Written, HistoryRead, StoreFailed>;

// Effects: calls to the store. StoreFailed may answer any of them. An answer may take any time.

// Answered by Loaded. If the store's latest map is one of `known`, the caller may return that map
// without reading it from the store.
struct LoadLatest {
  CallId call{};
  std::vector<MapPtr> known;
};
// Answered by Written. `previous` has epoch 0 if the store is new.
struct WriteMap {
  CallId call{};
  MapPtr previous;
  MapPtr next;
  EpochRecord record;
};
// Answered by HistoryRead.
struct ReadHistory {
  CallId call{};
  Routes lfts;
  MapPtr draft;
};

// Effects: the other nodes and the switches.

// Answered by RoundEnded, which must be the next event.
struct RunRound {
  MapPtr previous;
  MapPtr next;
  EpochRecord record;
  bool has_probed = false;  // The last round's objections have been investigated.
};
// Writes the map's routes to the switches, and then publishes the map unless it is provisional.
struct Install {
  MapPtr map;
  MapPtr previous;  // Set, like `record`, only for an epoch that this candidate has just committed.
  EpochRecord record;
  bool is_provisional = false;
  bool is_inherited = false;   // An earlier coordinator has installed these routes.
  std::uint64_t snapshot = 0;  // The last LFT snapshot that was reconciled.
};
// Makes a committed map the active map on every node, and writes no LFT.
struct Publish {
  MapPtr map;
  MapPtr previous;  // As in Install.
  EpochRecord record;
  bool is_installed = false;
};
// Installs nothing more, and only keeps a standby SM informed of the LIDs in `map`.
struct StopInstalling {
  MapPtr map;
};

// Effects: news for the caller.

struct EpochCommitted {
  Epoch epoch{};
};
struct BaseReplaced {};  // The base map is now one that the caller did not draft.
// The committed map has been verified and handed to the installer.
struct MapAccepted {
  MapPtr map;
  Report report;
};
struct ChangeEnded {
  enum class Result {
    kCommitted,
    kCommittedLate,  // The switches keep a provisional repair's routes, until those go home.
    kInterrupted,    // Nothing was done, since a fault or an objection must be handled first.
    kFailed,         // Nothing was done.
    kInDoubt,        // The change may still take effect.
  };
  Result result = Result::kCommitted;
  Epoch epoch{};       // If it was committed.
  absl::Status error;  // If it failed or is in doubt.
};
// kVerificationFailed and kRepairBlocked replace each other. An OK status clears the problem.
struct ShowProblem {
  ProblemKind kind{};
  absl::Status error;
};
struct LogLine {
  std::string text;
};

using Effect =
    std::variant<LoadLatest, WriteMap, ReadHistory, RunRound, Install, Publish, StopInstalling,
                 EpochCommitted, BaseReplaced, MapAccepted, ChangeEnded, ShowProblem, LogLine>;

}  // namespace mapperd::commit
