// The process in which `host_device.py` runs kernels. It does as it is asked, until the pipe
// closes.
#include <dlfcn.h>

#include <string>

#include "shim.h"

namespace {

void receive(void* bytes, size_t size) {
  if (size != 0 && std::fread(bytes, size, 1, stdin) != 1) std::_Exit(0);
}

size_t receive_word() {
  size_t word;
  receive(&word, sizeof word);
  return word;
}

template <class Bytes>
Bytes receive_sized() {
  Bytes bytes(receive_word(), 0);
  receive(bytes.data(), bytes.size());
  return bytes;
}

void send(const void* bytes, size_t size) {
  std::fwrite(bytes, 1, size, stdout);
  std::fflush(stdout);
}

shim::Kernel receive_kernel() {
  void* const library = dlopen(receive_sized<std::string>().c_str(), RTLD_NOW);
  if (!library) shim::require(false, dlerror());
  return static_cast<const shim::Kernel*>(dlsym(library, "kernels"))[receive_word()];
}

void launch() {
  const shim::Kernel kernel = receive_kernel();
  const size_t blocks = receive_word();
  const size_t threads = receive_word();
  const bool backwards = receive_word();
  shim::Arguments arguments(receive_word());
  for (auto& argument : arguments) argument = receive_sized<std::vector<char>>();
  cuda_on_host::run_grid(blocks, threads, backwards, [&] { kernel(arguments); });
}

}  // namespace

int main() {
  enum Request : size_t { kAllocate, kUpload, kDownload, kLaunch };
  for (;;) {
    switch (receive_word()) {
      case kAllocate: {
        void* const address = std::malloc(receive_word());
        send(&address, sizeof address);
        break;
      }
      case kUpload: {
        const auto address = reinterpret_cast<void*>(receive_word());
        receive(address, receive_word());
        send("", 1);
        break;
      }
      case kDownload: {
        const auto address = reinterpret_cast<const void*>(receive_word());
        send(address, receive_word());
        break;
      }
      case kLaunch: launch(); send("", 1);
    }
  }
}
