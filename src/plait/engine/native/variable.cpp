#include "engine/native/variable.h"

namespace plait {
namespace {

// Up to this size, one small malloc for both header and data beats a visit to the pool.
constexpr int64_t kEmbeddedBytes = 512;

}  // namespace

Variable* Variable::for_array(Memory& memory, int64_t bytes) {
  if (bytes > kEmbeddedBytes || &memory != &host_pool) {
    return new Variable(nullptr, bytes, &memory);
  }
  auto* block = static_cast<char*>(operator new(sizeof(Variable) + kAlignment + bytes));
  char* end_of_header = block + sizeof(Variable);
  char* data = end_of_header + -reinterpret_cast<uintptr_t>(end_of_header) % kAlignment;
  return new (block) Variable(data, bytes, nullptr);
}

Variable* Variable::for_foreign_array(char* data, int64_t bytes, Kept owner) {
  auto* variable = new Variable(data, bytes, nullptr);
  variable->owner_ = std::move(owner);
  return variable;
}

Variable* Variable::bare() { return new Variable(nullptr, 0, nullptr); }

void Variable::destroy() {
  if (memory_ && data_) memory_->release(data_, bytes_);
  this->~Variable();
  operator delete(this);
}

void Variable::join(Access& access) {
  access.queued = true;
  access.granted = access.writes() ? !first_ : writes_.load(std::memory_order_relaxed) == 0;
  access.earlier = last_;
  (last_ ? last_->later : first_) = &access;
  last_ = &access;
  if (access.writes()) add(writes_, 1);
  add(accesses_, 1);
}

}  // namespace plait
