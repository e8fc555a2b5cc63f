// One task's use of one variable.
#pragma once

#include <algorithm>
#include <cstdint>

namespace plait {

class Variable;
struct Claim;
struct Task;

enum class Mode : uint8_t {
  read,
  update,     // writes, and depends on what was there
  overwrite,  // replaces the whole storage
  create,     // first write of a new array
};

// A run of bytes. In an access it is never empty: it reaches from the first byte of the array in
// its storage to the last.
struct Range {
  int64_t begin, end;

  bool operator==(const Range&) const = default;
  int64_t size() const { return end - begin; }
  Range shifted(int64_t offset) const { return {begin + offset, end + offset}; }
  bool meets(Range other) const { return begin < other.end && other.begin < end; }
  bool covers(Range other) const { return begin <= other.begin && other.end <= end; }
  Range with(Range other) const { return {std::min(begin, other.begin), std::max(end, other.end)}; }
};

inline constexpr Range kWhole{0, INT64_MAX};

struct Access {
  Variable* variable;
  int64_t offset;  // of the array in its storage, in bytes
  Range range;
  uint32_t slot;  // where the task's kernels look for the address
  Mode mode;

  // Its place in the variable's queue.
  bool queued;  // false for a task's further accesses to the same variable
  bool granted;
  Task* task;
  Access* earlier;
  Access* later;
  Claim* claim;  // null if it is ordered as if it used the whole storage

  bool writes() const { return mode != Mode::read; }
  bool needs_old_data() const { return mode == Mode::read || mode == Mode::update; }
};

inline Access make_access(Variable* variable, int64_t offset, Range range, size_t slot, Mode mode) {
  return {variable, offset, range, static_cast<uint32_t>(slot), mode, false, false, {}, {}, {}, {}};
}

}  // namespace plait
