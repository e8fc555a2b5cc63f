// The arguments of one call, read once: its arrays, its numbers, and the key to its plan.
#pragma once

#include <vector>

#include "engine/native/array.h"
#include "engine/native/modes.h"

namespace plait {

// What an operator does with a parameter. Arrays are recognised in any of them.
enum class Role : uint8_t {
  attribute,  // its value shapes the plan
  operand,    // a number here is read at run time, and only its type shapes the plan
  target,     // an array here is written
  shape,      // an attribute whose integers are sizes
  label,      // text here means nothing to the plan
};

struct alignas(16) Signature {
  struct Parameter {
    nb::object name;
    Role role;
  };
  std::vector<Parameter> parameters;  // those that can be positional come first
  size_t positional;
  Role variadic;  // for further positional arguments
  bool uses_default_context;
};

// A call in the vectorcall convention.
struct RawCall {
  PyObject* const* args;
  size_t positional;
  PyObject* keywords;

  size_t size() const { return positional + (keywords ? PyTuple_GET_SIZE(keywords) : 0); }
};

// How an array's bytes meet those of another argument that is written.
enum class Overlap : uint8_t { none, identical, partial };

using Key = SmallVector<uint64_t, 32>;

// A call's strides, and its sizes above 1. Calls that differ only in these are one *family*.
using Sizes = SmallVector<int64_t, 16>;

class Arguments {
 public:
  // Runs no Python code. The key means nothing unless `is_cacheable`. Given `sizes`, it fills them
  // in, and the key is that of the family.
  Arguments(const Signature& signature, const RawCall& call, const Modes& modes,
            Sizes* sizes = nullptr);
  Arguments(const Arguments&) = delete;

  // The same call as a rule sees it, with a Spec for each array and a Number for each number.
  // `call` must have come from `freeze`. If a list of `symbols` is given, they replace its Sizes.
  nb::tuple for_rule(const RawCall& call, nb::handle symbols = {}) const;

  // The objects whose addresses are in the key, which a cache must keep alive.
  std::span<PyObject* const> identities() const { return identities_; }

  bool has_targets() const { return targets_.size() > 0; }

  Key key;
  bool is_cacheable = true;
  ArraysInUse arrays;                 // in the order met
  SmallVector<PyObject*, 4> numbers;  // likewise, and owned by the caller

 private:
  void add(PyObject* value, Role role, int depth);
  void add_attribute(PyObject* value, Role role, int depth);
  void add_family(const Layout& layout);
  void add_overlaps();
  Role role_at(const RawCall& call, size_t position) const;

  struct Describer;

  const Signature& signature_;
  Sizes* sizes_;
  SmallVector<uint32_t, 2> targets_;           // positions in `arrays`
  SmallVector<uint32_t, 4> number_positions_;  // in the call
  SmallVector<PyObject*, 4> identities_;
};

// The arguments with tuples in place of lists, so that nothing can change them during planning.
nb::tuple freeze(const RawCall& call);

}  // namespace plait
