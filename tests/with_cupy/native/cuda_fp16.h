// As much of NVIDIA's header as CuPy's float16 uses.
#pragma once

struct __half_raw {
  unsigned short x;
};

struct half {
  _Float16 value;

  half() = default;
  half(Number auto number) : value(number) {}
  half(__half_raw raw) : value(same_bits<_Float16>(raw)) {}
  operator float() const { return value; }
  operator __half_raw() const { return same_bits<__half_raw>(value); }
};

inline unsigned short __half_as_ushort(half number) { return __half_raw(number).x; }
inline half __ushort_as_half(unsigned short bits) { return __half_raw{bits}; }
