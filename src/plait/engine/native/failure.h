// Late failures: what went wrong, which variables carry it, and whether the user has seen it.
// All mutable state here is guarded by the scheduler's lock.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "engine/native/access.h"
#include "engine/native/kept.h"

namespace plait {

// Tasks are numbered in submission order. The time when a failure was raised is on the same scale.
using Sequence = uint64_t;
inline constexpr Sequence kNever = UINT64_MAX;

// Thrown by a kernel. `error_class` names one of Plait's Python error classes.
struct Fault {
  std::string error_class;
  std::string message;
};

Fault out_of_memory(int64_t bytes);

struct Cause {
  std::string task_name;
  CallSite site;
  Fault fault;   // if a kernel or the engine failed
  Kept replica;  // a copy of the exception, if a closure raised
};

// The failures beyond those that the ledger lists. They are counted, and raised, together.
struct Overflow {
  int64_t count = 0;
  Sequence raised_at = kNever;
};

struct Failure {
  std::shared_ptr<const Cause> cause;
  Sequence sequence;
  Sequence raised_at = kNever;
  std::shared_ptr<Overflow> overflow = nullptr;
  std::string exit_report = {};  // written while Python can still format it

  // Whether the failure was still unraised when task `task` was submitted. The answer is the same
  // whenever it is asked, so it does not depend on timing.
  bool was_unraised_at(Sequence task) const {
    return task < std::min(raised_at, overflow ? overflow->raised_at : kNever);
  }
};

using FailurePtr = std::shared_ptr<Failure>;

// Keeps `failures` sorted by age.
void insert_by_age(std::vector<FailurePtr>& failures, const FailurePtr& failure);

// The failures that a variable carries. Each applies only to the bytes that its task was to write.
// A task on other bytes is not ordered with the failed one, so its outcome would depend on timing.
class Taint {
 public:
  // Adds to `found` the failures that stop `task` from reading `range`.
  void collect(Sequence task, Range range, std::vector<FailurePtr>& found) const;
  bool is_invalid(Range range) const;
  bool is_empty() const { return invalid_.empty() && missed_.empty(); }

  // The data there is invalid until the storage is overwritten whole.
  void invalidate(Range range, const FailurePtr& failure);
  // The data there is intact, but a write did not happen.
  void add_missed_write(Sequence task, Range range, const std::vector<FailurePtr>& failures);

 private:
  struct FailedRange {
    FailurePtr failure;
    Range range;
  };
  static void add(std::vector<FailedRange>& ranges, FailedRange failed);

  std::vector<FailedRange> invalid_, missed_;
};

// The failures that have not been raised.
class Ledger {
 public:
  static constexpr size_t kListed = 100;

  // Once raised, a closure's exception holds frames that may hold the failed arrays. If those held
  // it in turn, nothing could free the cycle. So only the ledger has the original, until then.
  struct Entry {
    FailurePtr failure;
    Kept original;
  };
  struct Report {
    std::vector<Entry> entries;  // oldest first
    int64_t unlisted = 0;
  };

  void record(FailurePtr failure, Kept original = {});

  // Marks one failure as raised, and returns its original exception if that is still held.
  Kept mark_raised(const FailurePtr& failure, Sequence now);

  // Marks the failures of the tasks before `horizon` as raised.
  Report mark_all_raised(Sequence horizon, Sequence now);

  // A forked child does not report the failures of the tasks that it inherited.
  void forget_inherited(Sequence now);

  const std::vector<Entry>& entries() const { return entries_; }
  int64_t unlisted() const { return overflow_->count; }

 private:
  std::vector<Entry> entries_;
  std::shared_ptr<Overflow> overflow_ = std::make_shared<Overflow>();
  Sequence first_owned_ = 0;
};

}  // namespace plait
