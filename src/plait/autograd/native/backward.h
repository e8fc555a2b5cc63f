// The backward pass. It only calls operators, so it returns as soon as they are queued.
//
// Several passes may be at work on one graph, on other threads or inside a Function. So each keeps
// its own record of the graph, and looks after every call for a node that has been released.
#pragma once

#include "autograd/native/graph.h"
#include "autograd/native/total.h"
#include "engine/native/modes.h"

namespace plait::autograd {

class BackwardPass {
 public:
  struct Edge {
    size_t source;  // its position among the node's sources
    Total* total;
  };

  struct Visit {
    nb::object object;
    Node& node;
    std::span<Total> totals = {};  // one for each result
    std::span<Edge> edges = {};    // to the sources that lead to a requested node
    bool is_requested = false;
  };

  // Finds the nodes that the origins in `heads` were computed from. It runs no Python code. The
  // requested nodes are those of the origins in `wanted`, or else the leaves that keep a gradient.
  explicit BackwardPass(nb::list heads, const std::vector<nb::object>* wanted = nullptr);

  // Raises if the gradients cannot be computed. It queues nothing.
  void check() const;

  // Leaves the requested nodes' gradients in their totals. `head_grads` has None for all ones.
  void run(nb::list head_grads);

  void release_graph() const;

  std::vector<Visit> visits;          // oldest first
  std::vector<Total*> wanted_totals;  // null for one that the heads were not computed from

 private:
  void find_nodes(nb::list heads);
  Visit* visit_of(nb::handle origin);
  Total* total_of(nb::handle origin);
  void step(const Visit& visit);

  std::vector<Total> totals_;
  std::vector<Edge> edges_;
  std::vector<Total*> head_totals_;
  std::vector<nb::object> gradients_;  // of one step
  Modes modes_;
};

}  // namespace plait::autograd
