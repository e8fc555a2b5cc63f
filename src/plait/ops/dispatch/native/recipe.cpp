#include "ops/dispatch/native/recipe.h"

#include "engine/native/callbacks.h"

namespace plait {
namespace {

constexpr int64_t kBytesPerItem = 512;  // with the object that it keeps alive

nb::handle recipe_class;

const Recipe* as_recipe(nb::handle object) {
  return object && object.type().is(recipe_class) ? nb::inst_ptr<Recipe>(object) : nullptr;
}

TracedSpec::Terms terms_from(nb::handle numbers) {
  TracedSpec::Terms terms;
  for (nb::handle number : numbers) terms.push_back(Term(number));
  return terms;
}

Dims values_of(const TracedSpec::Terms& terms, Registers registers) {
  Dims values;
  for (const Term term : terms) values.push_back(term.in(registers));
  return values;
}

struct OwnedObjects : SmallVector<PyObject*, 64> {
  ~OwnedObjects() {
    for (PyObject* object : *this) Py_DECREF(object);
  }
};

}  // namespace

Term::Term(nb::handle number)
    : is_register_(number.type().is(python.Size)),
      value_(nb::cast<int64_t>(is_register_ ? PLAIT_ATTRIBUTE(number, register) : number)) {}

TracedSpec::TracedSpec(nb::handle spec)
    : shape(terms_from(spec.attr("shape"))),
      strides(terms_from(spec.attr("strides"))),
      offset(spec.attr("offset")),
      slot(static_cast<size_t>(nb::cast<int64_t>(spec.attr("slot")))),
      dtype(spec.attr("dtype")),
      context(spec.attr("context")) {}

LayoutRef TracedSpec::layout_in(Registers registers) const {
  return Layout::get(values_of(shape, registers), values_of(strides, registers), dtype, context);
}

nb::object Recipe::resolve(nb::handle object, Registers registers) {
  const Recipe* recipe = as_recipe(object);
  return recipe ? recipe->make(registers) : nb::borrow(object);
}

int64_t Recipe::footprint_of(nb::handle object) {
  const Recipe* recipe = as_recipe(object);
  return recipe ? std::ssize(recipe->items_) * kBytesPerItem : 0;
}

Recipe::Position Recipe::add(Item item) {
  items_.push_back(std::move(item));
  return static_cast<Position>(items_.size() - 1);
}

nb::object Recipe::make(Registers registers) const {
  OwnedObjects made;
  for (const Item& item : items_) made.push_back(make_item(item, made, registers).release().ptr());
  if (result_ >= made.size()) throw std::logic_error("a recipe has no result");
  return nb::borrow(made[result_]);
}

inline nb::object Recipe::make_item(const Item& item, std::span<PyObject* const> made,
                                    Registers registers) const {
  switch (item.kind) {
    case Kind::constant: return item.object;
    case Kind::number: return checked(PyLong_FromLongLong(item.number.in(registers)));
    case Kind::spec: {
      NativeSpec& native = *nb::inst_ptr<NativeSpec>(item.object);
      native.shape = values_of(item.spec->shape, registers);
      native.strides = values_of(item.spec->strides, registers);
      native.offset = item.spec->offset.in(registers);
      return item.object;
    }
    case Kind::tuple: {
      nb::object tuple = checked(PyTuple_New(std::ssize(item.parts)));
      for (size_t at = 0; at < item.parts.size(); ++at) {
        PyTuple_SET_ITEM(tuple.ptr(), at, Py_NewRef(made[item.parts[at]]));
      }
      return tuple;
    }
    case Kind::list: {
      nb::list list;
      for (const Position part : item.parts) {
        const nb::handle value = made[part];
        const bool is_several = items_[part].kind == Kind::call && PyList_CheckExact(value.ptr());
        is_several ? list.extend(value) : list.append(value);
      }
      return list;
    }
    case Kind::call: break;
  }
  SmallVector<PyObject*, 12> args;
  for (const Position part : item.parts) args.push_back(made[part]);
  return vectorcall(item.object, args.data(), args.size(), nullptr);
}

void bind_recipes(nb::module_& module) {
  using enum Recipe::Kind;
  // nanobind's own conversion to a vector would end the process if it ran out of memory.
  static const auto add_with_parts = [](Recipe& self, Recipe::Item item, const nb::list& parts) {
    for (nb::handle part : parts) item.parts.push_back(nb::cast<Recipe::Position>(part));
    return self.add(std::move(item));
  };
  recipe_class =
      nb::class_<Recipe>(module, "Recipe", nb::is_final())
          .def(nb::init<>())
          .def_rw("result", &Recipe::result_)
          .def(
              "add_constant",
              [](Recipe& self, nb::object value) { return self.add({constant, value}); },
              nb::arg().none())
          .def("add_number",
               [](Recipe& self, nb::handle size) { return self.add({number, {}, {}, Term(size)}); })
          .def("add_spec",
               [](Recipe& self, nb::handle given) {
                 const TracedSpec traced(given);
                 const NativeSpec native{.dtype = dtype_from(traced.dtype), .slot = traced.slot};
                 return self.add({spec, nb::cast(native, nb::rv_policy::copy), {}, {}, traced});
               })
          .def("add_tuple",
               [](Recipe& self, nb::list parts) { return add_with_parts(self, {tuple}, parts); })
          .def("add_list",
               [](Recipe& self, nb::list parts) { return add_with_parts(self, {list}, parts); })
          .def("add_call", [](Recipe& self, nb::object function, nb::list parts) {
            return add_with_parts(self, {Recipe::Kind::call, function}, parts);
          });
}

}  // namespace plait
