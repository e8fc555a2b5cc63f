// A variable is anything that tasks are ordered on: an array's storage, or a bare `engine.Var`.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "engine/native/failure.h"
#include "engine/native/memory.h"

namespace plait {

class Variable;
struct Task;

enum class Mode : uint8_t {
  read,
  update,     // writes, and depends on what was there
  overwrite,  // replaces the whole storage
  create,     // first write of a new array
};

// One task's use of one variable, and its place in that variable's queue.
struct Access {
  Variable* variable;
  int64_t offset;  // of the array in its storage, in bytes
  uint32_t slot;   // where the task's kernels look for the address
  Mode mode;

  bool queued;  // false for a task's further accesses to the same variable
  bool granted;
  Task* task;
  Access* earlier;
  Access* later;

  bool writes() const { return mode != Mode::read; }
  bool needs_old_data() const { return mode == Mode::read || mode == Mode::update; }
};

inline Access make_access(Variable* variable, int64_t offset, size_t slot, Mode mode) {
  return {variable, offset, static_cast<uint32_t>(slot), mode, false, false, {}, {}, {}};
}

// The unfinished accesses wait in submission order. Those at the front are granted: one write, or
// a run of reads. Joining and leaving take constant time for each access, however long the queue.
class Variable {
 public:
  // Data is allocated when the first writer starts, unless it is small enough to share our block.
  static Variable* for_host_array(int64_t bytes);
  // Its memory is a Python object, the `owner`, which is made when a task first needs it.
  static Variable* for_gpu_array(int64_t bytes);
  // Storage that `owner`, an object of another library, keeps alive.
  static Variable* for_foreign_array(char* data, int64_t bytes, Kept owner);
  static Variable* bare();
  void destroy();

  bool is_array() const { return kind_ != Kind::bare; }
  bool is_on_gpu() const { return kind_ == Kind::on_gpu; }
  char* data() const { return data_; }
  int64_t bytes() const { return bytes_; }
  int64_t footprint() const { return bytes_ + static_cast<int64_t>(sizeof(Variable)); }

  // Throws a Fault if there is no room.
  void allocate() {
    if (data_ || kind_ != Kind::pooled) return;
    if (!(data_ = host_pool.allocate(bytes_))) throw out_of_memory(bytes_);
  }

  // These need no lock. Only the GIL's holder submits, so for that thread a true answer stays true.
  bool is_idle() const { return accesses_.load(std::memory_order_acquire) == 0; }
  bool would_grant(Mode mode) const {
    return (mode == Mode::read ? writes_ : accesses_).load(std::memory_order_acquire) == 0;
  }
  bool is_free_for(Mode mode) const { return would_grant(mode) && !taint; }

  // The queue, guarded by the scheduler's lock.
  void join(Access& access);
  template <class OnGrant>
  void leave(Access& access, OnGrant on_grant);
  const Access* first() const { return first_; }
  const Access* last() const { return last_; }
  uint64_t writes_submitted() const { return writes_finished_ + writes_; }
  uint64_t writes_finished() const { return writes_finished_; }

  // Guarded by the GIL: the Python objects that keep this alive.
  uint32_t handles = 1;  // arrays and Vars, which can submit more work
  uint32_t views = 0;    // NumPy arrays, which cannot
  Kept owner;            // of memory that is not ours to free

  uint64_t trace_id = 0;  // guarded by the GIL, and given when a trace first sees it

  // Guarded by the GIL: the writes called for so far, by which autograd tells that a value is gone.
  uint64_t version = 0;
  const char* last_writer = "";
  void count_write(const char* writer) { ++version, last_writer = writer; }

  // Guarded by the scheduler's lock.
  bool in_backlog = false;  // no handle is left, so its memory is held for queued work
  bool orphaned = false;    // no view either, so the last task destroys it
  std::unique_ptr<Taint> taint;

 private:
  enum class Kind : uint8_t { bare, pooled, in_place, on_gpu };

  Variable(Kind kind, char* data, int64_t bytes) : kind_(kind), data_(data), bytes_(bytes) {}

  // Only ever changed under the lock, so there is no need for an atomic read-modify-write.
  static void add(std::atomic<uint32_t>& count, int change) {
    count.store(count.load(std::memory_order_relaxed) + change, std::memory_order_release);
  }

  Kind kind_;
  char* data_;
  int64_t bytes_;

  Access* first_ = nullptr;
  Access* last_ = nullptr;
  std::atomic<uint32_t> accesses_ = 0;
  std::atomic<uint32_t> writes_ = 0;
  uint64_t writes_finished_ = 0;
};

// Once the count of accesses reads zero, the GIL's holder may destroy a variable that is not
// orphaned. So that count is the last thing touched here.
template <class OnGrant>
void Variable::leave(Access& access, OnGrant on_grant) {
  (access.earlier ? access.earlier->later : first_) = access.later;
  (access.later ? access.later->earlier : last_) = access.earlier;

  for (Access* next = first_; next && !next->granted; next = next->later) {
    if (next->writes() && next != first_) break;
    next->granted = true;
    on_grant(*next->task);
    if (next->writes()) break;
  }
  if (access.writes()) {
    ++writes_finished_;
    add(writes_, -1);
  }
  add(accesses_, -1);
}

}  // namespace plait
