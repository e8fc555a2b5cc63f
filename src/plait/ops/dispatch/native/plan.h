// A plan is all that Python decided about a call, in a form that can be launched without Python.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "ops/core/native/dtype.h"
#include "ops/dispatch/native/arguments.h"

namespace plait {

class Captures;

// Arrays are numbered as slots are: first the call's own, then the new ones.
struct Plan {
  struct Use {
    size_t array;
    Mode mode;
  };

  // One word of the task's scalars: a number from the call, or a constant.
  struct Cell {
    int number;  // negative for a constant
    DType dtype;
    nb::object numpy_dtype;
    uint64_t constant;
    bool is_second_word = false;  // of a complex128
  };

  // A relation between two cells, both int64 or both float64, that the call's numbers must meet.
  struct Guard {
    size_t lower, upper;
    bool strict;
    nb::object message;
  };

  struct Result {
    size_t array;
    LayoutRef view;      // null for the array itself
    int64_t offset = 0;  // of the view, from the array
  };

  nb::object launch(const Arguments& arguments, nb::handle array_class,
                    bool is_recorded_write = false) const;

  void add_new_array(const LayoutRef& layout);
  void add_view(size_t slot, const LayoutRef& layout, int64_t offset);
  void add_cell(int number, nb::handle dtype, nb::handle constant);
  void set_name(const std::string& name);
  void expect_temporaries(double bytes);
  // These two need the name. They take a list of Steps, or a gpu::StagedProgram.
  void set_cpu_program(nb::handle steps, size_t slots, int64_t scratch_bytes);
  void set_gpu_program(nb::handle program, size_t slots);

  // An estimate of the memory that it keeps alive, here and in Python.
  int64_t footprint() const;

  std::shared_ptr<const Program> program;  // null if the results are only views
  nb::object reference = nb::none();       // None if the program has native steps instead
  bool on_gpu = false;                     // if so, the program is a gpu::StagedProgram
  int64_t bytes_to_allocate = 0;           // on the host, for the new arrays and the scratch
  int64_t task_weight = 0;  // what a queued call adds to the backlog, besides its arrays
  std::vector<Use> uses;
  std::vector<LayoutRef> new_arrays;
  std::vector<Cell> cells;
  std::vector<Guard> guards;
  Device* draws_on = nullptr;  // its generator's key and draw number go in the first two cells
  std::vector<Result> results;
  const char* writer = "";  // the operator's name, which unlike the program's lasts for ever
  nb::object derivative;    // for autograd; null if it is not recorded
  nb::object composition;   // if not null, a function that makes other calls in place of all this
  // Of that function, or of each gradient. A plan that is used only once has none.
  mutable std::shared_ptr<Captures[]> captures;
  mutable bool has_run = false;

 private:
  void set_program(std::shared_ptr<Program> program, size_t slots);
  Lane lane() const {
    return on_gpu ? Lane::gpu : reference.is_none() ? Lane::kernel : Lane::reference;
  }
  void pack_scalars(const Arguments& arguments, Scalars& scalars) const;
  void enqueue(std::span<Array* const> arrays, const Accesses& accesses, const Scalars& scalars,
               bool is_recorded_write) const;
};

void bind_plans(nb::module_& module);

}  // namespace plait
