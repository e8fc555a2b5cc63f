#include "autograd/native/backward.h"

#include "engine/native/modes.h"

namespace plait::autograd {
namespace {

std::string name_of(const Node& node) { return nb::str(node.name).c_str(); }

void check_not_released(const Node& node) {
  if (!node.is_released) return;
  refuse("AutogradError",
         "backward: an earlier backward pass has used up the graph, at " + name_of(node) +
             ". Give that one retain_graph=True, or pass all the heads in one call");
}

void check_versions(const Node& node, const Source& source) {
  for (const Saved& saved : source.saved) {
    if (saved.role == Saved::Role::constant) continue;
    if (array_of(saved.value).variable->version == saved.version) continue;
    call(python.refuse_overwritten, node.name, saved.value, saved.role == Saved::Role::result);
    throw std::logic_error("an overwritten value was not refused");
  }
}

// A saved array with the origin that it had in the call, for a pass that is recorded.
nb::object with_origin(nb::handle node, const Saved& saved) {
  nb::object array = alias(array_of(saved.value));
  if (saved.role == Saved::Role::result) {
    set_origin(array_of(array), make_origin(node, saved.position));
    return array;
  }
  const std::vector<Source>& sources = node_in(node).sources;
  const auto found = std::ranges::find_if(sources, [&](const Source& source) {
    return source.vjp && index_at(source.vjp, Vjp::position) == saved.position;
  });
  if (found != sources.end()) set_origin(array_of(array), found->origin);
  return array;
}

// `source` is a copy, which outlives a release of the node.
nb::object apply_vjp(nb::handle node, Source source, nb::handle head, bool is_recorded) {
  if (!source.vjp) return nb::none();
  SmallVector<PyObject*, 8> arguments;
  arguments.push_back(python.F.ptr());
  arguments.push_back(head.ptr());
  for (Saved& saved : source.saved) {
    if (is_recorded && saved.role != Saved::Role::constant) saved.value = with_origin(node, saved);
    arguments.push_back(saved.value.ptr());
  }
  nb::object gradient =
      vectorcall(field(source.vjp, Vjp::compute), arguments.data(), arguments.size(), nullptr);
  // Another thread may have written since `check`. If the versions are still right now that our
  // reads are queued, then any later write is queued after them.
  check_versions(node_in(node), source);
  return gradient;
}

nb::list arrays_in(std::span<const Total> totals) {
  nb::list arrays;
  for (const Total& total : totals) arrays.append(total.array);
  return arrays;
}

}  // namespace

BackwardPass::BackwardPass(nb::list heads, const std::vector<nb::object>* wanted) {
  find_nodes(heads);
  for (nb::handle head : heads) head_totals_.push_back(total_of(head));
  bool wants_view = false;
  for (const nb::object& origin : wanted ? std::span(*wanted) : std::span<const nb::object>()) {
    wanted_totals.push_back(total_of(origin));
    if (Visit* visit = visit_of(origin)) visit->is_requested = true;
    wants_view |= node_of(origin).kind == Node::Kind::view;
  }

  for (Visit& visit : visits) {
    const Node& node = visit.node;
    if (!wanted) visit.is_requested = node.grad_req != Node::GradReq::null;
    if (node.root && !wants_view) {
      visit.totals[0].root = total_of(node.root);
      visit.totals[0].offset = node.offset;
    }
    const size_t first = edges_.size();
    for (size_t at = 0; at < node.sources.size(); ++at) {
      const nb::handle origin = node.sources[at].origin;
      const Visit& source = *visit_of(origin);
      if (source.is_requested || !source.edges.empty()) edges_.push_back({at, total_of(origin)});
    }
    visit.edges = std::span(edges_).subspan(first);
  }
}

// It reserves room for all the totals and edges, so that they never move.
void BackwardPass::find_nodes(nb::list heads) {
  std::vector<nb::handle> found;
  const auto reach = [&](nb::handle origin) {
    Node& node = node_of(origin);
    if (node.visit < found.size() && found[node.visit].is(field(origin, 0))) return;
    node.visit = found.size();
    found.push_back(field(origin, 0));
  };
  found.reserve(32);
  for (nb::handle head : heads) reach(checked_origin(head));
  size_t results = 0, sources = 0;
  for (size_t at = 0; at < found.size(); ++at) {
    const Node& node = node_in(found[at]);
    for (const Source& source : node.sources) reach(source.origin);
    results += node.results.size(), sources += node.sources.size();
  }
  std::ranges::sort(found, {}, [](nb::handle object) { return node_in(object).sequence_number; });

  visits.reserve(found.size()), totals_.reserve(results), edges_.reserve(sources);
  for (nb::handle object : found) {
    Node& node = node_in(object);
    node.visit = visits.size();
    for (const LayoutRef& layout : node.results) totals_.push_back({*layout});
    visits.push_back({nb::borrow(object), node, std::span(totals_).last(node.results.size())});
  }
}

// These two are only for the constructor, since the next pass renumbers the nodes.
BackwardPass::Visit* BackwardPass::visit_of(nb::handle origin) {
  const Node& node = node_of(origin);
  const bool is_found = node.visit < visits.size() && &visits[node.visit].node == &node;
  return is_found ? &visits[node.visit] : nullptr;
}

Total* BackwardPass::total_of(nb::handle origin) {
  const Visit* visit = visit_of(origin);
  return visit ? &visit->totals[index_at(origin, 1)] : nullptr;
}

void BackwardPass::check() const {
  for (const Visit& visit : visits) {
    const Node& node = visit.node;
    check_not_released(node);
    for (const Edge& edge : visit.edges) {
      const Source& source = node.sources[edge.source];
      if (source.vjp && field(source.vjp, Vjp::compute).is_none()) {
        refuse("AutogradError", "backward: " + name_of(node) + " cannot be differentiated");
      }
      check_versions(node, source);
    }
    if (const nb::object function = node.function; function && !visit.edges.empty()) {
      call(PLAIT_ATTRIBUTE(function, check));
    }
  }
}

void BackwardPass::run(nb::list head_grads) {
  is_recorded_ = current_modes().recording;
  std::vector<std::pair<const Variable*, uint64_t>> versions;
  for (nb::handle given : head_grads) {
    if (given.is_none()) continue;
    const Variable* variable = array_of(given).variable;
    versions.emplace_back(variable, variable->version);
  }
  for (size_t at = 0; at < head_totals_.size(); ++at) {
    Total& total = *head_totals_[at];
    const Layout& layout = total.layout;
    const nb::object given = head_grads[at];
    total.add(given.is_none() ? PLAIT_F(ones, layout.shape_tuple, layout.context, layout.dtype)
                              : given);
  }

  // Newest first, so gradients add up in the same order on every run (P5).
  for (auto visit = visits.rbegin(); visit != visits.rend(); ++visit) {
    const bool has_gradient =
        std::ranges::any_of(visit->totals, &nb::object::is_valid, &Total::array);
    if (has_gradient && (visit->is_requested || !visit->edges.empty())) step(*visit);
    if (visit->is_requested) continue;
    for (Total& total : visit->totals) total.array.reset();
  }

  for (const auto& [variable, version] : versions) {
    if (variable->version == version) continue;
    refuse("AutogradError", std::string("backward: ") + variable->last_writer +
                                " wrote to a head gradient during the pass");
  }
}

void BackwardPass::step(const Visit& visit) {
  const Node& node = visit.node;
  Total& first = visit.totals[0];
  nb::object head, buffer;
  if (node.kind == Node::Kind::write) {
    buffer = first.as_buffer();
    if (visit.is_requested) first.array = PLAIT_F(cast, buffer, first.layout.dtype);
    head = node.target ? view_like(buffer, **node.target, node.offset) : buffer;
  } else {
    for (Total& total : visit.totals) total.finish();
    head = visit.totals.size() > 1 ? arrays_in(visit.totals) : first.array;
  }
  if (visit.edges.empty()) return;

  if (const nb::object function = node.function) {
    nb::list needed;
    for (const Edge& edge : visit.edges) needed.append(edge.source);
    const nb::object returned =
        call_with(PLAIT_ATTRIBUTE(function, backward), arrays_in(visit.totals), needed);
    for (size_t at = 0; at < visit.edges.size(); ++at) gradients_.push_back(returned[at]);
  } else {
    nb::object joint;
    for (const Edge& edge : visit.edges) {
      check_not_released(node);
      const Source& source = node.sources[edge.source];
      if (!source.vjp || field(source.vjp, Vjp::part).is_none()) {
        gradients_.push_back(apply_vjp(visit.object, source, head, is_recorded_));
        continue;
      }
      const size_t part = index_at(source.vjp, Vjp::part);
      if (!joint) joint = apply_vjp(visit.object, source, head, is_recorded_);
      gradients_.push_back(joint[part]);
    }
  }
  check_not_released(node);

  for (size_t at = 0; at < visit.edges.size(); ++at) {
    Total& total = *visit.edges[at].total;
    if (buffer && gradients_[at].is(head)) {
      total.add_buffer(buffer);
    } else if (!gradients_[at].is_none()) {
      total.add(std::move(gradients_[at]));
    }
  }
  gradients_.clear();
}

void BackwardPass::release_graph() const {
  for (const Visit& visit : visits) visit.node.release();
}

}  // namespace plait::autograd
