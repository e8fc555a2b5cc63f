// A process that holds arrays and runs kernels on the host, as `host_device.py` asks through a
// pipe.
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

inline void receive(void* bytes, size_t size) {
  if (size != 0 && std::fread(bytes, size, 1, stdin) != 1) std::_Exit(0);
}

inline size_t receive_word() {
  size_t word;
  receive(&word, sizeof word);
  return word;
}

inline void send(const void* bytes, size_t size) {
  std::fwrite(bytes, 1, size, stdout);
  std::fflush(stdout);
}

// Does as `host_device.py` asks, until it closes the pipe.
inline void serve(const Kernel* kernels) {
  enum Request : size_t { upload, download, launch };
  for (;;) {
    switch (receive_word()) {
      case upload: {
        const size_t size = receive_word();
        void* const address = std::malloc(size);
        receive(address, size);
        send(&address, sizeof address);
        break;
      }
      case download: {
        const auto address = reinterpret_cast<const void*>(receive_word());
        send(address, receive_word());
        break;
      }
      case launch: {
        const Kernel kernel = kernels[receive_word()];
        const size_t blocks = receive_word();
        const size_t threads = receive_word();
        const bool backwards = receive_word();
        Arguments arguments(receive_word());
        for (auto& argument : arguments) {
          argument.resize(receive_word());
          receive(argument.data(), argument.size());
        }
        cuda_on_host::run_grid(blocks, threads, backwards, [&] { kernel(arguments); });
        send("", 1);
      }
    }
  }
}

}  // namespace shim
