#include "engine/native/variable.h"

namespace plait {
namespace {

// Up to this size, one small malloc for both header and data beats a visit to the pool.
constexpr int64_t kEmbeddedBytes = 512;

}  // namespace

Variable* Variable::for_host_array(int64_t bytes) {
  if (bytes > kEmbeddedBytes) return new Variable(Kind::pooled, nullptr, bytes);
  auto* block = static_cast<char*>(operator new(sizeof(Variable) + kAlignment + bytes));
  char* end_of_header = block + sizeof(Variable);
  char* data = end_of_header + -reinterpret_cast<uintptr_t>(end_of_header) % kAlignment;
  return new (block) Variable(Kind::in_place, data, bytes);
}

Variable* Variable::for_foreign_array(char* data, int64_t bytes, Kept owner) {
  auto* variable = new Variable(Kind::in_place, data, bytes);
  variable->owner = std::move(owner);
  return variable;
}

Variable* Variable::for_gpu_array(int64_t bytes) {
  return new Variable(Kind::on_gpu, nullptr, bytes);
}

Variable* Variable::bare() { return new Variable(Kind::bare, nullptr, 0); }

void Variable::destroy() {
  if (kind_ == Kind::pooled && data_) host_pool.release(data_, bytes_);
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
