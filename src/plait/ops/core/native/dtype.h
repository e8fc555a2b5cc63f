// The element types, and the conversions between them.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <stdexcept>
#include <type_traits>

#include "engine/native/numpy.h"
#include "engine/native/python.h"

namespace plait {

enum class DType : uint8_t {
  float16,
  float32,
  float64,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  boolean,
  complex64,
  complex128
};

inline bool is_complex(DType dtype) { return dtype > DType::boolean; }

inline DType dtype_from(nb::handle numpy_dtype) {
  if (PyArray_DescrCheck(numpy_dtype.ptr())) {
    switch (reinterpret_cast<PyArray_Descr*>(numpy_dtype.ptr())->type_num) {
      case NPY_FLOAT16: return DType::float16;
      case NPY_FLOAT32: return DType::float32;
      case NPY_FLOAT64: return DType::float64;
      case NPY_INT8: return DType::int8;
      case NPY_INT16: return DType::int16;
      case NPY_INT32: return DType::int32;
      case NPY_INT64: return DType::int64;
      case NPY_UINT8: return DType::uint8;
      case NPY_UINT16: return DType::uint16;
      case NPY_UINT32: return DType::uint32;
      case NPY_UINT64: return DType::uint64;
      case NPY_BOOL: return DType::boolean;
      case NPY_COMPLEX64: return DType::complex64;
      case NPY_COMPLEX128: return DType::complex128;
    }
  }
  throw std::invalid_argument("not one of Plait's dtypes: " + show(numpy_dtype));
}

// IEEE binary16, for storage only. It converts to float exactly.
struct Half {
  uint16_t bits;

  // Rounds to nearest, ties to even. Going through float would round twice.
  static Half from(double value) {
    const auto sign = static_cast<uint16_t>(std::signbit(value) ? 0x8000 : 0);
    const double size = std::fabs(value);
    uint64_t rest;
    if (!(size < 65520)) {
      rest = std::isnan(size) ? 0x7E00 : 0x7C00;
    } else if (size < 0x1p-14) {
      rest = std::bit_cast<uint64_t>(size + 0x1p28) & 0x7FF;  // that sum's last place is 2^-24
    } else {
      const uint64_t wide = std::bit_cast<uint64_t>(size) - (uint64_t{1023 - 15} << 52);
      rest = (wide + (uint64_t{1} << 41) - 1 + ((wide >> 42) & 1)) >> 42;
    }
    return {static_cast<uint16_t>(sign | rest)};
  }

  operator float() const {
    const uint32_t rest = bits & 0x7FFF;
    const float size = rest < 0x400    ? static_cast<float>(rest) * 0x1p-24f
                       : rest < 0x7C00 ? std::bit_cast<float>((rest << 13) + ((127 - 15) << 23))
                                       : std::bit_cast<float>((rest << 13) | 0x7F800000);
    return bits & 0x8000 ? -size : size;
  }
};

// A closure can leave any byte in a bool array, which C++'s own bool would not survive.
struct Bool {
  uint8_t byte;
  operator bool() const { return byte != 0; }
};

template <class T>
concept Floating = std::is_floating_point_v<T> || std::is_same_v<T, Half>;

// The built-in type that holds a T's value.
template <class T>
using Value = std::conditional_t<std::is_same_v<T, Half>, float,
                                 std::conditional_t<std::is_same_v<T, Bool>, bool, T>>;

// A float becomes an integer by truncation, and NaN gives 0. A value out of range is first taken to
// the nearest int32, or int64 if the type has values that int32 lacks, and then wraps. But uint64
// has its own upper end. C++ leaves all those cases undefined.
template <class To, class From>
To convert(From element) {
  const Value<From> value = element;
  if constexpr (std::is_same_v<To, Bool>) {
    return {value != 0};
  } else if constexpr (std::is_same_v<To, Half>) {
    return Half::from(static_cast<double>(value));
  } else if constexpr (std::is_same_v<To, uint64_t> && Floating<From>) {
    if (value >= 0x1p63f) return value < 0x1p64f ? static_cast<To>(value) : ~To{0};
    return static_cast<To>(convert<int64_t>(element));
  } else if constexpr (std::is_integral_v<To> && Floating<From>) {
    using Wide = std::conditional_t<(std::numeric_limits<To>::digits > 31), int64_t, int32_t>;
    constexpr Wide lowest = std::numeric_limits<Wide>::min();
    constexpr auto limit = -static_cast<Value<From>>(lowest);
    if constexpr (sizeof(From) > sizeof(Wide)) {  // both ends are exact, and this is quicker
      const double above = value > -limit ? value : value == value ? -limit : 0;
      return static_cast<To>(static_cast<Wide>(above < limit - 1 ? above : limit - 1));
    }
    const Wide inside = static_cast<Wide>(std::fabs(value) < limit ? value : 0);
    return static_cast<To>(value >= limit ? ~lowest : value <= -limit ? lowest : inside);
  } else {
    return static_cast<To>(value);
  }
}

// Calls `body.operator()<T>()` with the C++ type of `dtype`. It refuses a complex dtype, so that
// kernels are not compiled for those.
template <class Body>
decltype(auto) with_type(DType dtype, Body body) {
  switch (dtype) {
    case DType::float16: return body.template operator()<Half>();
    case DType::float32: return body.template operator()<float>();
    case DType::float64: return body.template operator()<double>();
    case DType::int8: return body.template operator()<int8_t>();
    case DType::int16: return body.template operator()<int16_t>();
    case DType::int32: return body.template operator()<int32_t>();
    case DType::int64: return body.template operator()<int64_t>();
    case DType::uint8: return body.template operator()<uint8_t>();
    case DType::uint16: return body.template operator()<uint16_t>();
    case DType::uint32: return body.template operator()<uint32_t>();
    case DType::uint64: return body.template operator()<uint64_t>();
    case DType::boolean: return body.template operator()<Bool>();
    case DType::complex64:
    case DType::complex128: break;
  }
  refuse("UnsupportedError", "it does not take complex numbers");
}

inline int64_t itemsize_of(DType dtype) {
  if (is_complex(dtype)) return dtype == DType::complex64 ? 8 : 16;
  return with_type(dtype, []<class T>() { return int64_t{sizeof(T)}; });
}

}  // namespace plait
