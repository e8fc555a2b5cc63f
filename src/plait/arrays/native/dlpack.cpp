// DLPack's capsules, to and from the `Tensor` of ndarray/_dlpack.py. This is native because a
// deleter may be called on any thread, without the GIL, and even after Python has ended.
#include "arrays/native/dlpack.h"

#include <memory>
#include <type_traits>

#include "engine/native/kept.h"
#include "engine/native/layout.h"

namespace plait {
namespace {

// The three structures of DLPack's ABI, version 1.
struct Tensor {
  void* data;
  int32_t device_type, device_id;
  int32_t ndim;
  uint8_t code, bits;
  uint16_t lanes;
  int64_t* shape;
  int64_t* strides;  // in elements, or null if it is contiguous
  uint64_t byte_offset;
};

struct Unversioned {
  static constexpr const char* kName = "dltensor";
  static constexpr const char* kUsedName = "used_dltensor";

  Tensor tensor;
  void* context;
  void (*deleter)(Unversioned*);
};

struct Versioned {
  static constexpr const char* kName = "dltensor_versioned";
  static constexpr const char* kUsedName = "used_dltensor_versioned";

  uint32_t major = 1, minor = 0;
  void* context;
  void (*deleter)(Versioned*);
  uint64_t flags;
  Tensor tensor;
};

template <class Managed>
Managed* unused(nb::handle capsule) {
  if (!PyCapsule_IsValid(capsule.ptr(), Managed::kName)) return nullptr;
  return static_cast<Managed*>(PyCapsule_GetPointer(capsule.ptr(), Managed::kName));
}

template <class Managed>
void delete_unless_used(PyObject* capsule) {
  const nb::error_scope keep_current_error;  // a producer's deleter may run Python code
  Managed* managed = unused<Managed>(capsule);
  if (managed && managed->deleter) managed->deleter(managed);
}

template <class Managed>
nb::object capsule_of(Managed* managed) {
  return checked(PyCapsule_New(managed, Managed::kName, delete_unless_used<Managed>));
}

template <class Managed>
nb::object pack(nb::handle description, nb::handle owner) {
  struct Export {
    Managed managed;
    Dims shape, strides;
    Kept owner;
  };
  const auto field = [&](const char* name) { return nb::cast<uint64_t>(description.attr(name)); };
  std::unique_ptr<Export> made(new Export{{},
                                          dims_from(description.attr("shape")),
                                          dims_from(description.attr("strides")),
                                          Kept(owner.ptr())});
  Managed& managed = made->managed;
  managed.tensor = {reinterpret_cast<void*>(field("address")),
                    static_cast<int32_t>(field("device_type")),
                    static_cast<int32_t>(field("device_id")),
                    static_cast<int32_t>(made->shape.size()),
                    static_cast<uint8_t>(field("code")),
                    static_cast<uint8_t>(field("bits")),
                    static_cast<uint16_t>(field("lanes")),
                    made->shape.data(),
                    made->strides.data()};
  if constexpr (std::is_same_v<Managed, Versioned>) managed.flags = field("flags");
  managed.context = made.get();
  managed.deleter = [](Managed* self) { delete static_cast<Export*>(self->context); };
  nb::object capsule = capsule_of(&managed);
  made.release();
  return capsule;
}

nb::object fields_of(const Tensor& tensor, uint64_t flags) {
  const auto per_axis = [&](const int64_t* values) {
    nb::list items;
    for (int32_t axis = 0; axis < tensor.ndim; ++axis) items.append(values[axis]);
    return nb::tuple(items);
  };
  return nb::make_tuple(
      reinterpret_cast<uintptr_t>(tensor.data) + tensor.byte_offset, per_axis(tensor.shape),
      tensor.strides ? nb::object(per_axis(tensor.strides)) : nb::none(), tensor.code, tensor.bits,
      tensor.lanes, tensor.device_type, tensor.device_id, flags);
}

nb::object read_capsule(nb::handle capsule) {
  if (const auto* managed = unused<Unversioned>(capsule)) return fields_of(managed->tensor, 0);
  const auto* managed = unused<Versioned>(capsule);
  if (!managed) {
    refuse("SharingError", "this is no DLPack capsule, or it has been used, and each works once");
  }
  if (managed->major != 1) {
    refuse("SharingError", "the capsule is of DLPack " + std::to_string(managed->major) +
                               ", and only versions 0 and 1 are known");
  }
  return fields_of(managed->tensor, managed->flags);
}

// Marks a capsule as used, and returns the object that now keeps its memory alive.
template <class Managed>
nb::object take(nb::handle capsule) {
  nb::object owner = capsule_of(unused<Managed>(capsule));
  PyCapsule_SetName(capsule.ptr(), Managed::kUsedName);
  return owner;
}

}  // namespace

void bind_dlpack(nb::module_& module) {
  module.def("make_capsule", [](nb::handle description, nb::handle owner, bool versioned) {
    return (versioned ? pack<Versioned> : pack<Unversioned>)(description, owner);
  });
  module.def("read_capsule", read_capsule);
  module.def("take_capsule", [](nb::handle capsule) {
    read_capsule(capsule);  // another thread may have been quicker
    return (unused<Versioned>(capsule) ? take<Versioned> : take<Unversioned>)(capsule);
  });
}

}  // namespace plait
