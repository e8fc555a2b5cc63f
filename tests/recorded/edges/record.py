"""Records PyTorch's results and gradients for cases.txt. Run it with `make record-pytorch`.

PyTorch computes in float64 whatever the dtype of the inputs, so that it rounds and overflows less
than the code under test. Exact formulas need a long double with a wider range, as on Linux.
"""

import json

import mpmath
import numpy as np
import torch
from sweep import DTYPES, RECORDING, as_list, cases


def product_of_others(x):
    return np.array([np.delete(x, i).prod() for i in range(len(x))])


def cumprod_gradient(x, g):
    size = len(x)
    return sum(
        np.pad(g[n - 1] * product_of_others(x[:n]), (0, size - n)) for n in range(1, size + 1)
    )


def cofactors(x):
    return np.cross(np.roll(x, -1, 0), np.roll(x, -2, 0))


def finite(x):
    """An infinity becomes a number beyond float64, so that a formula gives its limit there."""
    return np.where(np.isinf(x), np.sign(x) * np.longdouble(2) ** 4000, x)


def by_mpmath(function):
    def compute(x):
        with mpmath.workdps(30):
            return np.array(
                [str(function(float(v))) if 0 < abs(v) < 150 else "nan" for v in x], x.dtype
            )

    return compute


FORMULAS = {
    **vars(np),
    **{f.__name__: f for f in (product_of_others, cumprod_gradient, cofactors, finite)},
    "gamma": by_mpmath(mpmath.gamma),
    "digamma": by_mpmath(mpmath.digamma),
    "normal_cdf": lambda x: (
        torch.special.erfc(torch.tensor(x.astype(float)) * -(0.5**0.5)).numpy() / 2
    ),
}


def outcome(case, sample):
    """The results, joined into one vector as "value", and the gradient of each variable."""
    variables = {
        name: torch.tensor(values, dtype=torch.float64, requires_grad=True)
        for name, values in sample.items()
    }
    names = {"torch": torch, "F": torch.nn.functional, "t": torch.tensor, **variables}
    value = torch.cat([result.reshape(-1) for result in as_list(eval(case.theirs, names))])
    head = case.head(len(value))
    value.backward(torch.tensor(head))
    found = {"value": value.detach().numpy(), **{k: v.grad.numpy() for k, v in variables.items()}}
    wide = {name: values.astype(np.longdouble) for name, values in sample.items()}
    for name, exact in eval(f"dict({case.exact})", {**FORMULAS, **wide, "g": head}).items():
        found[name] = np.where(np.isnan(exact), found[name], exact)
    if case.is_elementwise:  # where the function is undefined, any gradient will do
        found = {name: np.where(np.isnan(found["value"]), np.nan, v) for name, v in found.items()}
    return found


def encode(values, dtype):
    """As text, with the fewest digits that give back the same values in `dtype`."""
    return " ".join(str(value).removesuffix(".0") for value in values.astype(dtype).ravel())


def record(case):
    return {
        dtype: [
            {name: encode(values, dtype) for name, values in outcome(case, sample).items()}
            for sample in case.samples(dtype)
        ]
        for dtype in DTYPES
    }


if __name__ == "__main__":
    assert np.finfo(np.longdouble).maxexp > 8000
    with np.errstate(all="ignore"):
        entries = {"PyTorch": torch.__version__, **{case.key: record(case) for case in cases()}}
    lines = (
        f"{json.dumps(key)}:{json.dumps(entries[key], separators=(',', ':'))}" for key in entries
    )
    RECORDING.write_text("{\n" + ",\n".join(lines) + "\n}\n")
