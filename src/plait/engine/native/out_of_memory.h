// How the engine behaves when the system refuses memory, as it does under `ulimit -v`.
//
//   M1  A call is queued behind other tasks only if the system has room for all their arrays and
//       scratch at once. Otherwise it first waits for them. Tasks allocate when they start, in any
//       order, so without this a later task could hold the memory that an earlier one needs.
//   M2  An operator whose allocation fails all the same is tried once more, when all earlier tasks
//       have finished (`Scheduler::retry_when_oldest`). Only then does it fail.
//   M3  Bookkeeping does not fail halfway. When `new` finds no memory it draws on a reserve, and
//       the next call refills the reserve, after waiting for earlier tasks if it must. If it still
//       cannot, that call raises MemoryError before it has changed anything.
//
// A request for more than the machine's memory waits for nothing. It is usually a wrong shape, and
// the earlier tasks may be waiting for the caller.
#pragma once

#include <atomic>
#include <cstdint>

#include "engine/native/python.h"

namespace plait {

inline constinit std::atomic<bool> is_reserve_low = false;

// How much more memory calls may ask for before the system is asked about room again.
// Guarded by the GIL.
inline constinit int64_t bytes_until_room_check = 0;

void wait_for_memory_slowly(int64_t bytes);

// For a call that is about to allocate `bytes` of the host's pool, or to queue a task that will.
// It keeps M1 and M3, and so it may release the GIL and may raise.
inline void wait_for_memory(int64_t bytes) {
  bytes_until_room_check -= bytes;
  if (bytes_until_room_check < 0 || is_reserve_low.load(std::memory_order_relaxed)) [[unlikely]] {
    wait_for_memory_slowly(bytes);
  }
}

// For a caller whose allocation has failed. Returns false, at once, on a thread that must not wait.
bool wait_for_earlier_tasks();

void bind_out_of_memory(nb::module_& module);

}  // namespace plait
