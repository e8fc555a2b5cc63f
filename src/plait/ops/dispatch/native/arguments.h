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
};

struct alignas(16) Signature {
  struct Parameter {
    nb::object name;
    Role role;
  };
  std::vector<Parameter> parameters;  // those that can be positional come first
  size_t positional;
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

class Arguments {
 public:
  // Runs no Python code. The key means nothing unless `is_cacheable`.
  Arguments(const Signature& signature, const RawCall& call, const Modes& modes);
  Arguments(const Arguments&) = delete;
  ~Arguments();

  // The same call as a rule sees it, with a Spec for each array and a Number for each number.
  // `call` must have come from `freeze`.
  nb::tuple for_rule(const RawCall& call) const;

  // The objects whose addresses are in the key, which a cache must keep alive.
  std::span<PyObject* const> identities() const { return identities_; }

  bool has_targets() const { return targets_.size() > 0; }

  Key key;
  bool is_cacheable = true;
  SmallVector<Array*, 8> arrays;      // in the order met, and owned
  SmallVector<PyObject*, 4> numbers;  // likewise, and owned by the caller

 private:
  void add(PyObject* value, Role role, int depth);
  void add_attribute(PyObject* value, Role role, int depth);
  Overlap overlap_of(size_t index) const;
  nb::object describe(PyObject* value, int depth, size_t& next_array) const;

  SmallVector<uint32_t, 2> targets_;           // positions in `arrays`
  SmallVector<uint32_t, 4> number_positions_;  // in the call
  SmallVector<PyObject*, 4> identities_;
};

// The arguments with tuples in place of lists, so that nothing can change them during planning.
nb::tuple freeze(const RawCall& call);

}  // namespace plait
