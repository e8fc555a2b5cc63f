// Makes nodes and frees them. Node is written against the C API because every recorded call has
// one.
#include "autograd/native/graph.h"

#include <nanobind/stl/string_view.h>

#include "arrays/native/indexer.h"
#include "autograd/native/bindings.h"
#include "engine/native/numpy.h"
#include "ops/dispatch/native/recording.h"

namespace plait::autograd {
namespace {

// The fields of a Derivative, in ops/core/gradients.py.
struct Derivative {
  enum : size_t { name, vjps, zero_gradients, targets, result_count, constants, is_view };
};

PyTypeObject* node_type = nullptr;

std::span<PyObject* const> items(nb::handle sequence) {
  return {PySequence_Fast_ITEMS(sequence.ptr()),
          static_cast<size_t>(PySequence_Fast_GET_SIZE(sequence.ptr()))};
}

nb::object make_node(nb::handle name, std::span<PyObject* const> results,
                     std::vector<Source> sources) {
  static uint64_t nodes_made = 0;
  nb::object object = checked(node_type->tp_alloc(node_type, 0));
  Node& node = *new (&node_in(object)) Node;
  node.sequence_number = nodes_made++;
  node.name = nb::borrow(name);
  node.sources = std::move(sources);
  for (nb::handle result : results) node.results.emplace_back(&layout_of(result));
  return object;
}

// Null if there is none. Python gives a stale view a new one.
nb::object any_origin(Array& array) {
  if (array.recorded_writes == array.base_or_self().recorded_writes)
    return nb::borrow(array.origin);
  nb::object origin = PLAIT_ATTRIBUTE(&array.ob_base, _origin);
  return origin.is_none() ? nb::object() : origin;
}

// Null for a constant. As in MXNet, that includes a result whose graph has been released.
nb::object origin_of(Array& array) {
  nb::object origin = any_origin(array);
  return origin && !node_of(origin).is_released ? origin : nb::object();
}

// `at` counts through the call's arrays, its numbers, its results and then the constants.
Saved save(const RecordedCall& call, size_t at) {
  using enum Saved::Role;
  if (at < call.arrays.size()) return {alias(*call.arrays[at]), input, at, call.versions[at]};
  at -= call.arrays.size();
  if (at < call.numbers.size()) return {nb::borrow(call.numbers[at]), constant};
  at -= call.numbers.size();
  if (at < call.results.size()) {
    const Array& array = array_of(call.results[at]);
    return {alias(array), result, at, array.variable->version};
  }
  at -= call.results.size();
  return {nb::borrow(field(field(call.derivative, Derivative::constants), at)), constant};
}

// Those of the derivative's vjp with that number, or null.
std::shared_ptr<Captures> captures_of(const RecordedCall& call, size_t number) {
  if (!call.captures) return nullptr;
  auto& all = *call.captures;
  if (!all) all.reset(new Captures[items(field(call.derivative, Derivative::vjps)).size()]);
  return {all, &all[number]};
}

std::vector<Source> sources_of(const RecordedCall& call) {
  const auto* dtype = reinterpret_cast<PyArray_Descr*>(layout_of(call.results[0]).dtype.ptr());
  std::vector<Source> sources;
  sources.reserve(call.arrays.size());
  const auto vjps = items(field(call.derivative, Derivative::vjps));
  for (size_t number = 0; number < vjps.size(); ++number) {
    const nb::handle vjp = vjps[number];
    nb::object origin = origin_of(*call.arrays[index_at(vjp, Vjp::position)]);
    if (!origin) continue;
    Source& source = sources.emplace_back(Source{std::move(origin)});
    if (dtype->type_num == NPY_BOOL) continue;
    source.vjp = nb::borrow(vjp);
    source.captures = captures_of(call, number);
    source.saved.reserve(items(field(vjp, Vjp::needs)).size());
    for (PyObject* at : items(field(vjp, Vjp::needs))) {
      source.saved.push_back(save(call, PyLong_AsSize_t(at)));
    }
  }
  for (PyObject* at : items(field(call.derivative, Derivative::zero_gradients))) {
    nb::object origin = origin_of(*call.arrays[PyLong_AsSize_t(at)]);
    if (origin) sources.push_back({std::move(origin)});
  }
  return sources;
}

// `view` starts `shift` bytes after the first element of `source`.
nb::object view_origin(nb::handle name, nb::handle source, nb::handle view, int64_t shift,
                       nb::handle vjp) {
  const nb::object origin = checked_origin(source);
  const Node& parent = node_of(origin);
  nb::object root = parent.root ? parent.root : origin;
  const int64_t offset = shift + (parent.root ? parent.offset : 0);
  PyObject* const result = view.ptr();
  const nb::object object = make_node(name, {&result, 1}, {{origin, nb::borrow(vjp)}});
  Node& node = node_in(object);
  node.kind = Node::Kind::view;
  node.root = std::move(root);
  node.offset = offset;
  return make_origin(object, 0);
}

void record(const RecordedCall& call) {
  const nb::handle name = field(call.derivative, Derivative::name);
  if (field(call.derivative, Derivative::is_view).is(Py_True)) {
    const nb::handle vjp = field(field(call.derivative, Derivative::vjps), 0);
    Array &parent = *call.arrays[index_at(vjp, Vjp::position)], &view = array_of(call.results[0]);
    if (const nb::object source = origin_of(parent)) {
      const int64_t shift = view.offset - parent.offset;
      nb::object origin = view_origin(name, source, call.results[0], shift, vjp);
      node_of(origin).sources[0].captures = captures_of(call, 0);
      set_origin(view, std::move(origin));
    }
  } else if (std::vector<Source> sources = sources_of(call); !sources.empty()) {
    const nb::object node = make_node(name, call.results, std::move(sources));
    for (size_t at = 0; at < call.results.size(); ++at) {
      set_origin(array_of(call.results[at]), make_origin(node, at));
    }
  }
}

// A slice's bounds may be arrays, which could change before the backward pass.
nb::object with_integer_bounds(nb::handle item) {
  if (!PySlice_Check(item.ptr())) return nb::borrow(item);
  const auto integer = [](PyObject* bound) {
    return bound == Py_None ? nb::none() : checked(PyNumber_Index(bound));
  };
  const auto& slice = *reinterpret_cast<PySliceObject*>(item.ptr());
  return checked(PySlice_New(integer(slice.start).ptr(), integer(slice.stop).ptr(),
                             integer(slice.step).ptr()));
}

void record_index(Array& array, std::span<PyObject* const> given, Array& view) {
  const nb::object source = origin_of(array);
  if (!source) return;
  nb::list key;
  for (nb::handle item : given) key.append(with_integer_bounds(item));
  nb::object index = nb::make_tuple(array.layout->shape_tuple, nb::tuple(key));
  nb::object origin =
      view_origin(PLAIT_NAME(index), source, &view.ob_base, view.offset - array.offset, {});
  node_of(origin).index = std::move(index);
  set_origin(view, std::move(origin));
}

// For Python, which records writes and Functions.

void record_for_python(nb::tuple derivative, nb::tuple given, nb::tuple given_versions,
                       nb::tuple numbers, nb::tuple results) {
  std::vector<Array*> arrays;
  std::vector<uint64_t> versions;
  for (size_t at = 0; at < given.size(); ++at) {
    arrays.push_back(&array_of(given[at]));
    versions.push_back(nb::cast<uint64_t>(given_versions[at]));
  }
  record({derivative, arrays, versions, items(numbers), items(results)});
}

nb::object node_for_python(nb::str name, nb::tuple results, nb::list origins, nb::list vjps,
                           nb::object function) {
  std::vector<Source> sources;
  for (size_t at = 0; at < origins.size(); ++at) {
    sources.push_back({checked_origin(origins[at])});
    if (at < vjps.size()) sources.back().vjp = vjps[at];
  }
  nb::object node = make_node(name, items(results), std::move(sources));
  if (!function.is_none()) node_in(node).function = std::move(function);
  return node;
}

void add_source(nb::handle origin, nb::handle source) {
  Node& node = node_of(checked_origin(origin));
  const auto is_same = [&](const Source& each) { return each.origin.equal(source); };
  if (std::ranges::none_of(node.sources, is_same)) node.sources.push_back({checked_origin(source)});
}

void turn_into_write(nb::handle origin, nb::handle base, nb::handle target) {
  Node& node = node_of(checked_origin(origin));
  const Array &whole = array_of(base), &part = array_of(target);
  node.kind = Node::Kind::write;
  node.results.clear();
  node.results.emplace_back(whole.layout);
  node.offset = part.offset - whole.offset;
  if (part.layout != whole.layout || node.offset != 0) node.target.emplace(part.layout);
}

nb::object leaf_origin(nb::handle array, nb::handle grad, std::string_view grad_req) {
  using enum Node::GradReq;
  PyObject* const result = array.ptr();
  const nb::object object = make_node(PLAIT_NAME(a variable), {&result, 1}, {});
  Node& leaf = node_in(object);
  leaf.kind = Node::Kind::leaf;
  leaf.grad = alias(array_of(grad));
  leaf.grad_req = grad_req == "write" ? write : grad_req == "add" ? add : null;
  return make_origin(object, 0);
}

nb::object grad_of(nb::handle array) {
  const nb::object origin = any_origin(array_of(array));
  const nb::object grad = origin ? node_of(origin).grad : nb::object();
  return grad ? alias(array_of(grad), array.type()) : nb::none();
}

int traverse(PyObject* self, visitproc visit, void* arg) {
  const Node& node = node_in(self);
  Py_VISIT(Py_TYPE(self));
  for (const nb::object* each : {&node.function, &node.grad, &node.root}) Py_VISIT(each->ptr());
  for (const Source& source : node.sources) {
    Py_VISIT(source.origin.ptr());
    Py_VISIT(source.vjp.ptr());
    for (const Saved& saved : source.saved) Py_VISIT(saved.value.ptr());
  }
  return 0;
}

// A leaf is in no cycle, since its `grad` has no origin.
int clear(PyObject* self) {
  node_in(self).release();
  return 0;
}

// The trashcan puts off the nodes beyond a small depth, so a long chain needs no deep recursion.
void dealloc(PyObject* self) {
  PyObject_GC_UnTrack(self);
  Py_TRASHCAN_BEGIN(self, dealloc);
  node_in(self).~Node();
  node_type->tp_free(self);
  Py_DECREF(node_type);
  Py_TRASHCAN_END;
}

PyGetSetDef properties[] = {
    {"is_released",
     [](PyObject* self, void*) { return PyBool_FromLong(node_in(self).is_released); }, nullptr,
     nullptr, nullptr},
    {"is_leaf",
     [](PyObject* self, void*) { return PyBool_FromLong(node_in(self).kind == Node::Kind::leaf); },
     nullptr, nullptr, nullptr},
    {},
};

PyType_Slot slots[] = {
    {Py_tp_dealloc, reinterpret_cast<void*>(dealloc)},
    {Py_tp_traverse, reinterpret_cast<void*>(traverse)},
    {Py_tp_clear, reinterpret_cast<void*>(clear)},
    {Py_tp_getset, properties},
    {},
};

PyType_Spec spec = {"plait._core.autograd.Node", sizeof(NodeObject), 0,
                    Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                    slots};

}  // namespace

void Node::release() {
  if (kind == Kind::leaf) return;
  is_released = true;
  // They are destroyed only once the node is consistent, since that may run finalisers.
  const auto dropped = std::tuple(std::move(sources), std::move(function), std::move(root));
}

nb::object checked_origin(nb::handle origin) {
  const bool is_origin = PyTuple_CheckExact(origin.ptr()) && items(origin).size() == 2 &&
                         Py_IS_TYPE(field(origin, 0).ptr(), node_type) &&
                         nb::cast<size_t>(field(origin, 1)) < node_of(origin).results.size();
  if (!is_origin) throw nb::type_error("expected an origin");
  return nb::borrow(origin);
}

nb::object make_origin(nb::handle node, size_t position) {
  return checked(PyTuple_Pack(2, node.ptr(), checked(PyLong_FromSize_t(position)).ptr()));
}

void set_origin(Array& array, nb::object origin) {
  array.recorded_writes = array.base_or_self().recorded_writes;
  if (!PyObject_GC_IsTracked(&array.ob_base)) PyObject_GC_Track(&array);  // a scalar may not be yet
  Py_XSETREF(array.origin, origin.release().ptr());
}

void bind_graph(nb::module_& module) {
  nb::object type = checked(PyType_FromSpec(&spec));
  module.attr("Node") = type;
  node_type = reinterpret_cast<PyTypeObject*>(type.release().ptr());
  record_call = record;
  record_basic_index = record_index;

  module.def("record_call", record_for_python);
  module.def("make_node", node_for_python, nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg() = nb::none());
  module.def("view_origin", view_origin);
  module.def("leaf_origin", leaf_origin);
  module.def("add_source", add_source);
  module.def("turn_into_write", turn_into_write);
  module.def("grad_of", grad_of);
  module.def("view_like", [](nb::handle gradient, nb::handle view, int64_t offset) {
    return view_like(gradient, *Layout::of(view), offset);
  });
}

}  // namespace plait::autograd
