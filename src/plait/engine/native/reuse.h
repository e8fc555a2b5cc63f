// Lets an element-wise result take over the memory of an input that nothing else will read.
#pragma once

#include "engine/native/task.h"

namespace plait {

// For a task that may lead a pass, once its members are known. Needs the scheduler's lock.
void reuse_dropped_inputs(Task& leader);

// For a pass whose tasks must run by themselves (F4). Nothing would order a result after another
// task's read of the same memory.
void undo_reuse(const Fusion& pass);

}  // namespace plait
