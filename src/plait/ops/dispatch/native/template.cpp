#include "ops/dispatch/native/template.h"

#include <nanobind/stl/string.h>

#include "engine/native/callbacks.h"
#include "ops/dispatch/native/numbers.h"

namespace plait {
namespace {

constexpr int64_t kBytesPerRegister = 48, kBytesPerArray = 512;

// The parts of a plan that are Python objects.
constexpr nb::object Plan::* kObjects[] = {&Plan::derivative, &Plan::composition, &Plan::reference};

nb::object recipe_for(nb::handle object) { return call(python.recipe_for, object); }

// Rounds down, as Python does.
bool floor_divide(int64_t a, int64_t b, int64_t& result) {
  if (b == 0 || a == INT64_MIN) return false;
  result = a / b - (a % b != 0 && (a < 0) != (b < 0));
  return true;
}

}  // namespace

Template::Register Template::add_register(int64_t value) {
  registers_.push_back(value);
  return static_cast<Register>(registers_.size() - 1);
}

Template::Register Template::add_instruction(Opcode opcode, Register a, Register b) {
  instructions_.push_back({opcode, a, b, add_register(0)});
  return instructions_.back().result;
}

Template::Register Template::add_computation(nb::handle deferred) {
  computations_.push_back(recipe_for(deferred));
  return add_instruction(Opcode::compute, static_cast<Register>(computations_.size() - 1), 0);
}

void Template::trace_new_array(nb::handle spec) { new_arrays_.emplace_back(spec); }

void Template::trace_view(size_t slot, nb::handle spec) { view_.emplace(spec).slot = slot; }

// A Size stays one only in a dtype that holds any size. In another, converting it pins it.
void Template::trace_cell(int number, nb::handle dtype, nb::handle constant) {
  const DType type = dtype_from(dtype);
  const bool holds_any = type == DType::int64 || type == DType::float32 || type == DType::float64;
  if (!holds_any && constant.type().is(python.Size)) {
    return add_cell(number, dtype, nb::int_(constant));
  }
  nb::object recipe = recipe_for(constant);
  if (recipe.is(constant)) return add_cell(number, dtype, constant);
  if (!holds_any) throw nb::type_error("only the rule can check that this constant fits");
  constants_.emplace_back(cells.size(), std::move(recipe));
  add_cell(number, dtype, nb::int_(0));
}

void Template::trace_temporaries(nb::handle bytes) { temporary_bytes_ = Term(bytes); }

void Template::trace_program(std::string name, nb::list steps, size_t slots,
                             nb::handle scratch_bytes) {
  set_name(name);
  program_ = std::move(steps);
  slots_ = slots;
  scratch_bytes_ = Term(scratch_bytes);
}

void Template::trace_gpu_program(std::string name, nb::object program, size_t slots) {
  set_name(name);
  program_ = std::move(program);
  slots_ = slots;
  on_gpu = true;
}

void Template::write_recipes() {
  if (program_) program_ = recipe_for(program_);
  for (const auto part : kObjects) {
    if (this->*part) this->*part = recipe_for(this->*part);
  }
}

int64_t Template::footprint() const {
  int64_t bytes = Plan::footprint() + Recipe::footprint_of(program_) +
                  std::ssize(registers_) * kBytesPerRegister +
                  std::ssize(new_arrays_) * kBytesPerArray;
  for (const auto part : kObjects) bytes += Recipe::footprint_of(this->*part);
  return bytes;
}

// False if a guard fails, or if the result would not be Python's.
inline bool Template::execute(const Instruction& instruction) const {
  int64_t& result = registers_[instruction.result];
  if (instruction.opcode == Opcode::compute) [[unlikely]] {
    return nb::try_cast(Recipe::resolve(computations_[instruction.a], registers_), result);
  }
  const int64_t a = registers_[instruction.a], b = registers_[instruction.b];
  switch (instruction.opcode) {
    case Opcode::add: return !__builtin_add_overflow(a, b, &result);
    case Opcode::subtract: return !__builtin_sub_overflow(a, b, &result);
    case Opcode::multiply: return !__builtin_mul_overflow(a, b, &result);
    case Opcode::floor_divide: return floor_divide(a, b, result);
    case Opcode::equal: return a == b;
    case Opcode::unequal: return a != b;
    case Opcode::less: return a < b;
    case Opcode::at_most: return a <= b;
    default: return false;
  }
}

bool Template::evaluate(std::span<const int64_t> sizes) const {
  std::ranges::copy(sizes, registers_.begin());
  return std::ranges::all_of(instructions_, [&](const auto& each) { return execute(each); });
}

void Template::add_program(Plan& plan) const {
  const nb::object made = Recipe::resolve(program_, registers_);
  if (on_gpu) return plan.set_gpu_program(made, slots_);
  plan.set_cpu_program(made, slots_, scratch_bytes_.in(registers_));
  plan.expect_temporaries(static_cast<double>(temporary_bytes_.in(registers_)));
}

std::optional<Plan> Template::instantiate(std::span<const int64_t> sizes) const {
  // Making an object can start the collector, and so any other call.
  if (is_in_use_) return {};
  struct Use {
    bool& flag;
    ~Use() { flag = false; }
  } use{is_in_use_ = true};
  if (!evaluate(sizes)) return {};

  std::optional<Plan> plan(std::in_place, *this);
  for (const TracedSpec& spec : new_arrays_) plan->add_new_array(spec.layout_in(registers_));
  if (view_)
    plan->add_view(view_->slot, view_->layout_in(registers_), view_->offset.in(registers_));
  for (const auto& [position, recipe] : constants_) {
    Cell& cell = plan->cells[position];
    cell.constant =
        pack_number(Recipe::resolve(recipe, registers_), cell.dtype, cell.numpy_dtype, writer);
  }
  for (const auto part : kObjects) (*plan).*part = Recipe::resolve(this->*part, registers_);
  if (program_) add_program(*plan);
  return plan;
}

void bind_templates(nb::module_& module) {
  bind_recipes(module);
  nb::enum_<Opcode>(module, "Opcode")
      .value("add", Opcode::add)
      .value("subtract", Opcode::subtract)
      .value("multiply", Opcode::multiply)
      .value("floor_divide", Opcode::floor_divide)
      .value("equal", Opcode::equal)
      .value("unequal", Opcode::unequal)
      .value("less", Opcode::less)
      .value("at_most", Opcode::at_most);
  nb::class_<Template, Plan>(module, "Template")
      .def("add_input", [](Template& self) { return self.add_register(0); })
      .def("add_constant", &Template::add_register)
      .def("add_instruction", &Template::add_instruction)
      .def("add_computation", &Template::add_computation)
      .def("add_new_array", &Template::trace_new_array)
      .def("add_view", &Template::trace_view)
      .def("add_cell", &Template::trace_cell)
      .def("expect_temporaries", &Template::trace_temporaries)
      .def("set_program", &Template::trace_program)
      .def("set_gpu_program", &Template::trace_gpu_program);
}

}  // namespace plait
