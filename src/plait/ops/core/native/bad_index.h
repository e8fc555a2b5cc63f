// The one message for an index that is out of range, for every back end and for basic indexing.
#pragma once

#include <charconv>
#include <cmath>
#include <string>

#include "engine/native/failure.h"

namespace plait {

// With the fewest digits that identify it, and with an exponent only if it is enormous.
template <class T>
std::string index_text(T index) {
  if constexpr (std::is_integral_v<T>) {
    return std::to_string(index);
  } else {
    if (std::isnan(index)) return "nan";
    char text[64];
    const bool is_plain = std::fabs(index) >= 1e-4 && std::fabs(index) < 1e16;
    const auto format = is_plain ? std::chars_format::fixed : std::chars_format::general;
    return {text, std::to_chars(text, std::end(text), index, format).ptr};
  }
}

inline std::string bad_index_message(const std::string& index, int64_t axis, int64_t size) {
  return "index " + index + " is out of range for axis " + std::to_string(axis) + " of size " +
         std::to_string(size);
}

template <class T>
Fault bad_index(T index, int64_t axis, int64_t size) {
  return {"BoundsError", bad_index_message(index_text(index), axis, size)};
}

}  // namespace plait
