// The storages whose memory another library knows, by address. So memory that comes in twice, or
// goes out and comes back, gets one variable. Being listed does not keep a storage alive.
#pragma once

#include <cstdint>
#include <vector>

namespace plait {

class Variable;

struct SharedStorage {
  Variable* variable;
  uintptr_t start;
};

// These two are for the GIL's holder, who gets a handle to each storage that meets the addresses.
void add_shared(const SharedStorage& storage);
std::vector<SharedStorage> find_shared(uintptr_t start, uintptr_t end);

// For a variable with an owner, as it is destroyed.
void forget_shared(Variable& variable);

}  // namespace plait
