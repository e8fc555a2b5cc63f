// CUDA copies asynchronously only from and to pinned memory. So the host's data goes through a few
// pinned buffers, in parts, and the host fills or empties one while the device copies another.
#include "ops/backends/gpu/native/copies.h"

#include <cstring>

namespace plait::gpu {
namespace {

// A longer memcpy moves to the copier thread, so that it does not delay the caller or the launcher.
constexpr int64_t kMaxInlineCopy = 128 << 10;

using Buffer = PinnedBuffers::Buffer;

class Copy : public Stage {
 public:
  Copy(int from_location, Operand from, int to_location, Operand to, int64_t bytes)
      : from_location_(from_location),
        to_location_(to_location),
        from_(from),
        to_(to),
        bytes_(bytes) {}

 protected:
  static StreamPosition enqueue(OperatorRun& run, int location, Address to, Address from,
                                int64_t bytes) {
    return run.enqueue(location, [=](Stream& stream) {
      stream.device.check(stream.device.driver.cuMemcpyAsync(to, from, bytes, stream.handle),
                          "cuMemcpyAsync");
    });
  }
  static Address address_of(const Buffer& buffer) {
    return reinterpret_cast<Address>(buffer.get());
  }

  int from_location_, to_location_;
  Operand from_, to_;
  int64_t bytes_;
};

class Upload final : public Copy {
  using Copy::Copy;

  Async execute(OperatorRun& run) const override {
    Device& device = run.stream(to_location_).device;
    PinnedBuffers& buffers = device.uploads.for_size(bytes_);
    const auto* source = reinterpret_cast<const char*>(from_.in(run, kOnHost));
    for (int64_t done = 0; done < bytes_; done += buffers.buffer_bytes) {
      const int64_t bytes = std::min(buffers.buffer_bytes, bytes_ - done);
      Buffer buffer;
      co_await buffers.acquire(buffer);
      if (bytes > kMaxInlineCopy) co_await device.copier.enter();
      run.check_devices();
      std::memcpy(buffer.get(), source + done, bytes);
      run.begin_writing();
      const StreamPosition copied =
          enqueue(run, to_location_, to_.in(run, to_location_) + done, address_of(buffer), bytes);
      if (&buffers == &device.uploads.large) copied.expedite();
      keep_until(copied, std::move(buffer));
    }
  }

  static Detached keep_until(StreamPosition position, Buffer buffer) {
    co_await position.reached();
    buffer.reset();
  }
};

class Download final : public Copy {
  using Copy::Copy;

  Async execute(OperatorRun& run) const override {
    PinnedBuffers& buffers = run.stream(from_location_).device.downloads.for_size(bytes_);
    // Each chunk in flight holds a copy of `unfinished`. The signal is set when the last is
    // released.
    const auto all_stored = std::make_shared<Signal>();
    std::shared_ptr<void> unfinished(nullptr, [all_stored](void*) { all_stored->set(); });
    std::exception_ptr error;
    try {
      for (int64_t done = 0; done < bytes_; done += buffers.buffer_bytes) {
        const int64_t bytes = std::min(buffers.buffer_bytes, bytes_ - done);
        Buffer buffer;
        co_await buffers.acquire(buffer);
        const StreamPosition copied = enqueue(run, from_location_, address_of(buffer),
                                              from_.in(run, from_location_) + done, bytes);
        copied.expedite();
        Async stored = store(run, copied, std::move(buffer), done, bytes);
        if (done + bytes == bytes_) {
          co_await stored;
        } else {
          detach(std::move(stored), unfinished);
        }
      }
    } catch (const Fault&) {
      error = std::current_exception();
    }
    unfinished.reset();
    co_await all_stored->wait();
    if (error) std::rethrow_exception(error);
    run.check_devices();
  }

  Async store(OperatorRun& run, StreamPosition copied, Buffer buffer, int64_t offset,
              int64_t bytes) const {
    co_await copied.reached();
    if (copied.stream->device.has_failed()) co_return;
    run.begin_writing();
    std::memcpy(reinterpret_cast<char*>(to_.in(run, kOnHost)) + offset, buffer.get(), bytes);
  }

  static Detached detach(Async part, std::shared_ptr<void> unfinished) {
    co_await part;
    unfinished.reset();
  }
};

// This needs no peer access: without it, CUDA goes through the host.
class PeerCopy final : public Copy {
  using Copy::Copy;

  Async execute(OperatorRun& run) const override {
    run.begin_writing();
    enqueue(run, to_location_, to_.in(run, to_location_), from_.in(run, from_location_), bytes_);
    co_return;
  }
};

}  // namespace

std::shared_ptr<const Stage> copy_stage(int from_location, Operand from, int to_location,
                                        Operand to, int64_t bytes) {
  if (from_location == kOnHost)
    return std::make_shared<Upload>(from_location, from, to_location, to, bytes);
  if (to_location == kOnHost)
    return std::make_shared<Download>(from_location, from, to_location, to, bytes);
  return std::make_shared<PeerCopy>(from_location, from, to_location, to, bytes);
}

}  // namespace plait::gpu
