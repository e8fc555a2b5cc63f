"""Whole programs, in which CuPy is missing, is broken, or is still in use at exit."""

import textwrap

import pytest
from stand_in import launching

pytestmark = pytest.mark.cupy


def output_of(*parts):
    result = launching.run("-c", "\n".join(map(textwrap.dedent, parts)), gpus=2)
    assert result.returncode == 0, result.stdout
    return result.stdout


CALLS = """
    import plait as mx
    from plait import engine, nd
    from plait.engine._errors import DeviceError

    x = nd.ones((2, 2), mx.gpu())
    whole = nd.ones((2, 2), mx.gpu(), "int32")
    for call in (
        lambda: engine.push(print, [x]),
        lambda: nd.linalg.potrf(x),
        lambda: nd.dot(whole, whole),
    ):
        try:
            call()
        except DeviceError as error:
            print(error)
    print(nd.dot(x + 1, x).tolist())
    nd.waitall()
"""


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        ("ModuleNotFoundError(name='cupy')", "is not installed"),
        ("ImportError('libfoo.so is gone')", "libfoo.so is gone"),
    ],
)
def test_an_unusable_cupy_is_named_at_each_call_that_needs_it(error, cause):
    refusing = f"""
        import sys

        class Refuser:
            def find_spec(name, *_):
                if name == "cupy":
                    raise {error}

        sys.meta_path.insert(0, Refuser)
    """
    *refusals, result = output_of(refusing, CALLS).splitlines()
    assert len(refusals) == 3
    assert all("CuPy" in each and cause in each and "pip install" in each for each in refusals)
    assert result == "[[4.0, 4.0], [4.0, 4.0]]"


def test_exit_finishes_closures_and_is_quiet_about_what_they_left():
    program = """
        from with_cupy.loading import load_cupy
        import plait as mx
        from plait import engine, nd

        cupy, x = load_cupy(), nd.ones(4, mx.gpu(1))
        kept = engine.push(lambda view: view * 2, [x]).result()
        engine.push(lambda view: print((view * 2).get().tolist()), [x])
    """
    assert output_of(program) == "[2.0, 2.0, 2.0, 2.0]\n"
