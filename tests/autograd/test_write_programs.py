"""Random programs of views and in-place writes, with gradients checked by finite differences."""

import random

import numpy
import pytest

from plait import PlaitError, autograd, engine, nd, np

SHAPE = (3, 4)
STEP = 1e-6
PROGRAMS = 40


class Program:
    """Lines of Python that start from the variables `a` and `b`, and end with a scalar `loss`.

    Each line is run as it is generated, to learn its shapes and to drop it if it is not valid. With
    `saves_copies`, no gradient needs an array that is written later, so backward may not refuse.
    """

    def __init__(self, face, seed, saves_copies):
        self.face, self.random, self.saves_copies = face, random.Random(seed), saves_copies
        self.scope = self.new_scope(*numpy.ones((2, *SHAPE)))
        self.lines, self.names = [], []
        for start in ("a * 2", "b + a", "constant"):
            self.define(start)
        while len(self.lines) < 14:
            step = self.random.choice([self.view] * 2 + [self.write] * 3 + [self.compute])
            count = len(self.lines)
            while len(self.lines) == count:
                step()
        terms = (f"(xp.sin({name} + {at}) * {at + 1}).sum()" for at, name in enumerate(self.names))
        self.lines.append(f"loss = (a + b).sum() + {' + '.join(terms)}")
        self.source = "\n".join(self.lines)
        self.code = compile(self.source, "<program>", "exec")

    def new_scope(self, a, b):
        arrays = {"a": a, "b": b, "constant": numpy.linspace(-1, 1, 12).reshape(SHAPE)}
        scope = {name: self.face.array(each, dtype="float64") for name, each in arrays.items()}
        return {**scope, "xp": self.face, "numpy": numpy}

    def add(self, line):
        try:
            with engine.sync():
                exec(line, self.scope)
        except PlaitError:
            return False
        self.lines.append(line)
        return True

    def define(self, expression):
        name = f"v{len(self.names)}"
        if self.add(f"{name} = {expression}"):
            self.names.append(name)

    def basic_key(self):
        parts = ["0", "1", "-1", ":", ":", "1:", ":2", "::2", "::-1", "None", "..."]
        return ", ".join(self.random.choices(parts, k=self.random.randint(1, 2)))

    def key(self, name):
        if self.random.random() < 0.6:
            return self.basic_key()
        shape = self.scope[name].shape[: self.random.randint(1, 2)]
        mask = f"numpy.arange({numpy.prod(shape, dtype=int)}).reshape({shape}) % 3 != 1"
        repeats = ["[0, 1, 0]", ":, [1, 1, 0]", "[0, 1, 0], [1, 0, 1]", "[[0], [-1]], [0, 0]"]
        return self.random.choice(["[1, 0]", "[-1], 1:", mask, *repeats])

    def view(self):
        name = self.random.choice(self.names)
        views = [f"{name}[{self.basic_key()}]"] * 4 + [f"{name}.reshape(-1)", f"{name}.T"]
        views += [f"{name}.reshape(2, -1)", f"{name}.as_np_ndarray().as_nd_ndarray()"]
        if self.face is np:
            views[-1] = f"{name}.as_nd_ndarray().as_np_ndarray()"
            views += [
                f"xp.flip({name})",
                f"{name}.diagonal()",
                f"xp.broadcast_to({name}, (2, 3, 4))",
            ]
        self.define(self.random.choice(views))

    def operand(self):
        name = self.random.choice([*self.names, "a", "b"])
        return self.random.choice([name, f"{name}[{self.key(name)}]"])

    def saved(self, operand):
        return f"({operand} + 0)" if self.saves_copies else operand

    def compute(self):
        self.define(f"xp.sin({self.saved(self.operand())}) * {self.saved(self.operand())}")

    def write(self):
        name = self.random.choice(self.names)
        part, value = f"{name}[{self.key(name)}]", self.operand()
        target = self.random.choice([name, part])
        lines = [
            f"{part} = {value}",
            f"{part} = 0.5",
            f"{target} += {value}",
            f"{target} -= {value}",
            f"{target} *= xp.cos({self.saved(value)})",
            f"{target} *= {name}[{self.basic_key()}]",
            f"{target} /= 2 + xp.sin({self.saved(value)})",
            f"xp.sin({self.saved(value)}, out={target})",
        ]
        if self.saves_copies and target is part:
            del lines[5]  # the part may be a copy, and then `name` is saved and overwritten
        self.add(self.random.choice(lines))

    def loss(self, values):
        scope = self.new_scope(*values)
        exec(self.code, scope)
        return scope["loss"].item()

    def gradients(self, values, direction=None):
        """The gradient of the loss, or with a `direction`, the Hessian times that."""
        scope = self.new_scope(*values)
        variables = scope["a"], scope["b"]
        for each in variables:
            each.attach_grad()
        with autograd.record():
            exec(self.code, scope)
            heads, head_grads = scope["loss"], None
            if direction is not None:
                heads = autograd.grad(heads, variables, create_graph=True)
                head_grads = [self.face.array(each, dtype="float64") for each in direction]
        autograd.backward(heads, head_grads)
        return numpy.array([each.grad.asnumpy() for each in variables])


def check(program, rng):
    """Returns False if backward refuses the program."""
    values, direction = rng.uniform(-0.5, 0.5, (2, 2, *SHAPE))
    try:
        gradient = program.gradients(values)
    except PlaitError as error:
        if program.saves_copies or "has written to that array since" not in str(error):
            raise AssertionError(program.source) from error
        return False
    ends = values + STEP * direction, values - STEP * direction
    for found, function in [
        ((gradient * direction).sum(), program.loss),
        (program.gradients(values, direction), program.gradients),
    ]:
        expected = (function(ends[0]) - function(ends[1])) / (2 * STEP)
        tolerance = 1e-5 * (1 + numpy.abs(expected).max())
        numpy.testing.assert_allclose(found, expected, 0, tolerance, err_msg=program.source)
    return True


@pytest.mark.parametrize("face", [nd, np], ids=["nd", "np"])
@pytest.mark.parametrize("saves_copies", [True, False])
def test_first_and_second_order_are_right_or_refused(face, saves_copies, rng):
    seeds = rng.integers(2**31, size=PROGRAMS).tolist()
    checked = [check(Program(face, seed, saves_copies), rng) for seed in seeds]
    assert sum(checked) >= PROGRAMS // 10
