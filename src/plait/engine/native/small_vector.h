// A vector that keeps its first few elements in place, so that a call allocates nothing for them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace plait {

template <class T, uint32_t InPlace>
class SmallVector {
  static_assert(std::is_trivial_v<T>);

 public:
  SmallVector() {}
  explicit SmallVector(size_t size) { resize(size); }
  SmallVector(const SmallVector& other) { *this = other; }
  ~SmallVector() { free_heap(); }

  SmallVector& operator=(const SmallVector& other) {
    resize(other.size());
    std::copy(other.begin(), other.end(), data_);
    return *this;
  }

  void push_back(const T& value) {
    if (size_ == capacity_) [[unlikely]] {
      grow(2 * size_t{capacity_});
    }
    data_[size_++] = value;
  }

  // New elements are left uninitialised.
  void resize(size_t size) {
    if (size > capacity_) [[unlikely]] {
      grow(size);
    }
    size_ = static_cast<uint32_t>(size);
  }

  size_t size() const { return size_; }
  T* data() { return data_; }
  T* begin() { return data_; }
  T* end() { return data_ + size_; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  T& operator[](size_t i) { return data_[i]; }
  const T& operator[](size_t i) const { return data_[i]; }

 private:
  [[gnu::noinline]] void grow(size_t capacity) {
    T* bigger = new T[capacity];
    std::copy(begin(), end(), bigger);
    free_heap();
    data_ = bigger;
    capacity_ = static_cast<uint32_t>(capacity);
  }

  void free_heap() {
    if (data_ != in_place_) delete[] data_;
  }

  T* data_ = in_place_;
  uint32_t size_ = 0;
  uint32_t capacity_ = InPlace;
  T in_place_[InPlace];
};

}  // namespace plait
