#include "ops/dispatch/native/template.h"

#include <nanobind/stl/string.h>

#include "engine/native/callbacks.h"
#include "ops/dispatch/native/numbers.h"

namespace plait {
namespace {

constexpr int64_t kBytesPerRegister = 48, kBytesPerStep = 2048;

bool is_size(nb::handle object) { return nb::isinstance(object, python.Size); }

// Rounds down, as Python does.
bool floor_divide(int64_t a, int64_t b, int64_t& result) {
  if (b == 0 || a == INT64_MIN) return false;
  result = a / b - (a % b != 0 && (a < 0) != (b < 0));
  return true;
}

// False if a guard fails, or if the result would not be Python's.
bool execute(Opcode opcode, int64_t a, int64_t b, int64_t& result) {
  switch (opcode) {
    case Opcode::add: return !__builtin_add_overflow(a, b, &result);
    case Opcode::subtract: return !__builtin_sub_overflow(a, b, &result);
    case Opcode::multiply: return !__builtin_mul_overflow(a, b, &result);
    case Opcode::floor_divide: return floor_divide(a, b, result);
    case Opcode::equal: return a == b;
    case Opcode::unequal: return a != b;
    case Opcode::less: return a < b;
    case Opcode::at_most: return a <= b;
  }
  return false;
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

Template::Register Template::register_of(nb::handle number) {
  return is_size(number) ? nb::cast<Register>(number.attr("register"))
                         : add_register(nb::cast<int64_t>(number));
}

Template::TracedSpec Template::trace_spec(nb::handle spec) {
  const auto registers_of = [&](nb::handle numbers) {
    Registers registers;
    for (nb::handle number : numbers) registers.push_back(register_of(number));
    return registers;
  };
  return {registers_of(spec.attr("shape")),
          registers_of(spec.attr("strides")),
          register_of(spec.attr("offset")),
          nb::cast<size_t>(spec.attr("slot")),
          spec.attr("dtype"),
          spec.attr("context")};
}

void Template::trace_new_array(nb::handle spec) { new_arrays_.push_back(trace_spec(spec)); }

void Template::trace_view(size_t slot, nb::handle spec) {
  view_ = trace_spec(spec);
  view_->slot = slot;
}

// A Size stays one only in a dtype that holds any size. In another, converting it pins it.
void Template::trace_cell(int number, nb::handle dtype, nb::handle constant) {
  if (!is_size(constant)) return add_cell(number, dtype, constant);
  const DType type = dtype_from(dtype);
  if (type != DType::int64 && type != DType::float32 && type != DType::float64) {
    return add_cell(number, dtype, nb::int_(constant));
  }
  constants_.emplace_back(cells.size(), register_of(constant));
  add_cell(number, dtype, nb::int_(0));
}

void Template::trace_program(std::string name, nb::list steps, size_t slots,
                             nb::handle scratch_bytes) {
  for (nb::handle call : steps) {
    TracedStep& step = steps_.emplace_back(TracedStep{call[0]});
    for (nb::handle arg : nb::tuple(call[1])) {
      nb::object kept = nb::borrow(arg);
      if (is_size(arg)) {
        step.numbers.emplace_back(step.args.size(), register_of(arg));
        kept = nb::none();
      } else if (nb::isinstance(arg, python.Spec)) {
        TracedSpec spec = trace_spec(arg);
        kept = nb::cast(NativeSpec{.dtype = dtype_from(spec.dtype), .slot = spec.slot});
        step.specs.emplace_back(nb::inst_ptr<NativeSpec>(kept), std::move(spec));
      } else if (PyCallable_Check(arg.ptr())) {
        throw nb::type_error("a step that calls Python cannot be traced");
      }
      step.args.push_back(std::move(kept));
    }
  }
  set_name(name);
  slots_ = slots;
  scratch_bytes_ = register_of(scratch_bytes);
}

int64_t Template::footprint() const {
  return Plan::footprint() + std::ssize(registers_) * kBytesPerRegister +
         (std::ssize(steps_) + std::ssize(new_arrays_)) * kBytesPerStep;
}

bool Template::evaluate(std::span<const int64_t> sizes) const {
  int64_t* const values = registers_.data();
  std::ranges::copy(sizes, values);
  return std::ranges::all_of(instructions_, [&](const Instruction& each) {
    return execute(each.opcode, values[each.a], values[each.b], values[each.result]);
  });
}

Dims Template::values_of(const Registers& registers) const {
  Dims values;
  for (const Register each : registers) values.push_back(registers_[each]);
  return values;
}

LayoutRef Template::layout_of(const TracedSpec& spec) const {
  return Layout::get(values_of(spec.shape), values_of(spec.strides), spec.dtype, spec.context);
}

nb::object Template::make_steps(const TracedStep& step) const {
  for (const auto& [native, traced] : step.specs) {
    native->shape = values_of(traced.shape);
    native->strides = values_of(traced.strides);
    native->offset = registers_[traced.offset];
  }
  SmallVector<PyObject*, 8> args;
  for (const nb::object& arg : step.args) args.push_back(arg.ptr());
  std::vector<nb::object> numbers;
  for (const auto& [position, source] : step.numbers) {
    args[position] = numbers.emplace_back(checked(PyLong_FromLongLong(registers_[source]))).ptr();
  }
  return vectorcall(step.function, args.data(), args.size(), nullptr);
}

std::optional<Plan> Template::instantiate(std::span<const int64_t> sizes) const {
  // Making an object can start the collector, and so any other call.
  if (is_in_use_ || !evaluate(sizes)) return {};
  struct Use {
    bool& flag;
    ~Use() { flag = false; }
  } use{is_in_use_ = true};

  std::optional<Plan> plan(std::in_place, *this);
  for (const TracedSpec& spec : new_arrays_) plan->add_new_array(layout_of(spec));
  if (view_) plan->add_view(view_->slot, layout_of(*view_), registers_[view_->offset]);
  for (const auto& [position, source] : constants_) {
    Cell& cell = plan->cells[position];
    cell.constant = pack_number(checked(PyLong_FromLongLong(registers_[source])), cell.dtype,
                                cell.numpy_dtype, writer);
  }
  if (scratch_bytes_) {
    auto program = std::make_shared<Program>();
    program->scratch_bytes = registers_[*scratch_bytes_];
    for (const TracedStep& step : steps_) add_steps(*program, make_steps(step));
    plan->set_cpu_program(std::move(program), slots_);
  }
  return plan;
}

void bind_templates(nb::module_& module) {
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
      .def("add_new_array", &Template::trace_new_array)
      .def("add_view", &Template::trace_view)
      .def("add_cell", &Template::trace_cell)
      .def("set_program", &Template::trace_program);
}

}  // namespace plait
