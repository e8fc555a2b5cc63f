"""Makes an operator callable. This Python runs only for a call whose plan is not in the cache."""

import inspect
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NoReturn

from plait import _core
from plait.engine._errors import ArgumentError, ArgumentTypeError, PlaitError, RangeError
from plait.ops.core.attributes import array, warn, warn_of_lost_fraction
from plait.ops.core.complex_numbers import TAKES_COMPLEX, refuse_complex
from plait.ops.core.declaration import ND, OPERATORS, Face, Operator
from plait.ops.core.dtypes import DType
from plait.ops.core.sizes import Size, Trace
from plait.ops.core.specs import Number, Spec, Target
from plait.ops.dispatch.compiler import compile_plan

Parameter = inspect.Parameter
Planner = Callable[..., _core.Plan | Callable[..., Any]]


def bind(
    operator: Operator,
    array_class: type[_core.Array],
    *,
    use_reference: bool = False,
    wrap_planner: Callable[[Planner], Planner] = lambda planner: planner,
) -> _core.Function:
    """The function that runs `operator` and returns arrays of `array_class`.

    The planner that `wrap_planner` returns may return a function in place of a plan. That function
    then handles this one call, and is given the original arguments.
    """
    planner = _Planner(
        operator, functions(array_class, use_reference, operator.face), use_reference
    )
    function = _core.make_operator(
        operator.name, wrap_planner(planner), planner.read_parameters, array_class
    )
    function.__name__ = function.__qualname__ = operator.name
    function._operator = operator
    function.__doc__ = operator.rule.__doc__
    function._make_signature = planner.make_signature
    return function


class Functions:
    """The operators of a face by name: the `F` of gradients and compositions.

    A name that the face lacks is looked up in `nd`, whose internal operators serve both faces.
    """

    def __init__(
        self, array_class: type[_core.Array], use_reference: bool, face: Face = ND
    ) -> None:
        self.array_class, self._use_reference, self._face = array_class, use_reference, face

    def for_face(self, face: Face) -> "Functions":
        return functions(self.array_class, self._use_reference, face)

    def __getattr__(self, name: str) -> _core.Function:
        operator = OPERATORS.get(self._face.prefix + name) or OPERATORS.get(name)
        if operator is None:
            raise AttributeError(f"there is no operator {name!r}")
        function = bind(operator, self.array_class, use_reference=self._use_reference)
        setattr(self, name, function)
        return function


_cached_functions: Callable[..., Functions] = cache(Functions)


def functions(array_class: type[_core.Array], use_reference: bool, face: Face = ND) -> Functions:
    return _cached_functions(face.array_class or array_class, use_reference, face)


def _role_of(parameter: Parameter) -> _core.Role:
    default = _core.Role.shape if parameter.name in ("shape", "size") else _core.Role.attribute
    role: _core.Role = getattr(parameter.annotation, "__metadata__", [default])[0]
    return role


class _Planner:
    """Handles the keywords and checks that all operators share, runs the rule, and compiles it."""

    def __init__(self, operator: Operator, F: Functions, use_reference: bool) -> None:
        self.operator = operator
        self.F = F
        self.use_reference = use_reference

    def read_parameters(self) -> tuple[dict[str, _core.Role], int, _core.Role]:
        """The role of each parameter, how many can be positional, and the role of any more.

        The core asks at the first call. Doing it for every operator would double the import's time.
        """
        own = inspect.signature(self.operator.rule).parameters
        self.array_parameters = [
            (position, name)
            for position, (name, p) in enumerate(own.items())
            if p.annotation in (Spec, Target)
            and p.default is p.empty
            and p.kind != p.VAR_POSITIONAL
        ]
        self.dtype_position = next(
            (
                position
                for position, (name, p) in enumerate(own.items())
                if name == "dtype" and p.kind != p.KEYWORD_ONLY
            ),
            None,
        )
        self.adds_out = self.operator.takes_out and "out" not in own
        named = [p for p in self._parameters() if p.kind != p.VAR_POSITIONAL]
        variadic = [_role_of(p) for p in own.values() if p.kind == p.VAR_POSITIONAL]
        self.keywords = frozenset(p.name for p in self._parameters())
        return (
            {p.name: _role_of(p) for p in named},
            sum(p.kind <= p.POSITIONAL_OR_KEYWORD for p in named),
            variadic[0] if variadic else _core.Role.attribute,
        )

    def make_signature(self) -> inspect.Signature:
        return inspect.Signature([p.replace(annotation=p.empty) for p in self._parameters()])

    def _parameters(self) -> list[Parameter]:
        own = inspect.signature(self.operator.rule).parameters
        out = Parameter("out", Parameter.KEYWORD_ONLY, default=None, annotation=Target)
        label = Parameter("name", Parameter.KEYWORD_ONLY, default=None)
        return [*own.values(), *[out] * (self.operator.takes_out and "out" not in own), label]

    def __call__(
        self, native: _core.Plan, counts: tuple[int, int], /, *args: Any, **kwargs: Any
    ) -> _core.Plan:
        name = self.operator.name
        try:
            if not self.keywords.issuperset(kwargs):
                self._drop_unknown(kwargs)
            kwargs.pop("name", None)  # it labels MXNet's symbols, and means nothing for arrays
            if name not in TAKES_COMPLEX:
                at = self.dtype_position
                dtype = args[at] if at is not None and at < len(args) else kwargs.get("dtype")
                refuse_complex((*args, *kwargs.values()), dtype)
            out = kwargs.pop("out", None) if self.adds_out else None
            for position, parameter in self.array_parameters:
                if position < len(args):
                    array(parameter, args[position])
                elif parameter in kwargs:
                    array(parameter, kwargs[parameter])
            plan = self.operator.rule(*args, **kwargs)
            compile_plan(self.operator, plan, out, counts, self.F, self.use_reference, native)
            return native
        except PlaitError as error:
            raise type(error)(f"{name}: {error}") from None
        except TypeError:
            try:
                self.make_signature().bind(*args, **kwargs)
            except TypeError as error:
                raise ArgumentTypeError(f"{name}: {error}") from None
            raise

    def _drop_unknown(self, kwargs: dict[str, Any]) -> None:
        for keyword in sorted(kwargs.keys() - self.keywords):
            if not self.operator.ignores_unknown_keywords:
                known = ", ".join(self.make_signature().parameters)
                raise ArgumentTypeError(f"unknown keyword {keyword!r}; the parameters are {known}")
            warn(f"{self.operator.name}: the keyword {keyword!r} is ignored")
            del kwargs[keyword]


# The core calls these when one of a call's numbers is out of range, or fails a guard.


def _refuse_number(name: str, number: float, dtype: DType) -> NoReturn:
    raise RangeError(
        f"{name}: {number} is outside the range of {dtype}, the dtype that it is needed in"
    )


def _refuse_by_guard(name: str, message: str, numbers: Sequence[float]) -> NoReturn:
    raise ArgumentError(f"{name}: {message.format(*numbers)}")


_core.lend(
    Spec=Spec,
    Number=Number,
    Size=Size,
    Trace=Trace,
    refuse_number=_refuse_number,
    warn_of_lost_fraction=warn_of_lost_fraction,
    refuse_by_guard=_refuse_by_guard,
)
