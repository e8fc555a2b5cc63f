// What surrounds an operator to make it a function or a method of `plait.np`. Before the call, host
// data becomes arrays. After it, a result of no axes gets the class that NumPy would give it.
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "np/native/arithmetic.h"
#include "np/native/bindings.h"
#include "np/native/host_data.h"
#include "ops/dispatch/native/function.h"
#include "ops/dispatch/native/numbers.h"

namespace plait::np {
namespace {

// What a positional parameter needs.
enum class Takes : uint8_t { other, array, operand, attribute };

// What a result of no axes is.
enum class Gives : uint8_t { scalar, array, like_input };

using Values = std::span<PyObject* const>;

bool is_sequence(PyObject* value) { return PyTuple_Check(value) || PyList_Check(value); }
Values items_of(PyObject* sequence) {
  return {PySequence_Fast_ITEMS(sequence), static_cast<size_t>(PySequence_Fast_GET_SIZE(sequence))};
}
Values values_of(const RawCall& raw) { return {raw.args, raw.size()}; }

bool is_python_number(PyObject* value) {
  return PyFloat_CheckExact(value) || PyLong_CheckExact(value) || PyBool_Check(value);
}

bool has_integer_scalar(PyObject* value) {
  return PyTuple_CheckExact(value) ? std::ranges::any_of(items_of(value), is_integer_scalar)
                                   : is_integer_scalar(value);
}

// A call in which some arguments are replaced.
class ChangedCall {
 public:
  explicit ChangedCall(const RawCall& raw) : raw_(raw) {
    for (PyObject* value : values_of(raw)) args_.push_back(Py_NewRef(value));
    raw_.args = args_.data();
  }
  ChangedCall(const ChangedCall&) = delete;
  ~ChangedCall() {
    for (PyObject* value : args_) Py_DECREF(value);
  }

  void replace(size_t at, nb::object value) { Py_SETREF(args_[at], value.release().ptr()); }
  const RawCall& raw() const { return raw_; }

 private:
  RawCall raw_;
  SmallVector<PyObject*, 8> args_;
};

struct Form {
  std::vector<Takes> takes;
  Gives gives;
  bool needs_an_array;  // if its operands are all numbers, the first must become one
  bool is_infix, is_reflected;
  Operation operation;
  bool is_zeros;
  nb::object cast_weak;  // gives the positional arguments with weak scalars cast, or is None
};

class Adapter final : public Callable {
 public:
  Adapter(nb::object function, Form form)
      : function_(std::move(function)), operator_(body_of(function_)), form_(std::move(form)) {}

  nb::object call(const RawCall& raw, const Modes& modes) const override {
    if (may_compute(raw)) {
      PyObject *a = raw.args[0], *b = raw.positional == 2 ? raw.args[1] : nullptr;
      if (form_.is_reflected) std::swap(a, b);
      nb::object result = compute(form_.operation, a, b, form_.is_infix, modes);
      if (result.is_valid()) return result;
    }
    if (form_.is_zeros && raw.positional == 1 && !raw.keywords) {
      nb::object result = small_zeros(raw.args[0], modes);
      if (result.is_valid()) return result;
    }
    nb::object result = are_plain(raw) ? call_plain(raw, modes) : convert_and_call(raw, modes);
    const Array* array = Array::from(result);
    if (array && array->layout->shape.size() > 0 && !array->base) return result;
    return finish(std::move(result), raw, modes);
  }

 private:
  bool may_compute(const RawCall& raw) const {
    if (form_.operation == Operation::none || raw.keywords) return false;
    if (raw.positional != operands_of(form_.operation)) return false;
    PyObject* first = raw.args[0];
    return Py_TYPE(first) != lent.ndarray || Array::from(first)->layout->shape.size() == 0;
  }

  size_t described(const RawCall& raw) const {
    return std::min(raw.positional, form_.takes.size());
  }

  bool is_data(size_t at) const {
    return form_.takes[at] == Takes::array || form_.takes[at] == Takes::operand;
  }

  // An integer scalar that is given as a size or an axis, or in a tuple of them, is waited for.
  nb::object call_plain(const RawCall& raw, const Modes& modes) const {
    for (size_t i = 0; i < described(raw); ++i) {
      if (form_.takes[i] == Takes::attribute && has_integer_scalar(raw.args[i])) [[unlikely]] {
        ChangedCall changed(raw);
        changed.replace(i, with_integers(raw.args[i]));
        return call_plain(changed.raw(), modes);
      }
    }
    return operator_.call(raw, modes);
  }

