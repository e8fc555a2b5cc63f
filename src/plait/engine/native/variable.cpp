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

int64_t Variable::pool_bytes_for(int64_t bytes) {
  return bytes > kEmbeddedBytes ? HostPool::block_bytes(bytes) : 0;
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

void Variable::take_memory(Variable& other) {
  if (kind_ != Kind::pooled || data_ || other.kind_ != Kind::pooled || other.bytes_ != bytes_)
    return;
  if (!other.data_ || other.owner.get())
    return;  // with an owner, another library knows the address
  data_ = other.data_;
  other.kind_ = Kind::in_place;
}

void Variable::return_memory(Variable& other) {
  if (!data_ || data_ != other.data_) return;
  data_ = nullptr;
  other.kind_ = Kind::pooled;
}

void* Variable::dismantle() {
  if (owner.get()) forget_shared(*this);
  if (kind_ == Kind::pooled && data_) host_pool.release(data_, bytes_);
  if (block) gpu::release(*block);
  this->~Variable();
  return this;
}

void Variable::join(Access& access, Range range) {
  if (range != kWhole) {
    if (!claims_) claims_ = std::make_unique<Claims>();
    access.claim = claims_->add(range, access.writes(), *access.task);
  }
  if (!access.claim && access.writes()) {
    last_whole_write_ = &access;
    if (claims_) claims_->forget();
  }
  whole_reads_ += !access.claim && !access.writes();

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

std::vector<Task*> Variable::last_users(Range range, bool readers_too) const {
  std::vector<Task*> users;
  if (last_whole_write_) users.push_back(last_whole_write_->task);
  if (claims_) claims_->find_users(range, readers_too, users);
  uint32_t reads_left = readers_too ? whole_reads_ : 0;
  for (const Access* access = last_; reads_left > 0 && access != last_whole_write_;
       access = access->earlier) {
    if (access->claim || access->writes()) continue;
    users.push_back(access->task);
    --reads_left;
  }
  std::ranges::sort(users, std::greater{}, &Task::sequence);
  return users;
}

}  // namespace plait
