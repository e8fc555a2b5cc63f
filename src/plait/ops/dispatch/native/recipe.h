// A recipe makes a Python object that depends on sizes, such as a plan's steps or the closures of
// its gradients. It is a list of items, each made from earlier ones. ops/dispatch/recipes.py
// writes it.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ops/backends/cpu/native/operand.h"

namespace plait {

// The values of a template's registers.
using Registers = std::span<const int64_t>;

// An integer of a traced rule: a Size, or else a constant.
class Term {
 public:
  Term() = default;
  explicit Term(nb::handle number);

  int64_t in(Registers registers) const { return is_register_ ? registers[value_] : value_; }

 private:
  bool is_register_;
  int64_t value_;
};

// A Spec of a traced rule.
struct TracedSpec {
  using Terms = SmallVector<Term, 6>;

  explicit TracedSpec(nb::handle spec);
  LayoutRef layout_in(Registers registers) const;

  Terms shape, strides;
  Term offset;
  size_t slot;
  nb::object dtype, context;
};

// Guarded by the GIL. One `make` must end before the next starts, since they share NativeSpecs.
class Recipe {
 public:
  nb::object make(Registers registers) const;

  // `object` itself, or if it is a Recipe, what that makes.
  static nb::object resolve(nb::handle object, Registers registers);
  static int64_t footprint_of(nb::handle object);

 private:
  using Position = uint32_t;
  enum class Kind : uint8_t { constant, number, spec, tuple, list, call };

  struct Item {
    Kind kind;
    nb::object object = {};  // the constant, the NativeSpec or the function
    std::vector<Position> parts = {};
    Term number = {};
    std::optional<TracedSpec> spec = {};
  };

  Position add(Item item);
  nb::object make_item(const Item& item, std::span<PyObject* const> made,
                       Registers registers) const;

  std::vector<Item> items_;
  Position result_ = 0;

  friend void bind_recipes(nb::module_& module);
};

void bind_recipes(nb::module_& module);

}  // namespace plait
