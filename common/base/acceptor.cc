#include "common/base/acceptor.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/socket.h>

namespace mapperd {
namespace {

constexpr std::chrono::milliseconds kRetryInterval{20};

}  // namespace

Acceptor::Acceptor(EventLoop& loop, Descriptor socket,
                   std::function<void(Descriptor)> on_connection, std::function<bool()> may_accept)
    : loop_(loop),
      socket_(std::move(socket)),
      on_connection_(std::move(on_connection)),
      may_accept_(std::move(may_accept)) {
  fcntl(socket_.get(), F_SETFL, O_NONBLOCK);
  loop_.Call([this] {
    retry_timer_ = loop_.At(kNever, [this] { Resume(); });
    Resume();
  });
}

Acceptor::~Acceptor() {
  loop_.Call([this] {
    watch_ = {};
    retry_timer_ = {};
  });
}

void Acceptor::Resume() {
  if (watch_) return;
  watch_ = loop_.Watch(socket_.get(), EPOLLIN, [this](std::uint32_t) { Accept(); });
  retry_timer_.SetTime(watch_ ? kNever : Clock::now() + kRetryInterval);
}

void Acceptor::Accept() {
  if (!may_accept_ || may_accept_()) {
    Descriptor connection(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (connection) return on_connection_(std::move(connection));
  }
  // The socket stays readable while a client waits, so watching it now would spin.
  watch_ = {};
  retry_timer_.SetTime(Clock::now() + kRetryInterval);
}

}  // namespace mapperd
