// A variable is anything that tasks are ordered on: an array's storage, or a bare `engine.Var`.
#pragma once

#include <pthread.h>

#include <atomic>
#include <cstdint>
#include <memory>

#include "engine/native/claims.h"
#include "engine/native/failure.h"
#include "engine/native/memory.h"

namespace plait {

namespace gpu {
struct Block;
}

// The unfinished accesses wait in submission order, and are granted from the front for as long as
// they go together: one write of the whole, or reads, or accesses to parts. Those last are ordered
// among themselves by their claims. No access costs more for the queue being long.
class Variable {
 public:
  // Data is allocated when the first writer starts, unless it is small enough to share our block.
  static Variable* for_host_array(int64_t bytes);
  // Its memory is the `block`, which it gets before its first writer is launched.
  static Variable* for_gpu_array(int64_t bytes);
  // Storage that `owner`, an object of another library, keeps alive.
  static Variable* for_foreign_array(char* data, int64_t bytes, Kept owner);
  static Variable* bare();
  void destroy() { operator delete(dismantle()); }
  // Destroys it and its data, and returns the memory of its header for the caller to free.
  void* dismantle();

  bool is_array() const { return kind_ != Kind::bare; }
  bool is_on_gpu() const { return kind_ == Kind::on_gpu; }
  char* data() const { return data_; }
  int64_t bytes() const { return bytes_; }
  // The memory that a host array of this size takes from the pool.
  static int64_t pool_bytes_for(int64_t bytes);
  int64_t footprint() const { return bytes_ + static_cast<int64_t>(sizeof(Variable)); }

  bool try_allocate() {
    return data_ || kind_ != Kind::pooled || (data_ = host_pool.allocate(bytes_));
  }
  void allocate() {
    if (!try_allocate()) throw out_of_memory(bytes_);
  }

  // If this has no memory yet, and `other` owns a block of its size, that becomes this one's.
  // `other` keeps the address, for as long as the task that makes this one still reads it.
  void take_memory(Variable& other);
  void return_memory(Variable& other);  // if it took it

  // These need no lock. Only the GIL's holder submits, so for that thread a true answer stays true.
  bool is_idle() const { return queued().accesses == 0; }
  bool would_grant(Mode mode) const {
    return mode == Mode::read ? queued().writes == 0 : is_idle();
  }
  bool is_free_for(Mode mode) const { return would_grant(mode) && !taint; }

  // The queue, guarded by the scheduler's lock.
  // `range` spans all the task's accesses to this variable. What it must wait for is counted in its
  // obstacles, and `on_cleared(task)` is called as each of those goes.
  void join(Access& access, Range range);
  template <class OnCleared>
  void leave(Access& access, OnCleared on_cleared);
  const Access* first() const { return first_; }
  const Access* last() const { return last_; }
  // Tasks whose end means that all queued writes of `range` are over, and with `readers_too` all
  // reads. The newest comes first. The cost does not depend on the tasks that use other bytes.
  std::vector<Task*> last_users(Range range, bool readers_too) const;

  // Guarded by the GIL: the Python objects that keep this alive.
  uint32_t handles = 1;  // arrays and Vars, which can submit more work
  uint32_t views = 0;    // NumPy arrays, which cannot
  Kept owner;            // of memory that is not ours to free

  std::atomic<gpu::Block*> block = nullptr;  // set once

  uint64_t trace_id = 0;  // guarded by the GIL, and given when a trace first sees it

  // Guarded by the GIL. The version counter counts the writes submitted so far, which lets autograd
  // detect that a saved value has been overwritten.
  uint64_t version = 0;
  const char* last_writer = "";
  pthread_t last_writer_thread{};
  void count_write(const char* writer) {
    ++version, last_writer = writer, last_writer_thread = pthread_self();
  }

  // Guarded by the scheduler's lock.
  bool in_backlog = false;  // no handle is left, so its memory is held for queued work
  bool orphaned = false;    // no view either, so the last task destroys it
  std::unique_ptr<Taint> taint;

 private:
  enum class Kind : uint8_t { bare, pooled, in_place, on_gpu };

  Variable(Kind kind, char* data, int64_t bytes) : kind_(kind), data_(data), bytes_(bytes) {}

  // One word, so that a thread which sees that a write is over also sees that its access is gone.
  struct alignas(8) Queued {
    uint32_t accesses, writes;
  };
  static_assert(std::atomic<Queued>::is_always_lock_free);

  Queued queued() const { return queued_.load(std::memory_order_acquire); }

  // Only ever changed under the lock, so there is no need for an atomic read-modify-write.
  void count_queued(const Access& access, int change) {
    const auto [accesses, writes] = queued_.load(std::memory_order_relaxed);
    queued_.store({accesses + change, writes + change * access.writes()},
                  std::memory_order_release);
  }

  bool can_grant(const Access& access) const;
  void count_granted(const Access& access, int change);

  Kind kind_;
  char* data_;
  int64_t bytes_;

  Access* first_ = nullptr;
  Access* last_ = nullptr;
  std::atomic<Queued> queued_ = Queued{};
  Access* first_waiting_ = nullptr;
  Access* last_whole_write_ = nullptr;
  uint32_t whole_reads_ = 0;
  uint32_t granted_whole_reads_ = 0, granted_part_writes_ = 0;
  std::unique_ptr<Claims> claims_;
};

inline bool Variable::can_grant(const Access& access) const {
  const auto writes_whole = [](const Access& each) { return each.writes() && !each.claim; };
  if (&access == first_) return true;
  if (writes_whole(access) || writes_whole(*first_)) return false;
  return access.writes() ? granted_whole_reads_ == 0 : access.claim || granted_part_writes_ == 0;
}

inline void Variable::count_granted(const Access& access, int change) {
  if (access.claim && access.writes()) granted_part_writes_ += change;
  if (!access.claim && !access.writes()) granted_whole_reads_ += change;
}

// Once the count of accesses reads zero, the GIL's holder may destroy a variable that is not
// orphaned. So that count is the last thing touched here.
template <class OnCleared>
void Variable::leave(Access& access, OnCleared on_cleared) {
  (access.earlier ? access.earlier->later : first_) = access.later;
  (access.later ? access.later->earlier : last_) = access.earlier;
  count_granted(access, -1);
  if (&access == last_whole_write_) last_whole_write_ = nullptr;
  whole_reads_ -= !access.claim && !access.writes();

  if (access.claim) {
    const std::unique_ptr<Claim> claim = claims_->remove(access.claim);
    for (Task* task : claim->waiting) on_cleared(*task);
  }
  while (first_waiting_ && can_grant(*first_waiting_)) {
    Access& next = *std::exchange(first_waiting_, first_waiting_->later);
    next.granted = true;
    count_granted(next, 1);
    on_cleared(*next.task);
  }
  count_queued(access, -1);
}

}  // namespace plait
