// How an array lies in its storage. Equal layouts are one object, so a pointer can stand for one
// in the plan cache's key. Guarded by the GIL.
#pragma once

#include <bit>
#include <span>

#include "engine/native/access.h"
#include "engine/native/device.h"
#include "engine/native/python.h"
#include "engine/native/small_vector.h"

namespace plait {

inline constexpr size_t kMaxAxes = 32;

using Dims = SmallVector<int64_t, 6>;

Dims dims_from(nb::handle sequence);
nb::tuple tuple_from(const Dims& dims);

// The bytes that an array spans, counted from its first element. With no elements it spans none.
Range byte_span(const Dims& shape, const Dims& strides, int64_t itemsize);

inline uint64_t hash_words(std::span<const uint64_t> words) {
  uint64_t hash = 0;
  for (const uint64_t word : words) hash = (std::rotl(hash, 26) ^ word) * 0x9E3779B97F4A7C15;
  return hash ^ (hash >> 32);
}

void bind_layouts(nb::module_& module);

class LayoutRef;

class Layout {
 public:
  // Strides are in bytes. `dtype` is the one NumPy dtype object that Plait uses for its type.
  static LayoutRef get(const Dims& shape, Dims strides, nb::handle dtype, nb::handle context);

  // From the attributes of the same names.
  static LayoutRef of(nb::handle description);

  void inc_ref() const { ++references_; }
  void dec_ref() const {
    if (--references_ == 0) delete this;
  }

  int64_t bytes() const { return size * itemsize; }

  Dims shape, strides;
  nb::object dtype, context, shape_tuple;
  Device* device;
  int64_t itemsize, size;
  Range span;  // from `byte_span`

 private:
  Layout() = default;
  ~Layout();

  uint64_t hash_ = 0;
  mutable int64_t references_ = 0;
};

// Like a shared_ptr, without the atomic operations that the GIL makes needless.
class LayoutRef {
 public:
  LayoutRef(const Layout* layout = nullptr) : layout_(layout) {
    if (layout_) layout_->inc_ref();
  }
  LayoutRef(const LayoutRef& other) : LayoutRef(other.layout_) {}
  LayoutRef& operator=(const LayoutRef&) = delete;
  ~LayoutRef() {
    if (layout_) layout_->dec_ref();
  }

  explicit operator bool() const { return layout_; }
  const Layout& operator*() const { return *layout_; }
  const Layout* operator->() const { return layout_; }

 private:
  const Layout* layout_;
};

}  // namespace plait
