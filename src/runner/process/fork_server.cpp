#include "runner/process/fork_server.hpp"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "runner/protocol/envelope.hpp"

namespace warpvet::runner {

std::optional<NewWorker> serve_forks(Descriptor socket) {
  Channel judge(std::move(socket));
  std::signal(SIGCHLD, SIG_IGN);
  std::vector<Descriptor> ends;
  while (const auto request = judge.receive(Channel::block, &ends)) {
    if (ends.size() != 4 || fork() != 0) {
      ends.clear();
      continue;
    }
    std::signal(SIGCHLD, SIG_DFL);
    judge.close();
    const auto confinement = unwrap<Confinement>(*request, {});
    supervise_worker(Channel(std::move(ends[0])), std::move(ends[1]), confinement, std::span(ends).subspan(2));
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) dup2(ends[3].get(), stream);
    return NewWorker{std::move(ends[2]), confinement.writable.at(0)};
  }
  while (wait(nullptr) > 0 || errno == EINTR) {
  }
  return std::nullopt;
}

ForkServer::Ends ForkServer::fork_worker(const Confinement& confinement) {
  auto [control, their_control] = Channel::socket_pair();
  auto [channel, their_channel] = Channel::socket_pair();
  std::array<int, 2> pipe{};
  if (pipe2(pipe.data(), O_CLOEXEC) != 0) throw core::CannotJudge("no pipe could be opened");
  Descriptor output(pipe[0]);
  const Descriptor their_output(pipe[1]);
  fcntl(output.get(), F_SETFL, O_NONBLOCK);
  Descriptor stalls(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (stalls.get() < 0) throw core::CannotJudge("no more files can be opened");

  const std::array theirs = {their_control.get(), stalls.get(), their_channel.get(), their_output.get()};
  const std::scoped_lock lock(mutex_);
  if (!channel_.send(wrap(confinement), theirs)) {
    throw core::CannotJudge("the process that starts workers has ended");
  }
  return {std::move(channel), std::move(control), std::move(output), std::move(stalls)};
}

void ForkServer::close() {
  const std::scoped_lock lock(mutex_);
  channel_.close();
}

}  // namespace warpvet::runner
