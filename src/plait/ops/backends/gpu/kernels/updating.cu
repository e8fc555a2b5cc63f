// An optimiser's step, in one pass over the weights.

namespace updating {

// The geometry is that of the weight, the gradient, the output and two states. A rule that has
// fewer states ignores the others.
template <class Rule, class T>
KERNEL update(IN_PLACE Geometry<5> geometry, Input rate, Input decay, Input rescale, Input limit,
              Input beta1, Input beta2, Input epsilon, Input weight, Input gradient, char* out,
              char* first, char* second) {
  const formulas::Settings<double> settings{
      rate.load<double>(),  decay.load<double>(), rescale.load<double>(), limit.load<double>(),
      beta1.load<double>(), beta2.load<double>(), epsilon.load<double>()};
  for (int64 i = first_item(); i < geometry.size; i += item_step()) {
    const auto at = geometry.places(i);
    T* const kept[] = {reinterpret_cast<T*>(first + at.in[3]),
                       reinterpret_cast<T*>(second + at.in[4])};
    double states[2] = {};
    for (int s = 0; s != Rule::kStates; ++s) states[s] = value_of(*kept[s]);
    const double moved = Rule{}(settings, value_of(weight.load<T>(at.in[0])),
                                value_of(gradient.load<T>(at.in[1])), states);
    store(out, at.in[2], static_cast<T>(moved));
    for (int s = 0; s != Rule::kStates; ++s) *kept[s] = static_cast<T>(states[s]);
  }
}

}  // namespace updating