  // Whether the operator can take the arguments as they are.
  bool are_plain(const RawCall& raw) const {
    bool has_array = !form_.needs_an_array;
    for (size_t i = 0; i < described(raw); ++i) {
      PyObject* value = raw.args[i];
      if (!is_data(i)) continue;
      if (Array::from(value)) {
        if (is_weak_scalar(value)) return false;
        has_array = true;
      } else if (value != Py_None && (form_.takes[i] == Takes::array || !classify_number(value))) {
        return false;
      }
    }
    return has_array;
  }

  // What cannot be converted here goes to the operator as it is, whose planner then converts it.
  [[gnu::noinline]] nb::object convert_and_call(const RawCall& raw, const Modes& modes) const {
    const Values values = values_of(raw);
    if (form_.is_infix && form_.operation == Operation::multiply && values.size() == 2 &&
        is_integer_scalar(values[0]) && is_sequence(values[1])) {
      return nb::borrow(Py_NotImplemented);  // so that Python repeats the sequence
    }
    ChangedCall changed(raw);
    if (std::ranges::any_of(values, is_weak_scalar)) cast_weak_scalars(changed);
    // It is all or nothing, since an argument that is left may be the one that decides the device.
    ChangedCall converted(changed.raw());
    return operator_.call((convert(converted, modes) ? converted : changed).raw(), modes);
  }

  // A weak scalar is a float64, so this matters only beside other dtypes.
  void cast_weak_scalars(ChangedCall& changed) const {
    const RawCall& raw = changed.raw();
    const auto is_wide = [](PyObject* value) {
      const Array* array = Array::from(value);
      return array ? array->layout->dtype.is(numpy_dtype(DType::float64)) : is_python_number(value);
    };
    if (form_.cast_weak.is_none() || std::ranges::all_of(values_of(raw), is_wide)) return;
    const nb::object args = vectorcall(form_.cast_weak, raw.args, raw.positional, raw.keywords);
    for (size_t i = 0; i < raw.positional; ++i) changed.replace(i, args[i]);
  }

  bool convert(ChangedCall& changed, const Modes& modes) const {
    const RawCall& raw = changed.raw();
    nb::handle context;
    for (size_t i = 0; i < raw.size(); ++i) {
      PyObject* value = raw.args[i];
      const bool is_converted = i < described(raw) && is_data(i);
      if (const Array* array = Array::from(value)) {
        if (!context) context = array->layout->context;
      } else if (!is_converted && is_sequence(value) &&
                 std::ranges::any_of(items_of(value), Array::from)) {
        return false;
      }
    }
    bool has_array = false;
    for (size_t i = 0; i < described(raw); ++i) {
      PyObject* value = raw.args[i];
      if (!is_data(i) || value == Py_None) continue;
      if (form_.takes[i] == Takes::operand && classify_number(value)) continue;
      has_array = true;
      if (Array::from(value)) continue;
      nb::object array = is_python_number(value) ? from_number(value, context, modes)
                                                 : from_host(value, {}, context, modes);
      if (!array.is_valid()) return false;
      context = Array::from(array)->layout->context;
      changed.replace(i, std::move(array));
    }
    if (form_.needs_an_array && !has_array) convert_first_number(changed, modes);
    return true;
  }

  // A scalar costs less to make than an ndarray, and the operator cannot tell them apart.
  static nb::object from_number(PyObject* number, nb::handle context, const Modes& modes) {
    Element element;
    if (!context) context = default_host_context(modes);
    if (!context || nb::cast<const Device&>(context).is_gpu) return {};
    return read_element(number, modes, context, element) ? scalar_from(element, context)
                                                         : nb::object();
  }

  // For two Python numbers, as in `np.maximum(1, 2.5)`.
  static void convert_first_number(ChangedCall& changed, const Modes& modes) {
    const Values values = values_of(changed.raw());
    nb::handle context;
    Element a, b;
    if (values.size() != 2 || changed.raw().keywords ||
        !std::ranges::all_of(values, is_python_number) ||
        !read_element(values[0], modes, context, a) ||
        !read_element(values[1], modes, context, b)) {
      return;
    }
    nb::object array = from_host(values[0], promote(a.dtype, b.dtype), context, modes);
    if (array.is_valid()) changed.replace(0, std::move(array));
  }

