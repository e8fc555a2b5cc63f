// The kernel tasks that have pieces to hand out, most urgent first.
#pragma once

#include <set>

#include "engine/native/task.h"

namespace plait {

struct Urgency {
  bool operator()(const Task* a, const Task* b) const {
    return a->priority != b->priority ? a->priority > b->priority : a->sequence < b->sequence;
  }
};
using TasksByUrgency = std::set<Task*, Urgency>;

// Most tasks become ready in the order of submission, or are the successor of an old task. Those go
// to an end of a sorted list, with no search and no allocation. The others go to a tree.
class ReadyQueue {
 public:
  // Null if it is empty.
  Task* front() const {
    if (others_.empty()) return first_;
    return first_ ? std::min(first_, *others_.begin(), Urgency{}) : *others_.begin();
  }

  void insert(Task& task) {
    const bool is_last = !last_ || Urgency{}(last_, &task);
    task.is_in_ready_list = is_last || Urgency{}(&task, first_);
    if (!task.is_in_ready_list) return void(others_.insert(&task));
    task.more_urgent = is_last ? last_ : nullptr;
    task.less_urgent = is_last ? nullptr : first_;
    link_from_before(task) = link_from_after(task) = &task;
  }

  // The task must be in the queue, with the priority that it had when it was inserted.
  void erase(Task& task) {
    if (!task.is_in_ready_list) return void(others_.erase(&task));
    link_from_before(task) = task.less_urgent;
    link_from_after(task) = task.more_urgent;
  }

 private:
  Task*& link_from_before(Task& task) {
    return task.more_urgent ? task.more_urgent->less_urgent : first_;
  }
  Task*& link_from_after(Task& task) {
    return task.less_urgent ? task.less_urgent->more_urgent : last_;
  }

  Task* first_ = nullptr;
  Task* last_ = nullptr;
  TasksByUrgency others_;
};

}  // namespace plait
