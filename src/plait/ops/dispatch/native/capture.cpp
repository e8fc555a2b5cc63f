#include "ops/dispatch/native/capture.h"

#include "engine/native/calls.h"
#include "engine/native/float_mode.h"
#include "ops/dispatch/native/numbers.h"

namespace plait {
namespace {

constexpr size_t kMostValues = 256;
constexpr size_t kKept = SIZE_MAX;

bool is_immutable(PyObject* value) {
  if (PySlice_Check(value)) {
    const auto& slice = *reinterpret_cast<PySliceObject*>(value);
    return is_immutable(slice.start) && is_immutable(slice.stop) && is_immutable(slice.step);
  }
  return value == Py_None || value == Py_Ellipsis || classify_number(value) ||
         PyUnicode_Check(value) || PyRange_Check(value) || PyType_Check(value) ||
         PyArray_DescrCheck(value) || nb::isinstance<Device>(value) || is_function(value);
}

// A tuple or a NamedTuple, which has nothing but its items.
bool is_plain_tuple(PyObject* value) {
  return PyTuple_Check(value) && Py_TYPE(value)->tp_dictoffset == 0 &&
         Py_TYPE(value)->tp_basicsize == PyTuple_Type.tp_basicsize &&
         (PyTuple_CheckExact(value) || PyObject_HasAttr(value, PLAIT_NAME(_fields).ptr()));
}

// They have one type. 0 is not -0, and a NaN or a complex number is only itself.
bool is_same_number(nb::handle a, nb::handle b) {
  if (a.is(b)) return true;
  if (classify_number(a.ptr()) == NumberKind::complex) return false;
  const bool is_real = classify_number(a.ptr()) == NumberKind::real;
  return a.equal(b) && (!is_real || std::signbit(PyFloat_AsDouble(a.ptr())) ==
                                        std::signbit(PyFloat_AsDouble(b.ptr())));
}

bool operator==(const Modes& a, const Modes& b) {
  return std::tie(a.recording, a.training, a.sync, a.checks, a.context) ==
         std::tie(b.recording, b.training, b.sync, b.checks, b.context);
}

}  // namespace

class Capture::Recorder {
 public:
  // The one whose composition is the innermost running code of this thread, if any.
  static inline thread_local Recorder* current = nullptr;

  struct Scope {
    explicit Scope(Recorder* recorder) : outer(std::exchange(current, recorder)) { ++recordings_; }
    ~Scope() { current = outer, --recordings_; }
    Recorder* const outer;
  };

  explicit Recorder(const Inputs& inputs) {
    capture_.modes_ = inputs.modes;
    for (Array* array : inputs.arrays) {
      if (const auto twin = find(&array->ob_base))
        capture_.twins_.emplace_back(*twin, arrays_.size());
      capture_.classes_.push_back(nb::borrow(nb::handle(&array->ob_base).type()));
      capture_.layouts_.emplace_back(array->layout);
      add_array(&array->ob_base);
    }
    for (PyObject* number : inputs.numbers) capture_.numbers_.push_back(nb::borrow(number));
  }

  nb::object call(nb::handle function, const RawCall& raw, const Modes& modes) {
    const Scope inside(nullptr);
    is_sound_ &=
        modes == capture_.modes_ && !is_interrupted() && capture_.calls_.size() < kMostCalls;
    Call call{nb::borrow(function), nb::borrow(raw.keywords), &body_of(function), raw.positional};
    for (size_t i = 0; i < raw.size(); ++i) {
      call.args.push_back(describe(raw.args[i], capture_.calls_.size()));
    }
    const bool was_sound = std::exchange(is_sound_, false);  // in case the call raises
    nb::object result = call.body->call(raw, modes);
    is_sound_ = was_sound;
    call.result = describe(result, std::nullopt);
    if (is_sound_) capture_.calls_.push_back(std::move(call));
    return result;
  }

  std::unique_ptr<const Capture> finish(nb::handle result) {
    capture_.result_ = describe(result, kKept);
    if (!is_sound_) return nullptr;
    capture_.array_count_ = arrays_.size();
    for (size_t i = 0; i < arrays_.size(); ++i) {
      const size_t last_use = arrays_[i].last_use;
      if (last_use < capture_.calls_.size()) capture_.calls_[last_use].last_uses.push_back(i);
    }
    return std::make_unique<const Capture>(std::move(capture_));
  }

 private:
  struct Known {
    nb::weakref array;  // so that a temporary still dies, and its address means nothing after that
    size_t last_use;
  };

  // Whether code that is not Plait's runs on top of the composition, as a finaliser or a signal
  // handler does. Its calls must not be made again.
  bool is_interrupted() const {
    const CallSite site = find_call_site();
    for (PythonFrame frame = PythonFrame::current(); frame && frame.get() != base_;
         frame = frame.caller()) {
      if (reinterpret_cast<PyObject*>(&frame.code()) == site.code.get()) return true;
    }
    return false;
  }

  size_t add_array(nb::handle array) {
    arrays_.push_back({nb::weakref(array), capture_.calls_.size()});
    return arrays_.size() - 1;
  }

