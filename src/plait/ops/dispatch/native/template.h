// A template makes a rule's plan for other sizes, without Python. It comes from a trace of the
// rule (ops/core/sizes.py): each number that depends on a size is in a register, which a list of
// instructions computes. Some instructions are guards. Where one fails, the rule must run, so it
// alone decides what is an error.
#pragma once

#include "ops/backends/cpu/native/operand.h"
#include "ops/dispatch/native/plan.h"

namespace plait {

enum class Opcode : uint8_t {
  add,
  subtract,
  multiply,
  floor_divide,
  equal,
  unequal,
  less,
  at_most
};

// As a Plan, it has the parts that are the same for all sizes. Guarded by the GIL.
class Template : public Plan {
 public:
  using Register = uint32_t;

  // Nothing if a guard fails.
  std::optional<Plan> instantiate(std::span<const int64_t> sizes) const;

  int64_t footprint() const;

  // The inputs come first.
  Register add_register(int64_t value);
  Register add_instruction(Opcode opcode, Register a, Register b);

  // As Plan's, but any number may be a Size.
  void trace_new_array(nb::handle spec);
  void trace_view(size_t slot, nb::handle spec);
  void trace_cell(int number, nb::handle dtype, nb::handle constant);
  void trace_program(std::string name, nb::list steps, size_t slots, nb::handle scratch_bytes);

 private:
  using Registers = SmallVector<Register, 6>;

  struct Instruction {
    Opcode opcode;
    Register a, b, result;
  };

  struct TracedSpec {
    Registers shape, strides;
    Register offset;
    size_t slot;
    nb::object dtype, context;
  };

  // A call of the function that makes a step. Its NativeSpecs are rewritten for each use.
  struct TracedStep {
    nb::object function;
    std::vector<nb::object> args;
    std::vector<std::pair<NativeSpec*, TracedSpec>> specs;
    std::vector<std::pair<size_t, Register>> numbers;  // by position in `args`
  };

  Register register_of(nb::handle number);
  TracedSpec trace_spec(nb::handle spec);

  bool evaluate(std::span<const int64_t> sizes) const;
  Dims values_of(const Registers& registers) const;
  LayoutRef layout_of(const TracedSpec& spec) const;
  nb::object make_steps(const TracedStep& step) const;

  mutable std::vector<int64_t> registers_;
  mutable bool is_in_use_ = false;
  std::vector<Instruction> instructions_;
  std::vector<TracedSpec> new_arrays_;
  std::optional<TracedSpec> view_;
  std::vector<std::pair<size_t, Register>> constants_;  // by position in `cells`
  std::vector<TracedStep> steps_;
  std::optional<Register> scratch_bytes_;  // if there is a program
  size_t slots_ = 0;
};

void bind_templates(nb::module_& module);

}  // namespace plait
