#include "engine/native/variable.h"

#include "engine/gpu/native/block.h"
#include "engine/native/shared_storage.h"
#include "engine/native/task.h"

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
  if (owner.get()) forget_shared(*this);
  if (kind_ == Kind::pooled && data_) host_pool.release(data_, bytes_);
  if (block) gpu::release(*block);
  this->~Variable();
  operator delete(this);
}

void Variable::join(Access& access, Range range) {
  if (range != kWhole) {
    if (!claims_) claims_ = std::make_unique<Claims>();
    access.claim = claims_->add(range, access.writes(), *access.task);
  }
  if (claims_ && !access.claim && access.writes()) claims_->forget();

  access.queued = true;
  access.earlier = last_;
  (last_ ? last_->later : first_) = &access;
  last_ = &access;
  if ((access.granted = !first_waiting_ && can_grant(access))) {
    count_granted(access, 1);
  } else {
    ++access.task->obstacles;
    if (!first_waiting_) first_waiting_ = &access;
  }
  count_queued(access, 1);
}

}  // namespace plait