  std::optional<size_t> find(nb::handle array) const {
    for (size_t i = arrays_.size(); i-- > 0;) {
      if (arrays_[i].array().is(array)) return i;
    }
    return {};
  }

  // `user` is the call that takes the value. With none, its arrays are a call's results.
  Value describe(nb::handle object, std::optional<size_t> user) {
    if (!(is_sound_ &= ++values_ <= kMostValues)) return {};
    if (Array::from(object)) {
      const std::optional<size_t> number = user ? find(object) : add_array(object);
      if (!(is_sound_ &= number.has_value())) return {};
      if (user) arrays_[*number].last_use = *user;
      return {.kind = Value::Kind::array, .array = *number};
    }
    const bool is_list = PyList_CheckExact(object.ptr());
    if (is_list || is_plain_tuple(object.ptr())) {
      Value sequence{is_list ? Value::Kind::list : Value::Kind::tuple, nb::borrow(object.type())};
      for (nb::handle item : nb::tuple(object)) sequence.items.push_back(describe(item, user));
      const auto is_constant = [](const Value& item) { return item.kind == Value::Kind::constant; };
      if (is_list || !std::ranges::all_of(sequence.items, is_constant)) return sequence;
      return {Value::Kind::constant, nb::borrow(object)};
    }
    is_sound_ &= is_immutable(object.ptr());
    return {Value::Kind::constant, nb::borrow(object)};
  }

  Capture capture_;
  PyFrameObject* const base_ = PyEval_GetFrame();
  std::vector<Known> arrays_;
  size_t values_ = 0;
  bool is_sound_ = true;
};

nb::object Capture::record(const std::function<nb::object()>& run, const Inputs& inputs,
                           std::unique_ptr<const Capture>& capture) {
  Recorder recorder(inputs);
  nb::object result;
  {
    const Recorder::Scope recording(&recorder);
    result = run();
  }
  capture = recorder.finish(result);
  return result;
}

nb::object Capture::intercept(nb::handle function, const RawCall& call, const Modes& modes) {
  Recorder* recorder = Recorder::current;
  return recorder ? recorder->call(function, call, modes) : body_of(function).call(call, modes);
}

bool Capture::fits(const Inputs& inputs) const {
  if (inputs.arrays.size() != classes_.size() || !(inputs.modes == modes_)) return false;
  for (size_t i = 0; i < classes_.size(); ++i) {
    const Array& array = *inputs.arrays[i];
    const auto* type = reinterpret_cast<PyObject*>(array.ob_base.ob_type);
    if (classes_[i].ptr() != type || &*layouts_[i] != array.layout) return false;
  }
  const auto are_one = [&](const auto& twins) {
    return inputs.arrays[twins.first] == inputs.arrays[twins.second];
  };
  return std::ranges::all_of(twins_, are_one) &&
         std::ranges::equal(numbers_, inputs.numbers, is_same_number);
}

nb::object Capture::build(const Value& value, const std::vector<nb::object>& arrays) {
  if (value.kind == Value::Kind::constant) return value.constant;
  if (value.kind == Value::Kind::array) return arrays[value.array];
  nb::list items;
  for (const Value& item : value.items) items.append(build(item, arrays));
  if (value.kind == Value::Kind::list) return items;
  auto* const type = reinterpret_cast<PyTypeObject*>(value.constant.ptr());
  if (type == &PyTuple_Type) return nb::tuple(items);
  return checked(PyTuple_Type.tp_new(type, nb::make_tuple(items).ptr(), nullptr));
}

void Capture::take_apart(nb::handle result, const Value& value, std::vector<nb::object>& arrays) {
  if (value.kind == Value::Kind::array) arrays[value.array] = nb::borrow(result);
  for (size_t i = 0; i < value.items.size(); ++i) {
    take_apart(nb::object(result[i]), value.items[i], arrays);
  }
}

nb::object Capture::replay(const Inputs& inputs) const {
  if (calls_.empty() && result_.kind == Value::Kind::array) {
    return nb::borrow(&inputs.arrays[result_.array]->ob_base);
  }
  const DefaultFloatMode float_mode;
  if (!calls_.empty()) begin_call(this_thread, name_of(calls_[0].function));
  std::vector<nb::object> arrays(array_count_), sequences;
  for (size_t i = 0; i < inputs.arrays.size(); ++i) {
    arrays[i] = nb::borrow(&inputs.arrays[i]->ob_base);
  }
  for (const Call& call : calls_) {
    SmallVector<PyObject*, 8> args;
    for (const Value& arg : call.args) {
      args.push_back(arg.kind == Value::Kind::constant ? arg.constant.ptr()
                     : arg.kind == Value::Kind::array
                         ? arrays[arg.array].ptr()
                         : sequences.emplace_back(build(arg, arrays)).ptr());
    }
    const RawCall raw{args.data(), call.positional, call.keywords.ptr()};
    take_apart(call.body->call(raw, inputs.modes), call.result, arrays);
    sequences.clear();
    for (const size_t dropped : call.last_uses) arrays[dropped].reset();
  }
  return build(result_, arrays);
}

}  // namespace plait
