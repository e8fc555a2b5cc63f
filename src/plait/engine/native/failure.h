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

// Submission numbers order tasks, and date the raising of failures against them.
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
  Fault fault;   // of a kernel or of the engine, or else
  Kept replica;  // of a closure's exception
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

  // Whether the failure was still unraised when task `task` was submitted. The answer does not
  // depend on when it is asked, which keeps timing out of it.
  bool is_news_to(Sequence task) const {
    return task < std::min(raised_at, overflow ? overflow->raised_at : kNever);
  }
};

using FailurePtr = std::shared_ptr<Failure>;

// Keeps `failures` sorted by age.
void insert_by_age(std::vector<FailurePtr>& failures, const FailurePtr& failure);

// The failures that a variable carries. Each is on the bytes that its task was to write: only tasks
// that meet those are ordered with it, so only for them is the outcome free of timing.
class Taint {
 public:
  // Adds what stops `task` from reading those bytes to `found`.
  void collect(Sequence task, Range range, std::vector<FailurePtr>& found) const;
  bool is_ruined(Range range) const;
  bool is_empty() const { return ruins_.empty() && missed_.empty(); }

  // The data there is invalid until the storage is overwritten whole.
  void ruin(Range range, const FailurePtr& failure);
  // The data there is intact, but a write did not happen.
  void miss_write(Sequence task, Range range, const std::vector<FailurePtr>& failures);

 private:
  struct Mark {
    FailurePtr failure;
    Range range;
  };
  static void add(std::vector<Mark>& marks, Mark mark);

  std::vector<Mark> ruins_, missed_;
};

// The failures that have not been raised.
class Ledger {
 public:
  static constexpr size_t kListed = 100;

  // A closure's exception holds its frames, and through them the failed arrays. If those held it
  // in turn, nothing could free the cycle. So only the ledger has the original, until it is raised.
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
  Kept claim(const FailurePtr& failure, Sequence now);

  // Marks the failures of the tasks before `horizon` as raised.
  Report claim_all(Sequence horizon, Sequence now);

  // A forked child does not answer for the tasks that it inherited.
  void disown(Sequence now);

  const std::vector<Entry>& entries() const { return entries_; }
  int64_t unlisted() const { return overflow_->count; }

 private:
  std::vector<Entry> entries_;
  std::shared_ptr<Overflow> overflow_ = std::make_shared<Overflow>();
  Sequence first_owned_ = 0;
};

}  // namespace plait
