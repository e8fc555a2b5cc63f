// A CUDA stream, and how the host follows its progress.
//
// Work on a stream is counted in *ticks*, so naming a point in it costs no event. An event is
// recorded only when another stream or the host must wait for a tick, and otherwise once in a
// while.
//
//   S1  An event's tick is read before the event is recorded, so it covers all the work up to that.
//   S2  Every tick is passed in the end, also after a device fault.
#pragma once

#include <map>
#include <string>

#include "engine/gpu/native/coroutines.h"
#include "engine/gpu/native/driver.h"

namespace plait::gpu {

class Device;
class Stream;

// The point in a stream after the work of one tick. With no stream, it has always been passed.
struct Position {
  Stream* stream;
  uint64_t tick;

  // Whether the host has seen the device get there.
  bool is_passed() const;
  // Whether, in addition, the coroutines that awaited it have run.
  bool is_settled() const;

  // Makes the host notice as soon as the device gets there, at the cost of an event.
  void hurry() const;

  // `co_await position.passed()` goes on in whichever thread notices.
  auto passed() const;
};

class Stream {
 public:
  // Zeroed device memory that the kernels on this stream use as counters, and leave zeroed.
  static constexpr size_t kCounterBytes = 1 << 16;

  // The device's context must be current. Throws a Fault.
  Stream(Device& device, std::string name, Address counters);
  void stop();

  // To be called after putting work on the stream. Returns the position after it, without blocking.
  Position advance();
  Position end() { return {this, issued_}; }

  // Holds back later work until `position`, which may be another device's. Throws a Fault.
  void wait_for(Position position);

  // The same for all that is on CUDA's default stream. An error is left for the next call to find.
  void wait_for_default_stream();

  // Looks at the device's progress without blocking. Returns whether it has more to do.
  bool poll();

  Device& device;
  const std::string name;
  const Address counters;
  StreamHandle handle = nullptr;

  // cuBLAS gives the same bits on every run only if each stream has a handle of its own.
  std::mutex blas_mutex;
  BlasHandle blas = nullptr;

 private:
  friend struct Position;

  struct Recorded {
    uint64_t tick;
    EventHandle event;
  };

  // These need `mutex_`.
  Status create_event();
  Status cover(uint64_t tick);

  void hurry(uint64_t tick);
  bool resume_at(uint64_t tick, std::coroutine_handle<> coroutine);
  void settle();
  void watch();

  std::mutex mutex_;
  std::atomic<uint64_t> issued_ = 0, passed_ = 0, settled_ = 0;
  std::deque<Recorded> recorded_;
  std::deque<EventHandle> spare_events_;
  EventHandle default_stream_event_;
  std::deque<std::pair<uint64_t, std::coroutine_handle<>>> waiting_;  // by tick
  std::map<const Stream*, uint64_t> waited_for_;

  std::mutex settling_;  // taken before `mutex_`

  std::condition_variable wake_watcher_;
  std::atomic<bool> is_watcher_idle_ = false;
  EventHandle watched_ = nullptr;  // which must not be recorded again meanwhile
  uint64_t urgent_ = 0;            // the host wants to hear of this tick at once
  bool is_stopped_ = false;
};

inline bool Position::is_passed() const { return !stream || stream->passed_ >= tick; }
inline bool Position::is_settled() const { return !stream || stream->settled_ >= tick; }

inline void Position::hurry() const {
  if (!is_passed()) stream->hurry(tick);
}

inline auto Position::passed() const {
  return suspend([position = *this](std::coroutine_handle<> coroutine) {
    return !position.is_passed() && position.stream->resume_at(position.tick, coroutine);
  });
}

}  // namespace plait::gpu
