// The plans of recent calls, in a table of fixed size. Guarded by the GIL.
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
  };

  static constexpr size_t kSets = 1024, kWays = 8;

  const Entry* find(const Key& key) const {
    const uint64_t hash = hash_words(key);
    const Set& set = sets_[hash % kSets];
    for (size_t way = 0; way < kWays; ++way) {
      const Entry* entry = set.entries[way].get();
      if (set.hashes[way] == hash && entry && std::ranges::equal(entry->key, key)) return entry;
    }
    return nullptr;
  }

  // When its set is full, the entry replaces the one that has been there longest.
  void insert(std::unique_ptr<Entry> entry) {
    const uint64_t hash = hash_words(entry->key);
    Set& set = sets_[hash % kSets];
    const size_t way = set.insertions++ % kWays;
    set.hashes[way] = hash;
    size_ += !set.entries[way];
    set.entries[way].swap(entry);  // the old one dies last, since that may run Python code
  }

  void clear() {
    for (Set& set : sets_) {
      for (auto& entry : set.entries) size_ -= std::exchange(entry, nullptr) != nullptr;
    }
  }

  size_t size() const { return size_; }

 private:
  struct Set {
    std::array<uint64_t, kWays> hashes{};
    std::array<std::unique_ptr<Entry>, kWays> entries;
    size_t insertions = 0;
  };

  std::array<Set, kSets> sets_;
  size_t size_ = 0;
};

}  // namespace plait
