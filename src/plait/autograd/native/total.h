// The sum so far of the gradients that have reached one origin.
//
// A total starts as the first gradient itself, which other nodes may share. Before a slice, a
// lookup or a write changes a part of it, it becomes a *buffer*: a contiguous array of its own, in
// the dtype for accumulation. So a loop over n rows costs one whole array and n rows.
#pragma once

#include "autograd/native/arrays.h"

namespace plait::autograd {

struct Total {
  // Adds an array, which it makes match the layout, or a SparseGradient.
  void add(nb::object gradient);
  // Takes the fields of a SparseGradient.
  void add_sparse(nb::handle shape, nb::object values, nb::handle add_to, nb::handle args = {});
  // Adds a buffer that nothing else refers to, by taking it over.
  void add_buffer(nb::object buffer);

  nb::object as_buffer();
  // Gives it the dtype of its origin, and zeros if nothing has been added.
  void finish();

  const Layout& layout;
  nb::object array = {};  // null for zero
  bool is_buffer = false;
  // If it is set for a view, sparse gradients may go straight there, `offset` bytes in.
  Total* root = nullptr;
  int64_t offset = 0;

 private:
  bool is_part_of_root() const;
};

}  // namespace plait::autograd
