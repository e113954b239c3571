// Strongly connected components, by Tarjan's algorithm without recursion.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace mapperd::verify {

class StronglyConnectedComponents {
 public:
  using Vertex = std::uint32_t;

  explicit StronglyConnectedComponents(std::size_t vertices) : low_(vertices) {}

  // Finds the components that can be reached from `root`. `next(vertex, cursor)` must return the
  // vertex's successors one by one, and then nullopt. It keeps its position in `cursor`, which
  // starts at 0.
  template <typename Next>
  void Explore(Vertex root, Next next) {
    if (low_[root] == 0) Enter(root);
    while (!path_.empty()) {
      Frame& frame = path_.back();
      const std::optional<Vertex> successor = next(frame.vertex, frame.cursor);
      if (!successor) {
        Leave();
      } else if (low_[*successor] == 0) {
        Enter(*successor);
      } else {
        low_[frame.vertex] = std::min(low_[frame.vertex], low_[*successor]);
      }
    }
  }

  // Whether two explored vertices are in one component. If so, an edge between them is on a cycle.
  bool Together(Vertex a, Vertex b) const { return low_[a] == low_[b]; }
  // The explored vertices in reverse topological order: each component after all that it leads to.
  std::span<const Vertex> finished() const { return finished_; }

  void Forget() {
    for (const Vertex vertex : finished_) low_[vertex] = 0;
    finished_.clear();
  }

 private:
  static constexpr std::uint32_t kFinished = 1U << 31;
  struct Frame {
    Vertex vertex = 0;
    std::uint32_t place = 0;  // Its position in open_, counted from 1.
    std::uint32_t cursor = 0;
  };

  void Enter(Vertex vertex) {
    open_.push_back(vertex);
    low_[vertex] = open_.size();
    path_.push_back({vertex, low_[vertex]});
  }

  void Leave() {
    const Frame frame = path_.back();
    path_.pop_back();
    if (low_[frame.vertex] < frame.place) {
      low_[path_.back().vertex] = std::min(low_[path_.back().vertex], low_[frame.vertex]);
      return;
    }
    for (; open_.size() >= frame.place; open_.pop_back()) {
      low_[open_.back()] = kFinished | frame.vertex;
      finished_.push_back(open_.back());
    }
  }

  // Tarjan's low-link. It is 0 for an unseen vertex, then the earliest position in open_ that the
  // vertex leads to, and finally kFinished with the component's root.
  std::vector<std::uint32_t> low_;
  std::vector<Frame> path_;
  std::vector<Vertex> open_;
  std::vector<Vertex> finished_;
};

}  // namespace mapperd::verify
