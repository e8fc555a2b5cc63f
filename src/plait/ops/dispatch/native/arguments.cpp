#include "ops/dispatch/native/arguments.h"

#include <cstring>
#include <map>
#include <ranges>

#include "engine/native/callbacks.h"
#include "engine/native/calls.h"
#include "ops/dispatch/native/numbers.h"

namespace plait {
namespace {

// No parameter nests sequences deeper than this, and a list may contain itself.
constexpr int kDeepest = 2;

// Each value starts with a tag and its length, if it has one, so distinct calls have distinct keys.
enum class Tag : uint64_t {
  array,
  family,
  size,
  number,
  integer,
  real,
  text,
  identity,
  sequence,
  keyword,
  label
};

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

// The same for each array against all the targets, in time that is not their product. In the order
// of their first bytes, a view meets a target if an earlier one ends late or a later starts early.
void compare_with_many(std::span<Array* const> arrays, std::span<const uint32_t> targets,
                       uint64_t* overlaps) {
  struct View {
    int64_t targets = 0;
    bool meets_another = false;
  };
  const auto place_of = [](const Array* array) {
    const Range span = array->layout->span.shifted(array->offset);
    return std::tuple(address(array->variable), span.begin, span.end, address(array->layout));
  };
  std::map<decltype(place_of(nullptr)), View> views;
  for (const Array* array : arrays) {
    if (array->layout->size > 0) views[place_of(array)];
  }
  std::vector<bool> is_target(arrays.size());
  for (const size_t at : targets) {
    is_target[at] = true;
    if (arrays[at]->layout->size > 0) ++views[place_of(arrays[at])].targets;
  }

  std::pair<uint64_t, int64_t> latest_end{0, 0}, earliest_begin{UINT64_MAX, 0};
  for (auto& [place, view] : views) {
    const auto [variable, begin, end, layout] = place;
    view.meets_another = latest_end > std::pair(variable, begin);
    if (view.targets) latest_end = std::max(latest_end, std::pair(variable, end));
  }
  for (auto& [place, view] : views | std::views::reverse) {
    const auto [variable, begin, end, layout] = place;
    view.meets_another |= earliest_begin < std::pair(variable, end);
    if (view.targets) earliest_begin = {variable, begin};
  }

  for (size_t i = 0; i < arrays.size(); ++i) {
    const View view = arrays[i]->layout->size > 0 ? views[place_of(arrays[i])] : View{};
    const Overlap otherwise = view.targets > is_target[i] ? Overlap::identical : Overlap::none;
    overlaps[i] = static_cast<uint64_t>(view.meets_another ? Overlap::partial : otherwise);
  }
}

// Rules branch on sizes of 0 and 1 at every turn, so those are part of a family's key.
bool is_symbolic(int64_t size) { return size > 1; }

// So are the codes of `reshape`, from -1 to -4. A shift or a bound may be further below zero.
bool is_symbolic_argument(int64_t integer) { return is_symbolic(integer) || integer < -4; }

bool is_integer(PyObject* value) {
  return PyLong_CheckExact(value) || PyArray_IsScalar(value, Integer);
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

Arguments::Arguments(const Signature& signature, const RawCall& call, const Modes& modes,
                     Sizes* sizes)
    : signature_(signature), sizes_(sizes) {
  static_assert(alignof(Signature) >= 16, "the modes go in the low bits of its address");
  key.push_back(address(&signature) | modes.training | modes.recording << 1 |
                uint64_t(checks_of(modes)) << 2);
  if (signature.uses_default_context) key.push_back(address(modes.context));

  for (size_t i = 0; i < call.size(); ++i) {
    if (i >= call.positional) {
      const size_t found =
          find_parameter(signature, PyTuple_GET_ITEM(call.keywords, i - call.positional));
      key.push_back(tagged(Tag::keyword, found));
      if (found == signature.parameters.size()) is_cacheable = false;
    }

    const Role role = role_at(call, i);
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

  if (has_targets()) add_overlaps();
}

inline Role Arguments::role_at(const RawCall& call, size_t position) const {
  if (position < call.positional) {
    return position < signature_.positional ? signature_.parameters[position].role
                                            : signature_.variadic;
  }
  const size_t found =
      find_parameter(signature_, PyTuple_GET_ITEM(call.keywords, position - call.positional));
  return found < signature_.parameters.size() ? signature_.parameters[found].role : Role::attribute;
}

inline void Arguments::add(PyObject* value, Role role, int depth) {
  Array* array = Array::from(value);
  if (!array) return add_attribute(value, role, depth);
  if (role == Role::target) targets_.push_back(static_cast<uint32_t>(arrays.size()));
  arrays.add(*array);
  if (sizes_) [[unlikely]] {
    return add_family(*array->layout);
  }
  key.push_back(tagged(Tag::array));
  key.push_back(address(array->layout));
}

void Arguments::add_family(const Layout& layout) {
  static_assert(2 * kMaxAxes <= 64);
  uint64_t pattern = 0;
  for (const int64_t size : layout.shape) {
    pattern = pattern << 2 | (is_symbolic(size) ? 2 : size);
    if (is_symbolic(size)) sizes_->push_back(size);
  }
  for (const int64_t stride : layout.strides) sizes_->push_back(stride);
  key.push_back(tagged(Tag::family, layout.shape.size()));
  key.push_back(pattern);
  key.push_back(address(layout.dtype.ptr()));
  key.push_back(address(layout.context.ptr()));
}

void Arguments::add_attribute(PyObject* value, Role role, int depth) {
  const bool is_singleton = value == Py_None || PyBool_Check(value);
  if (is_integer(value)) {
    const int64_t integer = PyLong_AsLongLong(value);
    if (integer == -1 && PyErr_Occurred()) {
      PyErr_Clear();
      is_cacheable = false;
    }
    if (sizes_ && role == Role::shape && is_symbolic_argument(integer)) {
      sizes_->push_back(integer);
      return key.push_back(tagged(Tag::size));
    }
    key.push_back(tagged(Tag::integer));
    key.push_back(integer);
  } else if (is_sequence(value) && depth < kDeepest) {
    key.push_back(tagged(Tag::sequence, items(value).size()));
    for (PyObject* item : items(value)) add(item, role, depth + 1);
  } else if (role == Role::label && PyUnicode_Check(value)) {
    key.push_back(tagged(Tag::label));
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

// An overlap changes the plan (P7). Having it in the key, as its last words, spares each plan a
// guard for it.
void Arguments::add_overlaps() {
  key.resize(key.size() + arrays.size());
  uint64_t* overlaps = key.end() - arrays.size();
  if (targets_.size() > 1) return compare_with_many(arrays, targets_, overlaps);
  for (size_t i = 0; i < arrays.size(); ++i) {
    const Array& target = *arrays[targets_[0]];
    overlaps[i] =
        static_cast<uint64_t>(i == targets_[0] ? Overlap::none : compare(*arrays[i], target));
  }
}

// It meets arrays and Sizes in the order in which the constructor did.
struct Arguments::Describer {
  nb::object describe(PyObject* value, Role role, int depth) {
    if (const Array* array = Array::from(value)) return describe(*array->layout);
    if (symbols && role == Role::shape && is_integer(value) &&
        is_symbolic_argument(PyLong_AsLongLong(value))) {
      return symbols[next_symbol++];
    }
    if (!is_sequence(value) || depth == kDeepest) return nb::borrow(value);
    nb::list result;
    for (PyObject* item : items(value)) result.append(describe(item, role, depth + 1));
    return nb::tuple(result);
  }

  nb::object describe(const Layout& layout) {
    const size_t index = next_array++;
    const uint64_t overlap =
        arguments.has_targets() ? (arguments.key.end() - arguments.arrays.size())[index] : 0;
    const nb::object shape = symbols ? replaced(layout.shape, is_symbolic) : layout.shape_tuple;
    const nb::object strides =
        replaced(layout.strides, [&](int64_t) { return symbols.is_valid(); });
    return call(python.Spec, shape, strides, layout.dtype, layout.context, kFirstArraySlot + index,
                0, overlap);
  }

  nb::object replaced(const Dims& numbers, auto has_symbol) {
    nb::list result;
    for (const int64_t number : numbers) {
      result.append(has_symbol(number) ? nb::object(symbols[next_symbol++]) : nb::cast(number));
    }
    return nb::tuple(result);
  }

  const Arguments& arguments;
  nb::handle symbols;
  size_t next_array = 0, next_symbol = 0;
};

nb::tuple Arguments::for_rule(const RawCall& raw, nb::handle symbols) const {
  nb::list result;
  Describer describer{*this, symbols};
  size_t next_number = 0;
  for (size_t i = 0; i < raw.size(); ++i) {
    if (next_number < numbers.size() && number_positions_[next_number] == i) {
      const bool is_real = classify_number(raw.args[i]) == NumberKind::real;
      result.append(call(python.Number, next_number++, is_real, nb::handle(raw.args[i]).type()));
    } else {
      result.append(describer.describe(raw.args[i], role_at(raw, i), 0));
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
