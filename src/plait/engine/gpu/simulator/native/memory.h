// The memory of all simulated devices, and pinned memory. The machine's lock guards it.
#pragma once

#include <deque>
#include <map>
#include <set>

#include "engine/gpu/simulator/native/race_checker.h"

namespace plait::gpu::simulator {

struct Allocation : Extent {
  std::string name;
  History history;
  bool is_freed = false;
  uint64_t freed_at = 0;  // operations with a lower serial number were launched before that
};

class Memory {
 public:
  // The bytes are 0xFF, which is NaN in every float type. Returns 0 if the host has no room.
  Address allocate(size_t bytes, int device, const std::string& owner);

  // The memory is poisoned and stays mapped for a while, so that work which still uses it is
  // reported and harms nothing. `oldest_unfinished` and `now` are serial numbers of operations.
  void free(Allocation& allocation, uint64_t oldest_unfinished, uint64_t now);

  // The allocation, live or lately freed, that holds `address`.
  Allocation* find(Address address);

  size_t bytes_allocated(int device) { return bytes_allocated_[device]; }

  void add_foreign(Address address, size_t bytes) { foreign_.emplace(address, bytes); }
  void remove_foreign(Address address, size_t bytes);
  bool is_foreign(Address address, size_t bytes) const;

 private:
  std::map<Address, Allocation> allocations_;
  std::map<int, size_t> bytes_allocated_;
  std::deque<Allocation*> freed_;
  size_t freed_bytes_ = 0;
  size_t count_ = 0;
  std::multiset<std::pair<Address, size_t>> foreign_;
};

}  // namespace plait::gpu::simulator
