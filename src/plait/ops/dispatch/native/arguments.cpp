#include "ops/dispatch/native/arguments.h"

#include <cstring>

#include "engine/native/callbacks.h"
#include "engine/native/calls.h"
#include "ops/dispatch/native/numbers.h"

namespace plait {
namespace {

// No parameter nests sequences deeper than this, and a list may contain itself.
constexpr int kDeepest = 2;

// Each value starts with a tag and its length, if it has one, so distinct calls have distinct keys.
enum class Tag : uint64_t { array, number, integer, real, text, identity, sequence, keyword };

uint64_t tagged(Tag tag, uint64_t detail = 0) { return static_cast<uint64_t>(tag) | detail << 8; }
uint64_t address(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

bool is_sequence(PyObject* value) { return PyTuple_Check(value) || PyList_Check(value); }

std::span<PyObject* const> items(PyObject* sequence) {
  return {PySequence_Fast_ITEMS(sequence), static_cast<size_t>(PySequence_Fast_GET_SIZE(sequence))};
}

size_t find_parameter(const Signature& signature, PyObject* name) {
  const auto& parameters = signature.parameters;
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (parameters[i].name.ptr() == name) return i;
  }
  size_t i = 0;  // a name that was built at run time is not interned
  while (i < parameters.size() && PyUnicode_Compare(parameters[i].name.ptr(), name) != 0) ++i;
  return i;
}

Overlap compare(const Array& a, const Array& b) {
  if (a.variable != b.variable || a.layout->size == 0 || b.layout->size == 0) return Overlap::none;
  if (a.layout == b.layout && a.offset == b.offset) return Overlap::identical;
  const bool meet = a.layout->span.shifted(a.offset).meets(b.layout->span.shifted(b.offset));
  return meet ? Overlap::partial : Overlap::none;
}

nb::object frozen(PyObject* value, int depth) {
  if (!is_sequence(value) || depth == kDeepest) return nb::borrow(value);
  const nb::object snapshot =
      PyList_Check(value) ? checked(PyList_AsTuple(value)) : nb::borrow(value);
  nb::list result;
  for (PyObject* item : items(snapshot.ptr())) result.append(frozen(item, depth + 1));
  return nb::tuple(result);
}

}  // namespace

Arguments::Arguments(const Signature& signature, const RawCall& call, const Modes& modes) {
  static_assert(alignof(Signature) >= 16, "the modes go in the low bits of its address");
  key.push_back(address(&signature) | modes.training | modes.recording << 1 |
                uint64_t(checks_of(modes)) << 2);
  if (signature.uses_default_context) key.push_back(address(modes.context));

  for (size_t i = 0; i < call.size(); ++i) {
    Role role = Role::attribute;
    if (i >= call.positional) {
      const size_t found =
          find_parameter(signature, PyTuple_GET_ITEM(call.keywords, i - call.positional));
      key.push_back(tagged(Tag::keyword, found));
      if (found < signature.parameters.size()) {
        role = signature.parameters[found].role;
      } else {
        is_cacheable = false;
      }
    } else if (i < signature.positional) {
      role = signature.parameters[i].role;
    }

    PyObject* value = call.args[i];
    const bool may_be_number = role == Role::operand && !Array::from(value);
    if (may_be_number && classify_number(value)) {
      key.push_back(tagged(Tag::number, address(Py_TYPE(value))));
      identities_.push_back(reinterpret_cast<PyObject*>(Py_TYPE(value)));
      numbers.push_back(value);
      number_positions_.push_back(static_cast<uint32_t>(i));
    } else {
      add(value, role, 0);
    }
  }

  // An overlap changes the plan (P7). Having it in the key spares each plan a guard for it.
  for (size_t i = 0; has_targets() && i < arrays.size(); ++i) {
    key.push_back(static_cast<uint64_t>(overlap_of(i)));
  }
}

Arguments::~Arguments() {
  for (Array* array : arrays) Py_DECREF(array);
}

inline void Arguments::add(PyObject* value, Role role, int depth) {
  Array* array = Array::from(value);
  if (!array) return add_attribute(value, role, depth);
  if (role == Role::target) targets_.push_back(static_cast<uint32_t>(arrays.size()));
  arrays.push_back(array);
  Py_INCREF(value);
  key.push_back(tagged(Tag::array));
  key.push_back(address(array->layout));
}

void Arguments::add_attribute(PyObject* value, Role role, int depth) {
  const bool is_singleton = value == Py_None || PyBool_Check(value);
  if (!is_singleton && (PyLong_CheckExact(value) || PyArray_IsScalar(value, Integer))) {
    const int64_t integer = PyLong_AsLongLong(value);
    if (integer == -1 && PyErr_Occurred()) {
      PyErr_Clear();
      is_cacheable = false;
    }
    key.push_back(tagged(Tag::integer));
    key.push_back(integer);
  } else if (is_sequence(value) && depth < kDeepest) {
    key.push_back(tagged(Tag::sequence, items(value).size()));
    for (PyObject* item : items(value)) add(item, role, depth + 1);
  } else if (PyUnicode_CheckExact(value) && PyUnicode_IS_COMPACT_ASCII(value)) {
    const auto length = static_cast<size_t>(PyUnicode_GET_LENGTH(value));
    key.push_back(tagged(Tag::text, length));
    for (size_t at = 0; at < length; at += 8) {
      uint64_t word = 0;
      std::memcpy(&word, PyUnicode_1BYTE_DATA(value) + at, std::min<size_t>(8, length - at));
      key.push_back(word);
    }
  } else if (!is_singleton && PyFloat_Check(value)) {
    key.push_back(tagged(Tag::real));
    key.push_back(std::bit_cast<uint64_t>(PyFloat_AS_DOUBLE(value)));
  } else if (is_singleton || PyType_Check(value) || PyArray_DescrCheck(value) ||
             nb::isinstance<Device>(value)) {
    key.push_back(tagged(Tag::identity));
    key.push_back(address(value));
    identities_.push_back(value);
  } else {
    is_cacheable = false;
  }
}

Overlap Arguments::overlap_of(size_t index) const {
  Overlap worst = Overlap::none;
  for (const size_t target : targets_) {
    if (target != index) worst = std::max(worst, compare(*arrays[index], *arrays[target]));
  }
  return worst;
}

nb::object Arguments::describe(PyObject* value, int depth, size_t& next_array) const {
  if (const Array* array = Array::from(value)) {
    const size_t index = next_array++;
    const Layout& layout = *array->layout;
    return call(python.Spec, layout.shape_tuple, tuple_from(layout.strides), layout.dtype,
                layout.context, kFirstArraySlot + index, 0, static_cast<int>(overlap_of(index)));
  }
  if (!is_sequence(value) || depth == kDeepest) return nb::borrow(value);
  nb::list result;
  for (PyObject* item : items(value)) result.append(describe(item, depth + 1, next_array));
  return nb::tuple(result);
}

nb::tuple Arguments::for_rule(const RawCall& raw) const {
  nb::list result;
  size_t next_array = 0, next_number = 0;
  for (size_t i = 0; i < raw.size(); ++i) {
    if (next_number < numbers.size() && number_positions_[next_number] == i) {
      const bool is_real = classify_number(raw.args[i]) == NumberKind::real;
      result.append(call(python.Number, next_number++, is_real, nb::handle(raw.args[i]).type()));
    } else {
      result.append(describe(raw.args[i], 0, next_array));
    }
  }
  return nb::tuple(result);
}

nb::tuple freeze(const RawCall& call) {
  nb::list result;
  for (size_t i = 0; i < call.size(); ++i) result.append(frozen(call.args[i], 0));
  return nb::tuple(result);
}

}  // namespace plait
