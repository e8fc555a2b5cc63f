// The way of a call: read the arguments, find their plan or ask Python for one, and launch it.
#include "ops/dispatch/native/function.h"
#include "ops/dispatch/native/plan_cache.h"
#include "ops/dispatch/native/recording.h"

namespace plait {
namespace {

constexpr int64_t kBytesPerKeyWord = 64;

PlanCache& plans = *new PlanCache;
int64_t plans_made = 0;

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
    if (!entry) return plan_and_launch(raw, modes);
    const nb::object keep_alive = entry->plan_object;  // the entry may go if the launch blocks
    return run(*entry->plan, arguments, modes);
  }

 private:
  [[gnu::noinline]] void read_signature() const {
    const nb::object found = plait::call(read_parameters_);
    const auto roles = nb::cast<nb::dict>(found[0]);
    Signature signature{
        {}, nb::cast<size_t>(found[1]), roles.contains("ctx") || roles.contains("device")};
    for (auto [parameter, role] : roles) {
      signature.parameters.push_back({nb::borrow(parameter), nb::cast<Role>(role)});
    }
    // Another thread may have got there first, and be using its own.
    if (!signature_) signature_ = std::make_shared<Signature>(std::move(signature));
  }

  nb::object run(const Plan& plan, const Arguments& arguments, const Modes& modes) const {
    if (plan.composition.is_valid()) return run_composition(plan, arguments);
    if (is_recorded(arguments, modes) && plan.derivative.is_valid()) {
      return launch_recorded(plan, arguments, array_class_);
    }
    return plan.launch(arguments, array_class_);
  }

  [[gnu::noinline]] nb::object plan_and_launch(const RawCall& given, const Modes& modes) const {
    scheduler.hold_while_planning();
    const nb::tuple frozen = freeze(given);
    const RawCall raw{PySequence_Fast_ITEMS(frozen.ptr()), given.positional, given.keywords};
    const Arguments arguments(*signature_, raw, modes);

    const nb::tuple described = arguments.for_rule(raw);
    SmallVector<PyObject*, 8> args;
    const nb::tuple counts = nb::make_tuple(arguments.arrays.size(), arguments.numbers.size());
    args.push_back(counts.ptr());
    for (nb::handle item : described) args.push_back(item.ptr());
    const nb::object plan_object =
        vectorcall(planner_, args.data(), raw.positional + 1, raw.keywords);
    if (!nb::isinstance<Plan>(plan_object)) {  // a function that takes this one call over
      return vectorcall(plan_object, given.args, given.positional, given.keywords);
    }
    const Plan& plan = nb::cast<const Plan&>(plan_object);
    ++plans_made;

    if (arguments.is_cacheable) remember(arguments, plan, plan_object);
    return run(plan, arguments, modes);
  }

  void remember(const Arguments& arguments, const Plan& plan, nb::handle plan_object) const {
    auto entry = std::make_unique<PlanCache::Entry>();
    entry->key.assign(arguments.key.begin(), arguments.key.end());
    entry->plan = &plan;
    entry->plan_object = nb::borrow(plan_object);
    entry->signature = signature_;
    for (PyObject* object : arguments.identities()) entry->objects.push_back(nb::borrow(object));
    for (const Array* array : arguments.arrays) entry->layouts.emplace_back(array->layout);
    // A composition's plan names no arrays, but its Python function keeps a Spec for each.
    entry->bytes = plan.footprint() + std::ssize(entry->key) * kBytesPerKeyWord;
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
      .value("target", Role::target);
  module.def("make_operator", make_operator);
  module.attr("PLAN_CACHE_CAPACITY") = PlanCache::kSets * PlanCache::kWays;
  module.def("forget_plans", [] { plans.clear(); });
  module.def("plans_made", [] { return plans_made; });
  module.def("plans_cached", [] { return plans.size(); });
}

}  // namespace plait
