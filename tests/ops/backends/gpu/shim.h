// Calls a kernel with the bytes of its arguments, as the driver does.
#pragma once

#include <vector>

#include "cuda_on_host.h"

namespace shim {

using cuda_on_host::require;

using Arguments = std::vector<std::vector<char>>;
using Kernel = void (*)(const Arguments&);

template <class T>
T unpack(const std::vector<char>& bytes) {
  require(bytes.size() == sizeof(T), "an argument is not as wide as its parameter");
  T value;
  std::memcpy(&value, bytes.data(), sizeof(T));
  return value;
}

template <class... Parameters>
void call(void (*function)(Parameters...), const Arguments& given) {
  require(given.size() == sizeof...(Parameters), "the number of arguments is wrong");
  [&]<size_t... i>(std::index_sequence<i...>) {
    function(unpack<Parameters>(given[i])...);
  }(std::index_sequence_for<Parameters...>{});
}

template <auto function>
void entry(const Arguments& given) {
  call(function, given);
}

}  // namespace shim
