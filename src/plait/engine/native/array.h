// The Python objects through which users name variables: Array, the base of every array class, and
// Var. Array is written against the C API because one is made and dropped in nearly every call.
#pragma once

#include "engine/native/layout.h"
#include "engine/native/scheduler.h"

namespace plait {

struct Array {
  PyObject ob_base;
  Variable* variable;
  const Layout* layout;
  int64_t offset;

  // For autograd: autograd/_writes.py explains how views follow the writes to their base.
  PyObject* origin;          // its place in the graph, or null
  Array* base;               // the array that a view was ultimately taken from, or else null
  uint32_t recorded_writes;  // a view's origin is stale if this differs from its base's
  bool is_detached : 1;      // it has no base, but may share its storage with an older array

  uint32_t uses : 31;  // by unfinished calls: see ArraysInUse

  static inline PyTypeObject* type = nullptr;

  static Array* from(nb::handle object) {
    // A class with this layout has it among its chain of bases, which is quicker than its MRO.
    for (PyTypeObject* base = Py_TYPE(object.ptr())->tp_base; base; base = base->tp_base) {
      if (base == type) return reinterpret_cast<Array*>(object.ptr());
    }
    return nullptr;
  }

  // A contiguous array on new storage, which is not allocated yet.
  static nb::object fresh(nb::handle array_class, const Layout& layout);

  // Another array on this one's storage, with the same base.
  nb::object view(nb::handle array_class, const Layout& layout, int64_t offset) const;

  const Array& base_or_self() const { return base ? *base : *this; }
  bool may_have_gradient() const { return origin || (base && base->origin); }

  bool is_whole_storage() const { return layout->bytes() == variable->bytes(); }

  // With no elements, it still follows the whole storage's order and failures.
  Range range() const {
    if (layout->span.size() == variable->bytes() || layout->size == 0) return kWhole;
    return layout->span.shifted(offset);
  }

  Access access(size_t slot, Mode mode) const {
    return make_access(variable, offset, mode == Mode::create ? kWhole : range(), slot, mode);
  }
};

// A call's arrays, which it owns. The call may let go of the GIL, and still rely on their variables
// and layouts, because `resize` and setting `shape` are refused while an array is listed here.
class ArraysInUse : public SmallVector<Array*, 8> {
 public:
  ArraysInUse() = default;
  explicit ArraysInUse(const Array& array) { add(array); }
  ArraysInUse(const ArraysInUse&) = delete;
  ~ArraysInUse() {
    for (Array* array : *this) {
      --array->uses;
      Py_DECREF(array);
    }
  }

  void add(const Array& given) {
    auto* array = const_cast<Array*>(&given);
    push_back(array);
    ++array->uses;
    Py_INCREF(array);
  }
};

class Var {
 public:
  Var() = default;
  Var(const Var&) = delete;
  ~Var() {
    --variable->handles;
    scheduler.release(*variable);
  }

  Variable* const variable = Variable::bare();
};

// The variable of an array or a Var, or else null.
Variable* variable_of(nb::handle object);

// Allocates host storage for a caller that is running Python, and so raises if there is no room.
void allocate_or_refuse(Variable& variable);

// An object that keeps the storage alive, but cannot submit work on it.
nb::object keep_for_view(Variable& variable);

// A NumPy array on allocated host storage, which it keeps alive. Nothing orders its use.
nb::object numpy_view(Variable& variable, const Layout& layout, int64_t offset, bool writable);

void bind_arrays(nb::module_& module);

}  // namespace plait
