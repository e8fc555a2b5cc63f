"""Lets a step write arithmetic on arrays as formulas, and launch all of it as one kernel."""

from collections.abc import Sequence
from dataclasses import dataclass

from plait.ops.backends.gpu.expressions import (
    Expression,
    Instruction,
    Load,
    Operation,
    Parameter,
    Store,
)
from plait.ops.backends.gpu.mapping import MappingSteps
from plait.ops.core.dtypes import DType
from plait.ops.core.specs import Spec


@dataclass(frozen=True, eq=False)
class Term:
    """A value for each element. Its arrays are broadcast, and its numbers take its dtype."""

    dtype: DType
    source: Spec | float | str
    """An array, a number, or the name of a function of the arguments."""
    arguments: tuple["Term", ...] = ()

    @staticmethod
    def of(array: Spec) -> "Term":
        return Term(array.dtype, array)

    def apply(self, function: str, *others: "Term | float") -> "Term":
        rest = (each if isinstance(each, Term) else Term(self.dtype, each) for each in others)
        return Term(self.dtype, function, (self, *rest))

    def cast(self, dtype: DType) -> "Term":
        return self if dtype == self.dtype else Term(dtype, "cast", (self,))

    def __add__(self, other: "Term | float") -> "Term":
        return self.apply("add", other)

    def __sub__(self, other: "Term | float") -> "Term":
        return self.apply("subtract", other)

    def __rsub__(self, number: float) -> "Term":
        return Term(self.dtype, number) - self

    def __mul__(self, other: "Term | float") -> "Term":
        return self.apply("multiply", other)

    def __truediv__(self, other: "Term | float") -> "Term":
        return self.apply("divide", other)


class TermSteps(MappingSteps):
    def assign(self, *assignments: tuple[Spec, Term]) -> None:
        """One launch, which casts each term and stores it. The outputs have one shape.

        Every term sees the values from before the launch, of the same element only.
        """
        self.map(*self.expression_of(assignments))

    def expression_of(
        self, assignments: Sequence[tuple[Spec, Term]]
    ) -> tuple[Expression, list[Spec], list[Spec]]:
        """The arguments of `map`."""
        arrays = [out for out, _ in assignments]
        parameters: list[Spec] = []
        instructions: list[Instruction] = []
        registers: dict[Term, int] = {}

        def instruction_of(term: Term) -> Instruction:
            if isinstance(term.source, str):
                return Operation(term.source, tuple(map(register_of, term.arguments)), term.dtype)
            if isinstance(term.source, Spec):
                arrays.append(term.source)
                return Load(len(arrays) - 1, term.dtype)
            parameters.append(self.constant(term.source, term.dtype))
            return Parameter(len(parameters) - 1, term.dtype)

        def register_of(term: Term) -> int:
            if term not in registers:
                instructions.append(instruction_of(term))
                registers[term] = len(instructions) - 1
            return registers[term]

        stores = tuple(
            Store(register_of(term.cast(out.dtype)), array)
            for array, (out, term) in enumerate(assignments)
        )
        return Expression(tuple(instructions), stores), arrays, parameters
