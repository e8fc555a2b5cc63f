// When and where one traced task ran. The times are read beside the work itself, so they owe
// nothing to the order that the scheduler believes in, and can be used to check it.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/native/failure.h"

namespace plait {

// Nanoseconds on the steady clock. Zero stands for "not yet".
using Instant = int64_t;

inline Instant instant_now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

struct TracedThread {
  // Needs no GIL.
  static const std::shared_ptr<TracedThread>& current();

  uint64_t number;            // never reused, unlike the system's
  Kept name;                  // guarded by the GIL; a worker has none
  const void* last_timeline;  // used by the thread alone
};

// It needs no lock of its own, and so adds none to a fork, nor any order between threads.
struct Timeline {
  struct Run {
    std::shared_ptr<TracedThread> thread;
    Instant start, end;
    int64_t pieces;
  };
  struct Launch {
    std::string stream;
    Instant time;
  };

  // For a piece of a kernel that this thread has just run.
  void add_piece(Instant start, Instant end);

  // For Python code. The run ends when the code returns or gives up its variables, if that is
  // sooner.
  void begin_run();
  void end_run();

  // Guarded by the scheduler's lock for a queued kernel or a GPU operator, and else by the GIL.
  std::vector<Run> runs;
  std::vector<Launch> launches;
  Instant launched = 0, finished = 0;

  uint64_t number = 0;  // of its task in the trace

  // Guarded by the scheduler's lock.
  std::optional<uint64_t> fused_into;  // the number of the task whose runs did its work
  Instant retired = 0;
  FailurePtr failure;
  bool failed_itself = false;
};

}  // namespace plait
