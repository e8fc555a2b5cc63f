// What `autograd.backward` and `autograd.grad` do with a pass, once Python has checked their
// arguments.
#include <unordered_set>

#include "autograd/native/backward.h"
#include "autograd/native/bindings.h"

namespace plait::autograd {
namespace {

// Whether only this object knows its storage, which it fills, and which is computed and has no
// failure. Whether a trace has seen it counts too, so that a trace does not depend on timing.
bool is_exchangeable(nb::handle object) {
  const Array& array = array_of(object);
  const Variable& variable = *array.variable;
  return Py_REFCNT(object.ptr()) == 1 && variable.handles == 1 && variable.views == 0 &&
         !variable.owner.get() && variable.trace_id == 0 && variable.is_free_for(Mode::update) &&
         variable.data() && array.is_whole_storage();
}

// Makes `value` the leaf's `grad` without a copy, if nothing could tell the difference. A value
// that is still queued may yet fail, and `grad` must then keep its elements.
bool take_over(Node& leaf, nb::object& value) {
  const bool fits = Array::from(value) && &layout_of(value) == &layout_of(leaf.grad);
  if (!fits || !is_exchangeable(leaf.grad) || !is_exchangeable(value)) return false;
  std::swap(leaf.grad, value);
  return true;
}

// Puts the gradients in their leaves and releases the graph. Ctrl-C lets all or none of it happen.
class Stores {
 public:
  Stores(BackwardPass& pass, nb::list head_grads, bool retains_graph)
      : pass_(pass), retains_graph_(retains_graph) {
    // A head gradient may have come through unchanged, and be some variable's `grad` itself.
    std::unordered_set<const Variable*> borrowed;
    for (nb::handle given : head_grads) {
      if (!given.is_none()) borrowed.insert(array_of(given).variable);
    }
    for (const BackwardPass::Visit& visit : pass.visits) {
      if (!visit.is_requested) continue;
      Node& leaf = visit.node;
      nb::object value = std::move(visit.totals[0].array);
      if (value && borrowed.contains(array_of(value).variable)) value = PLAIT_F(copy, value);
      if (leaf.grad_req == Node::GradReq::write) {
        // A view shares its storage with its base, which an alias lets go of.
        stores_.push_back({leaf, value ? alias(array_of(value)) : nb::int_(0)});
      } else if (value) {
        const Layout& grad = layout_of(leaf.grad);
        stores_.push_back(
            {leaf, PLAIT_F(as_in_context, as_dtype(value, grad.dtype), grad.context)});
      }
    }
  }

  void complete() {
    try {
      resume();
    } catch (const nb::python_error&) {
      const nb::object self = checked(PyCapsule_New(this, nullptr, nullptr));
      PLAIT_CORE(finish_despite_interrupts, checked(PyCFunction_New(&resume_method, self.ptr())));
      throw;
    }
  }

 private:
  struct Store {
    Node& leaf;
    nb::object value;
    std::optional<uint64_t> version = {};  // of `grad`, just before the first attempt
  };

  void resume() {
    for (; next_ < stores_.size(); ++next_) {
      auto& [leaf, value, version] = stores_[next_];
      if (leaf.grad_req == Node::GradReq::write && take_over(leaf, value)) continue;
      const nb::object grad = leaf.grad;
      const uint64_t now = array_of(grad).variable->version;
      if (version.value_or(now) != now) continue;  // it was stored before the interrupt
      version = now;
      if (leaf.grad_req == Node::GradReq::write) {
        PLAIT_F(assign, grad, value);
      } else {
        add_in_place(grad, value);
      }
    }
    if (!retains_graph_) pass_.release_graph();
  }

  static PyObject* resume_from_python(PyObject* self, PyObject*) {
    return entry_point([&] {
      static_cast<Stores*>(PyCapsule_GetPointer(self, nullptr))->resume();
      return nb::none();
    });
  }
  static inline PyMethodDef resume_method = {"resume", resume_from_python, METH_NOARGS, nullptr};

  const BackwardPass& pass_;
  const bool retains_graph_;
  std::vector<Store> stores_;
  size_t next_ = 0;
};

void backward(nb::list heads, nb::list head_grads, bool retains_graph) {
  BackwardPass pass(heads);
  pass.check();
  pass.run(head_grads);
  Stores(pass, head_grads, retains_graph).complete();
}

nb::list gradients(nb::list heads, nb::list head_grads, nb::list origins) {
  std::vector<nb::object> wanted;
  for (nb::handle origin : origins) wanted.push_back(checked_origin(origin));
  BackwardPass pass(heads, &wanted);
  pass.check();
  const auto& totals = pass.wanted_totals;
  if (const auto missing = std::ranges::find(totals, nullptr); missing != totals.end()) {
    refuse("AutogradError", "grad: the heads were not computed from variable " +
                                std::to_string(missing - totals.begin()));
  }
  pass.run(head_grads);
  nb::list found;
  for (const Total* total : totals) found.append(total->array ? total->array : nb::none());
  return found;
}

}  // namespace

void bind(nb::module_& core) {
  core_module = core.inc_ref();
  nb::module_ module = core.def_submodule("autograd");
  bind_graph(module);
  module.def("backward", backward);
  module.def("gradients", gradients);
  module.def("release_graph", [](nb::list heads) { BackwardPass(heads).release_graph(); });
}

}  // namespace plait::autograd
