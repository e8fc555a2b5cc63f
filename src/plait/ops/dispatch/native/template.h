// A template makes a rule's plan for other sizes, without Python. It comes from a trace of the
// rule (ops/core/sizes.py): each number that depends on a size is in a register, which a list of
// instructions computes. Some instructions are guards. Where one fails, the rule must run, so it
// alone decides what is an error.
#pragma once

#include "ops/dispatch/native/plan.h"
#include "ops/dispatch/native/recipe.h"

namespace plait {

enum class Opcode : uint8_t {
  add,
  subtract,
  multiply,
  floor_divide,
  equal,
  unequal,
  less,
  at_most,
  compute  // `a` is the position of a recipe that makes an integer
};

// As a Plan, it has the parts that are the same for all sizes. Guarded by the GIL.
class Template : public Plan {
 public:
  using Register = uint32_t;

  // Replaces each Python object that holds a Size with a Recipe. It follows the rule's run.
  void write_recipes();

  // Nothing if a guard fails.
  std::optional<Plan> instantiate(std::span<const int64_t> sizes) const;

  int64_t footprint() const;

  // The inputs come first.
  Register add_register(int64_t value);
  Register add_instruction(Opcode opcode, Register a, Register b);
  Register add_computation(nb::handle deferred);

  // As Plan's, but any number may be a Size, and a step or a GPU's program is a Deferred.
  void trace_new_array(nb::handle spec);
  void trace_view(size_t slot, nb::handle spec);
  void trace_cell(int number, nb::handle dtype, nb::handle constant);
  void trace_temporaries(nb::handle bytes);
  void trace_program(std::string name, nb::list steps, size_t slots, nb::handle scratch_bytes);
  void trace_gpu_program(std::string name, nb::object program, size_t slots);

 private:
  struct Instruction {
    Opcode opcode;
    Register a, b, result;
  };

  bool evaluate(std::span<const int64_t> sizes) const;
  bool execute(const Instruction& instruction) const;
  void add_program(Plan& plan) const;

  mutable std::vector<int64_t> registers_;
  mutable bool is_in_use_ = false;
  std::vector<Instruction> instructions_;
  std::vector<nb::object> computations_;
  std::vector<TracedSpec> new_arrays_;
  std::optional<TracedSpec> view_;
  std::vector<std::pair<size_t, nb::object>> constants_;  // recipes, by position in `cells`
  nb::object program_;  // null if there is none. On the CPU it makes a list of steps.
  Term scratch_bytes_{}, temporary_bytes_{};
  size_t slots_ = 0;
};

void bind_templates(nb::module_& module);

}  // namespace plait
