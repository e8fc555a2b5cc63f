#include "engine/native/trace.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <pthread.h>

#include "engine/native/callbacks.h"
#include "engine/native/calls.h"

namespace plait {

struct Blocked::Record {
  std::string reason;
  CallSite site;
  std::shared_ptr<TracedThread> thread;
  Instant start, end;
};

namespace {

// A thread's pieces of one task count as one run if they follow each other this closely, or if the
// task has this many runs already. So a record stays small however large the kernel is.
constexpr Instant kLongestGap = 20'000;
constexpr size_t kMostRuns = 64;

using Handle = std::shared_ptr<TracedThread>;

const pthread_key_t thread_key = [] {
  pthread_key_t key;
  pthread_key_create(&key, [](void* thread) { delete static_cast<Handle*>(thread); });
  return key;
}();

// It never keeps an array alive: that would change the memory use that is being observed.
struct TaskRecord {
  struct Use {
    uint64_t storage;
    int64_t offset;
    Mode mode;
    LayoutRef layout;  // null for a Var
  };

  uint64_t number;
  std::string name;
  const char* lane;
  double cost;
  std::vector<Use> uses;
  CallSite site;
  std::shared_ptr<TracedThread> submitter;
  Instant queued;
  std::shared_ptr<Timeline> timeline;  // the only part that the task shares
};

// Looks in `threading`'s table directly, because no bytecode may run here.
const std::shared_ptr<TracedThread>& current_python_thread() {
  const std::shared_ptr<TracedThread>& thread = TracedThread::current();
  if (thread->name.get()) return thread;
  PyObject* known =
      PyDict_GetItem(python.threads.ptr(), nb::int_(PyThread_get_thread_ident()).ptr());
  const nb::str unknown("thread");
  thread->name = Kept((known ? nb::getattr(known, "_name", unknown) : nb::object(unknown)).ptr());
  return thread;
}

const char* lane_name(Lane lane) {
  static constexpr const char* kNames[] = {"reference", "closure", "kernel", "gpu"};
  return kNames[static_cast<size_t>(lane)];
}

nb::tuple row_of(const TracedThread& thread) {
  return nb::make_tuple(thread.number, nb::handle(thread.name.or_none()));
}

nb::tuple row_of(const TaskRecord::Use& use) {
  static constexpr const char* kModes[] = {"read", "update", "overwrite", "create"};
  const char* mode = kModes[static_cast<size_t>(use.mode)];
  if (!use.layout)
    return nb::make_tuple(use.storage, 0, 1, mode, nb::none(), nb::none(), nb::none());
  const Layout& layout = *use.layout;
  return nb::make_tuple(use.storage, use.offset + layout.span.begin, use.offset + layout.span.end,
                        mode, layout.shape_tuple, layout.dtype, layout.context);
}

nb::tuple row_of(const TaskRecord& task) {
  const Timeline now = scheduler.with_ledger([&](Ledger&, Sequence) { return *task.timeline; });
  nb::list uses, runs, launches;
  for (const TaskRecord::Use& use : task.uses) uses.append(row_of(use));
  for (const Timeline::Run& run : now.runs) {
    runs.append(nb::make_tuple(row_of(*run.thread), run.start, run.end, run.pieces));
  }
  for (const auto& [stream, time] : now.launches) launches.append(nb::make_tuple(stream, time));
  const nb::object failure = now.failure ? nb::cast(FailureHandle{now.failure}) : nb::none();
  return nb::make_tuple(task.number, task.name, task.lane, describe(task.site), uses,
                        row_of(*task.submitter), task.queued, runs, launches, now.launched,
                        now.finished, now.retired, failure, now.failed_itself, task.cost,
                        now.fused_into);
}

nb::tuple row_of(const Blocked::Record& wait) {
  return nb::make_tuple(wait.reason, describe(wait.site), row_of(*wait.thread), wait.start,
                        wait.end);
}

// Keeps the first `limit` records, and counts the rest.
template <class Record>
struct Log {
  void add(const std::shared_ptr<Record>& record) {
    if (records.size() < limit) return records.push_back(record);
    ++dropped;
  }

  // Making a row can run a finaliser, which may add to the log.
  nb::list rows() const {
    nb::list result;
    for (size_t i = 0, count = records.size(); i < count; ++i) result.append(row_of(*records[i]));
    return result;
  }

  size_t limit;
  size_t dropped = 0;
  std::vector<std::shared_ptr<Record>> records;
};

struct Trace;
std::vector<Trace*>& traces_on = *new std::vector<Trace*>;

struct Trace {
  explicit Trace(size_t limit) : tasks{limit}, waits{limit} {}
  ~Trace() { stop(); }

  void start() {
    stop();
    traces_on.push_back(this);
    is_tracing = true;
  }

  void stop() {
    std::erase(traces_on, this);
    is_tracing = !traces_on.empty();
  }

