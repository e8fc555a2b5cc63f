// The way of a call: read the arguments, get their plan, and launch it. The plan comes from the
// cache, or else from a template of the call's family, or else from the rule in Python.
#include <unordered_map>

#include "engine/native/callbacks.h"
#include "engine/native/calls.h"
#include "ops/dispatch/native/function.h"
#include "ops/dispatch/native/plan_cache.h"
#include "ops/dispatch/native/recording.h"
#include "ops/dispatch/native/template.h"

namespace plait {
namespace {

constexpr int64_t kBytesPerKeyWord = 64;

// A family's templates are in the cache, under its key followed by their number.
constexpr uint64_t kMostTemplates = 16;
constexpr size_t kMostSizes = 2048;

PlanCache& plans = *new PlanCache;
int64_t plans_made = 0, plans_resized = 0;
uint64_t first_traced = 8;
auto& rule_runs = *new std::unordered_map<uint64_t, uint64_t>;  // by the hash of a template's key

// A trace costs several runs of the rule, and may serve no later call. So it follows the
// `first_traced`th run for a family since its last template, and then each doubling of that count.
bool is_worth_tracing(const Key& family) {
  if (rule_runs.size() > PlanCache::kSets * PlanCache::kWays) rule_runs.clear();
  const uint64_t runs = ++rule_runs[hash_words(family)];
  return runs >= first_traced && std::has_single_bit(runs);
}

// Many sizes occur only once, and their plans would push others out of the cache.
bool was_seen_lately(const Key& key) {
  static std::array<uint64_t, 4096> hashes;
  const uint64_t hash = hash_words(key);
  return std::exchange(hashes[hash % hashes.size()], hash) == hash;
}

// Debug mode compares the rule's own kernel with its reference.
bool may_use_templates(const Modes& modes) { return checks_of(modes) == Checks::none; }

class Operator final : public Callable {
 public:
  Operator(nb::object planner, nb::object read_parameters, nb::object array_class)
      : planner_(std::move(planner)),
        read_parameters_(std::move(read_parameters)),
        array_class_(std::move(array_class)) {}

  nb::object call(const RawCall& raw, const Modes& modes) const override {
    if (!signature_) [[unlikely]] {
      read_signature();
    }
    const Arguments arguments(*signature_, raw, modes);
    const PlanCache::Entry* entry = arguments.is_cacheable ? plans.find(arguments.key) : nullptr;
    if (!entry) return resize_and_launch(raw, arguments, modes);
    const nb::object keep_alive = entry->plan_object;  // the entry may go if the launch blocks
    return run(*entry->plan, arguments, modes);
  }

 private:
  [[gnu::noinline]] void read_signature() const {
    const nb::object found = plait::call(read_parameters_);
    const auto roles = nb::cast<nb::dict>(found[0]);
    Signature signature{{},
                        nb::cast<size_t>(found[1]),
                        nb::cast<Role>(found[2]),
                        roles.contains("ctx") || roles.contains("device")};
    for (auto [parameter, role] : roles) {
      signature.parameters.push_back({nb::borrow(parameter), nb::cast<Role>(role)});
    }
    // Another thread may have got there first, and be using its own.
    if (!signature_) signature_ = std::make_shared<Signature>(std::move(signature));
  }

  nb::object run(const Plan& plan, const Arguments& arguments, const Modes& modes) const {
    if (plan.composition.is_valid()) return run_composition(plan, arguments, modes);
    if (is_recorded(arguments, modes) && plan.derivative.is_valid()) {
      return launch_recorded(plan, arguments, array_class_);
    }
    return plan.launch(arguments, array_class_);
  }

  [[gnu::noinline]] nb::object resize_and_launch(const RawCall& raw, const Arguments& arguments,
                                                 const Modes& modes) const {
    const bool is_eligible = arguments.is_cacheable && may_use_templates(modes);
    const std::optional<Plan> plan = is_eligible ? resize(raw, modes) : std::nullopt;
    if (!plan) return plan_and_launch(raw, modes);
    ++plans_resized;
    if (was_seen_lately(arguments.key)) remember(arguments, nb::cast(*plan), plan->footprint());
    return run(*plan, arguments, modes);
  }

  std::optional<Plan> resize(const RawCall& raw, const Modes& modes) const {
    Sizes sizes;
    Arguments family(*signature_, raw, modes, &sizes);
    family.key.push_back(0);
    for (uint64_t& number = *(family.key.end() - 1);; ++number) {
      const PlanCache::Entry* entry = plans.find(family.key);
      if (!entry) return {};
      const nb::object keep_alive = entry->plan_object;
      if (auto plan = static_cast<const Template*>(entry->plan)->instantiate(sizes)) return plan;
    }
  }

