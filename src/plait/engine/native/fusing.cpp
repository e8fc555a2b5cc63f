// How the scheduler brings tasks together for fusion. fusion.h says what a pass is.
//
// A task that could begin a pass is *held* when it is submitted, since the caller is probably in
// the middle of an expression. The held tasks are the newest ones. They are released by a task that
// cannot follow them, by any wait, or by a worker once the caller has submitted nothing for a
// while.
#include "engine/gpu/native/executor.h"
#include "engine/native/fusion.h"
#include "engine/native/reuse.h"
#include "engine/native/scheduler.h"

namespace plait {
namespace {

// How long held tasks wait for the next call, and how long if that call is running its rule.
constexpr auto kHoldTime = std::chrono::microseconds(100);
constexpr auto kHoldTimeWhilePlanning = std::chrono::milliseconds(2);

// Workers are idle while the caller makes the held calls, each of which takes about this many
// nanoseconds. So small tasks, which gain less from a long pass, are held in smaller numbers.
constexpr double kCallCost = 2000;
constexpr int kFewestHeld = 16;

// A pass may cost this many times as much as the part of it that somebody is waiting for.
constexpr double kLongestDetour = 3;

// A pass is *wide* if it has this much work for each thread, in nanoseconds. That is a few chunks.
// On a GPU, it is wide if it has as many tasks as it may.
constexpr double kWidePassCost = 200'000;

constexpr int kMostExamined = 4 * Fusion::kMostTasks;

Range ordered_range(const Access& access) { return access.claim ? access.claim->range : kWhole; }

// Whether every task that it has to wait for is `leader` or newer.
bool waits_only_for_pass(const Task& task, const Task& leader) {
  for (const Access& access : task.accesses) {
    if (!access.queued || (access.granted && !access.claim)) continue;
    int examined = 0;
    for (const Access* other = access.earlier; other; other = other->earlier) {
      if (++examined > kMostExamined) return false;
      const bool conflicts = (access.writes() || other->writes()) &&
                             ordered_range(access).meets(ordered_range(*other));
      if (conflicts && other->task->sequence < leader.sequence) return false;
    }
  }
  return true;
}

bool has_failed(const Access& access) { return access.variable->taint != nullptr; }

bool may_join(const Task& task, const Task& leader) {
  // A GPU's reduction that was ready at once has been started by its submitter.
  return task.may_fuse && task.state != Task::State::running && !task.is_held && !task.is_dormant &&
         !task.timeline == !leader.timeline && can_follow(*leader.program, *task.program) &&
         std::ranges::none_of(task.accesses, has_failed) && waits_only_for_pass(task, leader);
}

bool waits_only_for_held(const Accesses& accesses) {
  return std::ranges::all_of(accesses, [](const Access& access) {
    const Variable& variable = *access.variable;
    return variable.would_grant(access.mode) || variable.first()->task->is_held;
  });
}

}  // namespace

bool Scheduler::can_follow_held(const Program& program) const {
  if (held_.empty()) return false;
  const Program& first = *held_.front()->program;
  const double most = held_.front()->gpu_run ? Fusion::kMostGpuTasks
                                             : std::clamp<double>(first.cost / kCallCost,
                                                                  kFewestHeld, Fusion::kMostTasks);
  return static_cast<double>(held_.size()) < most &&
         held_.back()->program->fuses_as == Program::Fuses::elementwise &&
         can_follow(first, program);
}

bool Scheduler::extends_ready_pass(const Program& program, const Accesses& accesses) {
  const Lock held = lock();
  if (!are_held_ready_ || !can_follow_held(program) || !waits_only_for_held(accesses)) return false;
  // A caller is usually a full backlog ahead of a GPU. To slow it here would cut passes at random,
  // and each piece would need a kernel of its own.
  if (held_.front()->gpu_run) return true;
  int64_t allocated = backlog_;
  for (const Task* task : held_) {
    for (const Access& access : task->accesses) {
      const Variable& variable = *access.variable;
      if (access.mode == Mode::create && variable.in_backlog)
        allocated -= capped(variable.footprint());
    }
  }
  return allocated <= backlog_limit_ / 2;  // where a slowed caller would resume
}

void Scheduler::hold_while_planning() {
  const Lock held = lock();
  if (!held_.empty()) release_time_ = Clock::now() + kHoldTimeWhilePlanning;
}

// For a new task, before it joins its variables.
void Scheduler::hold_or_release(Task& task) {
  if (!task.may_fuse || !can_follow_held(*task.program)) release_held();
  if (!task.may_fuse || task.ticket) return release_held();
  if (held_.empty() && !task.may_lead()) return;
  are_held_ready_ = (held_.empty() || are_held_ready_) && waits_only_for_held(task.accesses);
  held_.push_back(&task);
  task.is_held = true;
  ++task.obstacles;
  release_time_ = Clock::now() + kHoldTime;
}

// The caller settles.
void Scheduler::release_held() {
  if (held_.empty()) return;
  for (Task* task : held_) {
    task->is_held = false;
    clear_obstacle(*task);
  }
  held_.clear();
  retire_listed();
}

// For a task that may lead a pass, and is about to start. Returns false if it is deferred instead.
//
// While a wide pass starts and ends, a thread has nothing to do. It would start on the rest of the
// expression, one task at a time, and store its temporaries. That fuses better afterwards.
bool Scheduler::begin_pass(Task& leader) {
  const auto is_temporary = [](const Access& access) {
    return access.mode == Mode::create && access.variable->orphaned;
  };
  if (wide_pass_ && wide_pass_->sequence < leader.sequence &&
      can_follow(*wide_pass_->program, *leader.program) &&
      std::ranges::any_of(leader.accesses, is_temporary)) {
    withdraw(leader);
    deferred_.push_back(&leader);
    return false;
  }
  const double cost = gather_members(leader);
  if (!leader.gpu_run) reuse_dropped_inputs(leader);
  if (wide_pass_ || !leader.fusion) return true;
  if (leader.gpu_run ? leader.fusion->tasks.size() == Fusion::kMostGpuTasks
                     : cost >= kWidePassCost * threads_) {
    wide_pass_ = &leader;
  }
  return true;
}

// The caller retires the tasks that this lists, and settles.
void Scheduler::release_deferred() {
  wide_pass_ = nullptr;
  for (Task* task : deferred_) clear_obstacle(*task);
  deferred_.clear();
}

// Makes a task that has not started wait for one more thing.
void Scheduler::withdraw(Task& task) {
  gpu_operators_ -= std::exchange(task.is_admitted_to_gpu, false);
  if (task.state == Task::State::offered && task.lane == Lane::kernel) {
    kernels_.erase(task);
    --open_pieces_;
  }
  task.state = Task::State::waiting;
  ++task.obstacles;
}

void Scheduler::clear_obstacle(Task& task) {
  if (--task.obstacles == 0 && !admit(task)) retiring_.push_back(&task);
}

// Returns the cost of the pass.
double Scheduler::gather_members(Task& leader) {
  if (!leader.newer || !may_join(*leader.newer, leader)) return leader.program->cost;

  auto fusion = std::make_shared<Fusion>();
  double cost = 0, allowed_cost = std::numeric_limits<double>::infinity();
  for (Task* task = &leader; task && !fusion->reduction; task = task->newer) {
    if (task != &leader && !may_join(*task, leader)) break;
    if (cost + task->program->cost > allowed_cost || !fusion->add(*task)) break;
    cost += task->program->cost;
    if (task->ticket) allowed_cost = std::min(allowed_cost, kLongestDetour * cost);
  }
  if (fusion->tasks.size() < 2) return leader.program->cost;

  fusion->find_registers();
  for (Task* member : fusion->members()) {
    withdraw(*member);
    member->leader = &leader;
    member->may_fuse = false;
  }
  leader.fusion = std::move(fusion);
  return cost;
}

// Lets the members go on: to retire if the leader has done their work, and else to run by
// themselves.
void Scheduler::release_members(Task& leader, bool are_computed) {
  for (Task* member : leader.fusion->members()) {
    member->leader = nullptr;
    member->is_computed_by_leader = are_computed;
    if (are_computed) {
      ++counters_.fused;
      ++(leader.gpu_run         ? counters_.on_gpus
         : leader.ran_on_worker ? counters_.on_workers
                                : counters_.on_waiters);
      if (std::exchange(member->gpu_run, nullptr)) member->suspended.destroy();
      if (member->timeline) member->timeline->fused_into = leader.timeline->number;
    }
    clear_obstacle(*member);
  }
  if (!leader.gpu_run) return;
  leader.fusion.reset();
  if (&leader == wide_pass_) release_deferred();
}

void Scheduler::disband(Task& leader) {
  const Lock held = lock();
  release_members(leader, /*are_computed=*/false);
  retire_listed();  // a task that was deferred for this pass may have been computed by another
  settle();
}

std::vector<Task*> Scheduler::release_to_caller(const Task* next) {
  const Lock held = lock();
  if (next && next->may_fuse && can_follow_held(*next->program)) return {};
  release_held();
  std::vector<Task*> ready = form_gpu_passes();
  settle();
  return ready;
}

// No worker keeps the time while all are busy, and a GPU must not wait for them.
void Scheduler::start_gpu_passes() {
  if (!held_.empty() && held_.front()->gpu_run && Clock::now() >= release_time_) release_held();
  for (Task* task : form_gpu_passes()) gpu::launcher.post(task->suspended);
}

// Returns the offered GPU operators that have not joined an older one's pass. They are now running.
std::vector<Task*> Scheduler::form_gpu_passes() {
  std::vector<Task*> starting;
  std::ranges::sort(offered_to_gpus_, {}, &Task::sequence);
  for (Task* task : offered_to_gpus_) {
    if (task->leader) continue;
    const bool may_lead = task->may_lead() && std::ranges::none_of(task->accesses, has_failed);
    if (may_lead && !begin_pass(*task)) continue;
    task->may_fuse = false;
    task->state = Task::State::running;
    starting.push_back(task);
  }
  offered_to_gpus_.clear();
  return starting;
}

}  // namespace plait