  // Nothing is known of the tasks that were dropped, so then it waits for every task.
  void wait() const {
    if (tasks.dropped > 0) return void(drain());
    for (size_t i = tasks.records.size(); i-- > 0;) {
      const Timeline& timeline = *tasks.records[i]->timeline;
      wait_until([&] { return timeline.retired != 0; });
    }
    graveyard.clear();
  }

  Log<TaskRecord> tasks;
  Log<Blocked::Record> waits;
};

std::shared_ptr<TaskRecord> record_task(const Program& program, const char* lane,
                                        const Accesses& accesses, SlotArrays arrays,
                                        Instant queued) {
  static uint64_t tasks_seen = 0, storages_seen = 0;
  auto record = std::make_shared<TaskRecord>(tasks_seen++, program.name, lane, program.cost);
  record->uses.reserve(accesses.size());
  for (const Access& access : accesses) {
    uint64_t& storage = access.variable->trace_id;
    if (storage == 0) storage = ++storages_seen;
    const Array* array = arrays[access.slot - kFirstArraySlot];
    record->uses.push_back({storage, access.offset, access.mode, array ? array->layout : nullptr});
  }
  record->submitter = current_python_thread();
  record->queued = queued;
  record->timeline = std::make_shared<Timeline>();
  record->timeline->number = record->number;
  for (Trace* trace : traces_on) trace->tasks.add(record);
  return record;
}

nb::list unfinished_tasks(size_t limit) {
  static constexpr const char* kStates[] = {"waiting", "ready", "ready", "running", "waiting"};
  nb::list rows;
  for (const Scheduler::Unfinished& task : scheduler.unfinished(limit)) {
    nb::list in_its_way;
    for (const Sequence older : task.in_its_way) in_its_way.append(older);
    rows.append(nb::make_tuple(
        task.sequence, task.name, lane_name(task.lane), describe(task.site),
        task.is_launched ? "launched" : kStates[static_cast<size_t>(task.state)], in_its_way));
  }
  return rows;
}

}  // namespace

// Not a `thread_local` with a destructor. Another thread frees a loaded library's thread storage,
// and ThreadSanitizer cannot see that this comes after the destructor.
const std::shared_ptr<TracedThread>& TracedThread::current() {
  static std::atomic<uint64_t> count = 0;
  auto* thread = static_cast<Handle*>(pthread_getspecific(thread_key));
  if (!thread) {
    thread = new Handle(std::make_shared<TracedThread>(count++));
    pthread_setspecific(thread_key, thread);
  }
  return *thread;
}

void Timeline::add_piece(Instant start, Instant end) {
  const std::shared_ptr<TracedThread>& thread = TracedThread::current();
  const bool is_unbroken = std::exchange(thread->last_timeline, this) == this;
  const auto last = std::ranges::find(runs.rbegin(), runs.rend(), thread, &Run::thread);
  if (last != runs.rend() &&
      ((is_unbroken && start - last->end < kLongestGap) || runs.size() >= kMostRuns)) {
    last->end = end;
    ++last->pieces;
  } else {
    runs.push_back({thread, start, end, 1});
  }
}

void Timeline::begin_run() { runs.push_back({current_python_thread(), instant_now(), 0, 1}); }

void Timeline::end_run() {
  if (!runs.empty() && runs.back().end == 0) runs.back().end = instant_now();
}

void trace_submission(Task& task, SlotArrays arrays) {
  const auto record =
      record_task(*task.program, lane_name(task.lane), task.accesses, arrays, instant_now());
  record->site = {Kept(task.site.code.get()), task.site.instruction};
  task.timeline = record->timeline;
}

void trace_inline(const Program& program, const Accesses& accesses, SlotArrays arrays,
                  Instant start) {
  const Instant end = instant_now();
  const auto record = record_task(program, "inline", accesses, arrays, start);
  record->timeline->add_piece(start, end);
  record->timeline->retired = end;
  record->site = find_call_site();  // last, since it can run a finaliser that submits
}

void Blocked::begin(const char* reason) {
  record_ = std::make_shared<Record>(reason, find_call_site(), current_python_thread());
  record_->start = instant_now();
  for (Trace* trace : traces_on) trace->waits.add(record_);
}

void Blocked::end() { record_->end = instant_now(); }

void bind_trace(nb::module_& module) {
  nb::class_<Trace>(module, "Trace")
      .def(nb::init<size_t>())
      .def("start", &Trace::start)
      .def("stop", &Trace::stop)
      .def("wait", &Trace::wait)
      .def("tasks", [](const Trace& trace) { return trace.tasks.rows(); })
      .def("waits", [](const Trace& trace) { return trace.waits.rows(); })
      .def_prop_ro("dropped",
                   [](const Trace& trace) { return trace.tasks.dropped + trace.waits.dropped; });

  module.def("trace_clock", instant_now);
  module.def("trace_thread", [] { return row_of(*current_python_thread()); });
  module.def("unfinished_tasks", unfinished_tasks);
  module.def("call_blocking", [](const char* reason, nb::handle function, nb::args args) {
    const Blocked blocked(reason);
    return apply(function, args);
  });
}

}  // namespace plait