  nb::object plan_and_launch(const RawCall& given, const Modes& modes) const {
    scheduler.hold_while_planning();
    const nb::tuple frozen = freeze(given);
    const RawCall raw{PySequence_Fast_ITEMS(frozen.ptr()), given.positional, given.keywords};
    const Arguments arguments(*signature_, raw, modes);

    const nb::object plan_object = run_planner(nb::cast(Plan{}), raw, arguments);
    if (!nb::isinstance<Plan>(plan_object)) {  // a function that takes this one call over
      return vectorcall(plan_object, given.args, given.positional, given.keywords);
    }
    const Plan& plan = nb::cast<const Plan&>(plan_object);
    ++plans_made;

    if (arguments.is_cacheable) {
      remember(arguments, plan_object, plan.footprint());
      if (may_use_templates(modes)) trace(raw, arguments, modes);
    }
    return run(plan, arguments, modes);
  }

  // The planner fills `plan` in and returns it, or else returns a function.
  nb::object run_planner(nb::handle plan, const RawCall& raw, const Arguments& arguments,
                         nb::handle symbols = {}) const {
    const nb::tuple described = arguments.for_rule(raw, symbols);
    const nb::tuple counts = nb::make_tuple(arguments.arrays.size(), arguments.numbers.size());
    SmallVector<PyObject*, 8> args;
    args.push_back(plan.ptr());
    args.push_back(counts.ptr());
    for (nb::handle item : described) args.push_back(item.ptr());
    return vectorcall(planner_, args.data(), raw.positional + 2, raw.keywords);
  }

  void trace(const RawCall& raw, const Arguments& arguments, const Modes& modes) const {
    Sizes sizes;
    Arguments family(*signature_, raw, modes, &sizes);
    if (sizes.size() == 0 || sizes.size() > kMostSizes) return;
    family.key.push_back(0);
    uint64_t& number = *(family.key.end() - 1);
    while (plans.find(family.key)) ++number;
    if (number == kMostTemplates || !is_worth_tracing(family.key)) return;

    const nb::object traced = nb::cast(Template{}), trace = plait::call(python.Trace, traced);
    nb::list values;
    for (const int64_t size : sizes) values.append(size);
    Template& result = nb::cast<Template&>(traced);
    bool is_planned = false;
    try {
      is_planned =
          run_planner(traced, raw, arguments, plait::call(trace.attr("inputs"), values)).is(traced);
      if (is_planned) result.write_recipes();
    } catch (const nb::python_error& error) {
      is_planned = false;
      if (!error.matches(trace.attr("needs_real_integers"))) {
        plait::call(trace.attr("finish"));
        throw;
      }
    }
    // A Size that is still alive may be in a place where no recipe replaces it.
    if (!plait::call(trace.attr("finish")).is(Py_True) || !is_planned) return;

    rule_runs.erase(hash_words(family.key));  // so that it soon comes back if it is evicted
    if (!plans.find(family.key)) remember(family, traced, result.footprint());
  }

  void remember(const Arguments& arguments, nb::handle plan_object, int64_t bytes) const {
    auto entry = std::make_unique<PlanCache::Entry>();
    entry->key.assign(arguments.key.begin(), arguments.key.end());
    entry->plan = &nb::cast<const Plan&>(plan_object);
    entry->plan_object = nb::borrow(plan_object);
    entry->signature = signature_;
    for (PyObject* object : arguments.identities()) entry->objects.push_back(nb::borrow(object));
    for (const Array* array : arguments.arrays) entry->layouts.emplace_back(array->layout);
    // A composition's plan names no arrays, but its Python function may keep a Spec for each.
    entry->bytes = bytes + std::ssize(entry->key) * kBytesPerKeyWord;
    plans.insert(std::move(entry));
  }

  mutable std::shared_ptr<const Signature> signature_;
  nb::object planner_, read_parameters_;
  nb::object array_class_;
};

nb::object make_operator(nb::str name, nb::object planner, nb::object read_parameters,
                         nb::object array_class) {
  return make_function(std::move(name),
                       std::make_unique<Operator>(std::move(planner), std::move(read_parameters),
                                                  std::move(array_class)));
}

}  // namespace

void bind_operators(nb::module_& module) {
  nb::enum_<Role>(module, "Role")
      .value("attribute", Role::attribute)
      .value("operand", Role::operand)
      .value("target", Role::target)
      .value("shape", Role::shape)
      .value("label", Role::label);
  module.def("make_operator", make_operator);
  module.attr("PLAN_CACHE_CAPACITY") = PlanCache::kSets * PlanCache::kWays;
  module.def("forget_plans", [] {
    rule_runs.clear();
    plans.clear();
  });
  module.def("plans_made", [] { return plans_made; });
  module.def("plans_resized", [] { return plans_resized; });
  module.def("swap_first_traced", [](uint64_t runs) { return std::exchange(first_traced, runs); });
  module.def("plans_cached", [] { return plans.size(); });
}

}  // namespace plait
