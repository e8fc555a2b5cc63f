// Finds two conflicting accesses to memory that nothing orders.
//
// It works on vector clocks, which come from the calls to the driver alone. So it reports a race
// whether or not the streams happen to run it in the wrong order.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/gpu/simulator/native/simulator.h"

namespace plait::gpu::simulator {

// A vector clock: a count of operations for each stream.
class Clock {
 public:
  uint64_t operator[](size_t stream) const { return stream < ticks_.size() ? ticks_[stream] : 0; }
  size_t size() const { return ticks_.size(); }
  uint64_t advance(size_t stream);
  void merge(const Clock& other);

 private:
  std::vector<uint64_t> ticks_;
};

// Which operation made an access.
struct Origin {
  std::string name;
  int device;
  size_t stream;
  uint64_t tick;    // its place in the stream, from 1
  uint64_t serial;  // its place among all operations, in the order of their launches
};

struct Access {
  std::shared_ptr<const Origin> origin;
  bool writes;

  std::string describe() const;
};

// The accesses to one allocation that a new one must come after, by byte range.
class History {
 public:
  using IsOrdered = std::function<bool(const Origin& earlier)>;
  struct Conflict {
    Access earlier;
    Address address;
  };

  std::optional<Conflict> find_conflict(const Touch& touch, const IsOrdered& is_ordered) const;
  void add(const Touch& touch, const std::shared_ptr<const Origin>& origin);

 private:
  struct Range {
    Address end;
    std::vector<Access> accesses;  // the last write, and each stream's last read since
  };
  using Ranges = std::map<Address, Range>;

  Ranges::iterator split_at(Address address);
  void forget_older_half();

  Ranges ranges_;  // disjoint, by first byte
};

}  // namespace plait::gpu::simulator
