// The graph that autograd records. Guarded by the GIL.
//
// An array's origin is a tuple: the node that computed it, and the array's position among that
// node's results. A node refers only to older nodes, so a graph is freed with its last array.
//
// Any Python code may release a node, so nothing that `release` drops is used across a call or the
// making of a Python object, unless it has been copied.
#pragma once

#include <optional>
#include <vector>

#include "autograd/native/arrays.h"

namespace plait::autograd {

// An item of a tuple, such as a field of a NamedTuple, and an item that is an index.
inline nb::handle field(nb::handle tuple, size_t at) { return PyTuple_GET_ITEM(tuple.ptr(), at); }
inline size_t index_at(nb::handle tuple, size_t at) {
  return PyLong_AsSize_t(field(tuple, at).ptr());
}

// The fields of a Vjp, in ops/core/gradients.py.
struct Vjp {
  enum : size_t { position, compute, needs, part };
};

// A value that a gradient needs. An array is saved as an alias, since the array itself may refer to
// the node, if it is the result or is written later.
struct Saved {
  enum class Role : uint8_t { input, result, constant };

  nb::object value;
  Role role;
  size_t position = 0;   // among the call's arrays, or among its results
  uint64_t version = 0;  // of the array's storage
};

// An input that may get a gradient from the node.
struct Source {
  nb::object origin;
  nb::object vjp = {};  // null if the gradient is zero, or if the node's `function` computes it
  std::vector<Saved> saved = {};
};

struct Node {
  enum class Kind : uint8_t {
    call,
    leaf,  // an array whose gradient is kept, which MXNet calls a variable
    view,  // its result is a view of its only source
    // A write to an array or to a view of it, whose result is the array's new value. Its vjps see
    // the matching part of a buffer. The one for the old value changes that part in place and
    // returns it, and the buffer is then passed on.
    write,
  };
  enum class GradReq : uint8_t { null, write, add };

  // Drops all that the backward pass needed. The node's results then count as constants.
  void release();

  Kind kind = Kind::call;
  GradReq grad_req = GradReq::null;
  bool is_released = false;
  uint64_t sequence_number;
  size_t visit = 0;  // its position in the last pass that found it
  nb::object name;
  std::vector<LayoutRef> results;
  std::vector<Source> sources;

  nb::object function;              // of a Function's call: has `check` and `backward`
  nb::object grad;                  // of a leaf
  nb::object root;                  // of a view: the origin at the start of its chain of views
  std::optional<LayoutRef> target;  // of a write to a part: the view that was written
  int64_t offset = 0;               // in bytes: of the view in its root, or the target in the array
};

struct NodeObject {
  PyObject ob_base;
  Node node;
};

inline Node& node_in(nb::handle object) {
  return reinterpret_cast<NodeObject*>(object.ptr())->node;
}
inline Node& node_of(nb::handle origin) { return node_in(field(origin, 0)); }

// Throws unless `origin` is one.
nb::object checked_origin(nb::handle origin);
nb::object make_origin(nb::handle node, size_t position);
void set_origin(Array& array, nb::object origin);

}  // namespace plait::autograd
