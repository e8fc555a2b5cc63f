// The plans of recent calls, limited both in number and in bytes. Guarded by the GIL.
#pragma once

#include <array>
#include <memory>

#include "ops/dispatch/native/plan.h"

namespace plait {

class PlanCache {
 public:
  struct Entry {
    std::vector<uint64_t> key;
    const Plan* plan;
    nb::object plan_object;
    // The key holds addresses, which must not be reused while it stands.
    std::shared_ptr<const Signature> signature;
    std::vector<nb::object> objects;
    std::vector<LayoutRef> layouts;
    int64_t bytes;  // an estimate, which includes the plan
  };

  static constexpr size_t kSets = 1024, kWays = 8;
  static constexpr int64_t kMostBytes = 32 << 20;

  const Entry* find(const Key& key) const {
    const uint64_t hash = hash_words(key);
    const Set& set = sets_[hash % kSets];
    for (size_t way = 0; way < kWays; ++way) {
      const Entry* entry = set.entries[way].get();
      if (set.hashes[way] == hash && entry && std::ranges::equal(entry->key, key)) return entry;
    }
    return nullptr;
  }

  // When its set is full, the entry replaces the one that has been there longest. While the cache
  // is over its limit in bytes, entries are evicted in the order of the table.
  void insert(std::unique_ptr<Entry> entry) {
    if (entry->bytes > kMostBytes / 2) return;
    while (bytes_ + entry->bytes > kMostBytes) {
      const size_t victim = evictions_++;
      replace(sets_[victim / kWays % kSets].entries[victim % kWays], nullptr);
    }
    const uint64_t hash = hash_words(entry->key);
    Set& set = sets_[hash % kSets];
    const size_t way = set.insertions++ % kWays;
    set.hashes[way] = hash;
    replace(set.entries[way], std::move(entry));
  }

  void clear() {
    for (Set& set : sets_) {
      for (auto& entry : set.entries) replace(entry, nullptr);
    }
  }

  size_t size() const { return size_; }

 private:
  struct Set {
    std::array<uint64_t, kWays> hashes{};
    std::array<std::unique_ptr<Entry>, kWays> entries;
    size_t insertions = 0;
  };

  // The old entry is destroyed last, since that may run Python code that uses the cache.
  void replace(std::unique_ptr<Entry>& slot, std::unique_ptr<Entry> entry) {
    if (entry) ++size_, bytes_ += entry->bytes;
    slot.swap(entry);
    if (entry) --size_, bytes_ -= entry->bytes;
  }

  std::array<Set, kSets> sets_;
  size_t size_ = 0, evictions_ = 0;
  int64_t bytes_ = 0;
};

}  // namespace plait
