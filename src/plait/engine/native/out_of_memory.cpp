#include "engine/native/out_of_memory.h"

#include <cstdlib>

#include "engine/native/calls.h"

namespace plait {
namespace {

// Each check for room asks for this much extra, so that small calls seldom need one.
constexpr int64_t kBytesBetweenRoomChecks = 16 << 20;

// Memory that is taken from malloc and never touched. It is freed a part at a time, because any
// thread may take what has been freed.
class Reserve {
 public:
  // Returns false if nothing is left.
  bool free_part() {
    for (size_t i = 0; i < parts_.size(); ++i) {
      if (void* part = parts_[i].exchange(nullptr)) {
        std::free(part);
        if (i >= kPartsUntilLow) is_reserve_low = true;
        return true;
      }
    }
    return false;
  }

  // Returns whether enough is now in reserve for calls to go on.
  bool refill() {
    size_t missing = parts_.size();
    for (; missing > 0; --missing) {
      std::atomic<void*>& slot = parts_[missing - 1];
      if (slot) continue;
      void* part = std::malloc(kPartBytes);
      if (!part) break;
      std::free(slot.exchange(part));  // another thread may be refilling too
    }
    return !(is_reserve_low = missing > kPartsUntilLow);
  }

 private:
  static constexpr size_t kPartBytes = 256 << 10;
  static constexpr size_t kPartsUntilLow = 8;  // the rest is for the tasks that are queued by then

  std::array<std::atomic<void*>, 32> parts_ = {};
};

constinit Reserve reserve;
constinit std::new_handler previous_handler = nullptr;

// `new` calls this, and tries again, for as long as it finds no memory. That holds for every
// library in the process, and theirs fail as they always did once nothing is left to free.
void on_failed_new() {
  if (host_pool.empty_cache() || reserve.free_part()) return;
  reserve.refill();  // the request may simply have been huge
  if (!previous_handler) throw std::bad_alloc();
  previous_handler();
}

}  // namespace

bool wait_for_earlier_tasks() {
  if (!may_be_throttled()) return false;
  const Blocked blocked("backlog");
  drain();
  return true;
}

void wait_for_memory_slowly(int64_t bytes) {
  bytes_until_room_check = std::max<int64_t>(bytes_until_room_check, 0);
  if (is_reserve_low) {
    host_pool.empty_cache();
    if (!reserve.refill()) {
      wait_for_earlier_tasks();
      host_pool.empty_cache();
      if (!reserve.refill()) refuse("AllocationError", "out of memory");
    }
  }

  if (exceeds_machine(bytes)) return;
  const Counters queued = scheduler.counters();
  const int64_t needed = queued.bytes_to_allocate + bytes;
  const bool has_plenty = host_pool.has_room(needed + kBytesBetweenRoomChecks);
  bytes_until_room_check = has_plenty ? kBytesBetweenRoomChecks : 0;
  if (!has_plenty && queued.pending > 0 && !host_pool.has_room(needed)) wait_for_earlier_tasks();
}

void bind_out_of_memory(nb::module_&) {
  reserve.refill();
  previous_handler = std::set_new_handler(on_failed_new);
}

}  // namespace plait