  [[gnu::noinline]] nb::object finish(nb::object result, const RawCall& raw,
                                      const Modes& modes) const {
    PyObject* const single = result.ptr();
    const bool is_several = PyTuple_CheckExact(single) || PyList_CheckExact(single);
    const Values results = is_several ? items_of(single) : Values(&single, 1);

    // Nothing may change a scalar through a view, so a view is taken of a copy.
    const auto is_viewed = [&](PyObject* value) {
      return is_scalar(value) && std::ranges::any_of(results, [&](PyObject* each) {
               return each != value && shares_storage(each, value);
             });
    };
    const Values values = values_of(raw);
    if (form_.gives != Gives::scalar && std::ranges::any_of(values, is_viewed)) {
      ChangedCall changed(raw);
      for (size_t i = 0; i < values.size(); ++i) {
        if (is_viewed(values[i])) changed.replace(i, copy_of(values[i]));
      }
      result = call(changed.raw(), modes);
      if (is_several) return result;
      return with_class(std::move(result), raw);
    }
    if (!is_several) return with_class(std::move(result), raw);
    nb::list finished;
    for (PyObject* each : results) finished.append(with_class(nb::borrow(each), raw));
    return PyList_CheckExact(single) ? nb::object(finished) : nb::tuple(finished);
  }

  nb::object with_class(nb::object result, const RawCall& raw) const {
    const Values values = values_of(raw);
    if (!is_ours(result.ptr()) || is_argument(result.ptr(), values)) return result;
    const Layout& layout = *Array::from(result)->layout;
    const bool follows_scalar = form_.gives == Gives::like_input && raw.positional > 0 &&
                                (is_scalar(values[0]) || PyArray_IsScalar(values[0], Generic));
    if (layout.shape.size() > 0 || !(form_.gives == Gives::scalar || follows_scalar)) {
      set_class(result, lent.ndarray);
      return result;
    }
    const DType dtype = dtype_in(layout);
    const auto is_source = [&](PyObject* value) { return shares_storage(result.ptr(), value); };
    if (std::ranges::any_of(values, is_source)) result = copy_of(result.ptr());
    const auto is_weak = [](PyObject* each) {
      return is_weak_scalar(each) || PyFloat_CheckExact(each) || PyLong_CheckExact(each);
    };
    const bool stays_weak =
        form_.is_infix && dtype == DType::float64 && std::ranges::all_of(values, is_weak);
    set_class(result, stays_weak ? lent.weak_real : scalar_class(dtype));
    return result;
  }

  static bool shares_storage(PyObject* one, PyObject* other) {
    const Array *a = Array::from(one), *b = Array::from(other);
    return a && b && a->variable == b->variable;
  }

  // NumPy passes `out` in a tuple.
  static bool is_argument(PyObject* result, Values values) {
    return std::ranges::any_of(values, [&](PyObject* value) {
      return value == result || (is_sequence(value) && std::ranges::count(items_of(value), result));
    });
  }

  nb::object function_;
  const Callable& operator_;
  Form form_;
};

// `scalar += other`, which gives a new value and leaves the scalar alone. But a scalar that is one
// of autograd's variables is updated in place, since a new value would not be a variable.
class Augmented final : public Callable {
 public:
  Augmented(nb::object plain, nb::object in_place)
      : plain_(std::move(plain)), in_place_(std::move(in_place)), plain_body_(body_of(plain_)) {}

  nb::object call(const RawCall& raw, const Modes& modes) const override {
    const Array* self = raw.positional > 0 ? Array::from(raw.args[0]) : nullptr;
    const bool is_update = self && self->origin && !modes.recording &&
                           plait::call(lent.is_variable, nb::handle(raw.args[0])).is(Py_True);
    return (is_update ? body_of(in_place_) : plain_body_).call(raw, modes);
  }

 private:
  nb::object plain_, in_place_;
  const Callable& plain_body_;
};

}  // namespace

void bind_adapters(nb::module_& module) {
  nb::enum_<Takes>(module, "Takes")
      .value("other", Takes::other)
      .value("array", Takes::array)
      .value("operand", Takes::operand)
      .value("attribute", Takes::attribute);
  nb::enum_<Gives>(module, "Gives")
      .value("scalar", Gives::scalar)
      .value("array", Gives::array)
      .value("like_input", Gives::like_input);
  module.def(
      "make_adapter",
      [](nb::str name, nb::object function, std::vector<Takes> takes, Gives gives,
         bool needs_an_array, bool is_infix, bool is_reflected, std::string_view ufunc,
         nb::object cast_weak) {
        Form form{std::move(takes), gives,
                  needs_an_array,   is_infix,
                  is_reflected,     operation_named(ufunc),
                  ufunc == "zeros", std::move(cast_weak)};
        return make_function(std::move(name),
                             std::make_unique<Adapter>(std::move(function), std::move(form)));
      },
      nb::arg(), nb::arg(), nb::arg("takes"), nb::arg("gives"), nb::arg("needs_an_array"),
      nb::arg("is_infix"), nb::arg("is_reflected"), nb::arg("ufunc"), nb::arg("cast_weak").none());
  module.def("make_augmented", [](nb::str name, nb::object plain, nb::object in_place) {
    return make_function(std::move(name),
                         std::make_unique<Augmented>(std::move(plain), std::move(in_place)));
  });
}

}  // namespace plait::np
