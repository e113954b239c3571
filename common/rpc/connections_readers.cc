#include "common/rpc/connections_readers.h"

#include "common/rpc/connections_call.h"

namespace mapperd::links {
namespace {

void FinishIfFree(const std::shared_ptr<Accepted>& call) {
  if (std::exchange(call->may_write, false))
    call->stream->Finish(call->farewell, Then([call](bool) {}));
}

}  // namespace

void Readers::Add(const CallPtr& call) {
  readers_[call->id].call = call;
  call->stream->SendInitialMetadata(Then([=, this](bool) {
    call->may_write = true;
    Read(call);
  }));
}

// Only the first read gives a request. The second tells when the caller has gone.
void Readers::Read(const CallPtr& call) {
  call->stream->Read(&call->inbox, Then([=, this](bool read) {
    const std::string request = Take(call->inbox);
    if (call->is_over || !read) return End(call, absl::OkStatus());
    if (const absl::Status begun = Begin(readers_.at(call->id), request); !begun.ok()) {
      return End(call, begun);
    }
    Read(call);
    Write(call->id);
  }));
}

absl::Status Readers::Begin(Reader& reader, const std::string& request) {
  if (reader.stream) return absl::InvalidArgumentError("the call takes one request");
  auto stream = streams_.at(reader.call->context.method())(
      request, [this, id = reader.call->id] { post_([=, this] { Write(id); }); });
  if (!stream.ok()) return stream.status();
  reader.stream = *std::move(stream);
  return absl::OkStatus();
}

void Readers::Write(ConnectionId id) {
  const auto reader = readers_.find(id);
  if (reader == readers_.end() || !reader->second.call->may_write) return;
  const CallPtr call = reader->second.call;
  if (!call->IsTrustedBy(keyring_)) return End(call, call->peer.status());
  absl::StatusOr<std::optional<std::string>> next = reader->second.stream->Next();
  if (!next.ok()) return End(call, next.status());
  if (!*next) return;
  call->may_write = false;
  call->stream->Write(Lend(std::make_shared<const std::string>(**std::move(next))),
                      Then([=, this](bool written) {
                        call->may_write = written;  // If not, reading fails too.
                        call->is_over ? FinishIfFree(call) : Write(id);
                      }));
}

void Readers::End(const CallPtr& call, const absl::Status& why) {
  if (std::exchange(call->is_over, true)) return;
  call->farewell = ToGrpc(why);
  readers_.erase(call->id);
  gate_.Dismiss(call->ticket);
  FinishIfFree(call);
}

}  // namespace mapperd::links
