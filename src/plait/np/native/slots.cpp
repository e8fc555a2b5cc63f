// For `a + b` on a class that is written in Python, the interpreter looks `__add__` up by name on
// every call, which took an eighth of the time of a loop over elements. These C slots call the same
// methods directly. A subclass gets the interpreter's slots again, and so does a class whose method
// is later replaced.
#include "np/native/bindings.h"
#include "np/native/scalars.h"
#include "ops/dispatch/native/function.h"

namespace plait::np {
namespace {

// One of a class's methods, which must be a Function. It is never freed.
class Method {
 public:
  Method() = default;
  Method(PyTypeObject* type, const std::string& prefix, const std::string& name) {
    nb::object found = nb::handle(&type->ob_base.ob_base).attr((prefix + name + "__").c_str());
    body_of(found);
    function_ = found.release().ptr();
    call_ = PyVectorcall_Function(function_);
  }

  PyObject* operator()(auto... arguments) const {
    PyObject* const args[] = {arguments...};
    return call_(function_, args, sizeof...(arguments), nullptr);
  }

 private:
  PyObject* function_ = nullptr;
  vectorcallfunc call_ = nullptr;
};

std::array<PyTypeObject*, 5> scalar_classes() {
  return {lent.boolean, lent.integer, lent.real, lent.weak_real, lent.complex};
}

template <auto slot>
void install(auto function) {
  lent.ndarray->tp_as_number->*slot = function;
  for (PyTypeObject* type : scalar_classes()) type->tp_as_number->*slot = function;
}

template <auto slot>
void install_unary(const char* name) {
  static const Method method(lent.ndarray, "__", name);
  install<slot>([](PyObject* a) { return method(a); });
}

// The slots of `**` have a third argument, which is None unless `pow` was given a modulus.
template <auto slot, auto in_place_slot>
void install_infix(const char* name) {
  static const Method forward(lent.ndarray, "__", name), reflected(lent.ndarray, "__r", name),
      of_array(lent.ndarray, "__i", name), of_scalar(lent.real, "__i", name);
  install<slot>([](PyObject* a, PyObject* b, auto... modulus) -> PyObject* {
    if (((modulus != Py_None) || ...)) {
      return is_ours(a) ? forward(a, b, modulus...) : Py_NewRef(Py_NotImplemented);
    }
    return is_ours(a) ? forward(a, b) : reflected(b, a);
  });
  install<in_place_slot>([](PyObject* a, PyObject* b, auto...) -> PyObject* {
    return is_scalar(a) ? of_scalar(a, b) : of_array(a, b);
  });
}

void install_comparisons() {
  static std::array<Method, 6> methods;
  for (auto [operation, name] : {std::pair(Py_LT, "lt"),
                                 {Py_LE, "le"},
                                 {Py_EQ, "eq"},
                                 {Py_NE, "ne"},
                                 {Py_GT, "gt"},
                                 {Py_GE, "ge"}}) {
    methods[operation] = Method(lent.ndarray, "__", name);
  }
  const richcmpfunc compare = [](PyObject* a, PyObject* b, int operation) {
    return methods[operation](a, b);
  };
  lent.ndarray->tp_richcompare = compare;
  for (PyTypeObject* type : scalar_classes()) type->tp_richcompare = compare;
}

void install_indexing() {
  static const Method get(lent.ndarray, "__", "getitem"), set(lent.ndarray, "__", "setitem");
  PyMappingMethods& mapping = *lent.ndarray->tp_as_mapping;
  mapping.mp_subscript = [](PyObject* array, PyObject* key) { return get(array, key); };
  mapping.mp_ass_subscript = [](PyObject* array, PyObject* key, PyObject* value) {
    PyObject* result = value ? set(array, key, value) : entry_point([]() -> nb::object {
      refuse("ArgumentError", "an array's elements cannot be deleted. Use np.delete");
    });
    Py_XDECREF(result);
    return result ? 0 : -1;
  };
}

void install_slots() {
  using Slots = PyNumberMethods;
  install_unary<&Slots::nb_negative>("neg");
  install_unary<&Slots::nb_absolute>("abs");
  install_unary<&Slots::nb_invert>("invert");
  install_infix<&Slots::nb_add, &Slots::nb_inplace_add>("add");
  install_infix<&Slots::nb_subtract, &Slots::nb_inplace_subtract>("sub");
  install_infix<&Slots::nb_multiply, &Slots::nb_inplace_multiply>("mul");
  install_infix<&Slots::nb_true_divide, &Slots::nb_inplace_true_divide>("truediv");
  install_infix<&Slots::nb_floor_divide, &Slots::nb_inplace_floor_divide>("floordiv");
  install_infix<&Slots::nb_remainder, &Slots::nb_inplace_remainder>("mod");
  install_infix<&Slots::nb_power, &Slots::nb_inplace_power>("pow");
  install_infix<&Slots::nb_matrix_multiply, &Slots::nb_inplace_matrix_multiply>("matmul");
  install_infix<&Slots::nb_and, &Slots::nb_inplace_and>("and");
  install_infix<&Slots::nb_or, &Slots::nb_inplace_or>("or");
  install_infix<&Slots::nb_xor, &Slots::nb_inplace_xor>("xor");
  install_infix<&Slots::nb_lshift, &Slots::nb_inplace_lshift>("lshift");
  install_infix<&Slots::nb_rshift, &Slots::nb_inplace_rshift>("rshift");
  install_comparisons();
  install_indexing();
}

}  // namespace

void bind_slots(nb::module_& module) { module.def("install_slots", install_slots); }

}  // namespace plait::np
