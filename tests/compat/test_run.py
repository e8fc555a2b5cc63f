"""`plait run` and `plait.compat.install`."""

import textwrap

import pytest
from serialization.layout import SAMPLES
from support import run_python


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(name, text):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return name

    return write


def plait_run(*arguments, **options):
    return run_python("-m", "plait", "run", *arguments, **options)


@pytest.mark.parametrize("program", [["work/job.py"], ["-m", "work.job"]])
def test_a_program_sees_what_it_would_under_python(program, write):
    write(
        "work/job.py",
        """
        import sys
        print(sys.argv, sys.path[0], __name__, __file__, __package__, sorted(globals()))
        raise KeyError("its own")
        """,
    )
    arguments = [*program, "--sync", "-m", "--", "--version", "-h", "--s", "two words"]
    ours, pythons = plait_run(*arguments, status=1), run_python(*arguments, status=1)
    assert (ours.stdout, ours.stderr) == (pythons.stdout, pythons.stderr)
    assert "two words" in ours.stdout


def test_mxnet_is_plait_even_if_another_is_installed(write, tmp_path):
    write("site/mxnet/__init__.py", "raise SystemExit('the real one')")
    write("site/helper.py", "")
    script = write(
        "job.py",
        f"""
        from mxnet.ndarray.random import uniform
        import helper, importlib, pickle, sys
        import mxnet as mx, plait
        assert mx.cpu is plait.cpu and uniform is plait.nd.random.uniform
        assert mx.__version__ == "1.9.1" != plait.__version__
        assert importlib.util.find_spec("mxnet").name == "mxnet" and "nd" in dir(mx)
        from mxnet import *
        from mxnet.base import numeric_types
        assert autograd is plait.autograd and isinstance(nd.ones(1).asscalar(), numeric_types)
        for theirs, ours in {{
            "nd": plait.nd, "ndarray.ndarray": plait.nd, "nd.op": plait.nd, "rnd": plait.random,
            "nd.random": plait.nd.random, "context": plait.context, "base": plait.base,
            "engine": plait.engine, "test_utils": plait.test_utils,
        }}.items():
            assert importlib.import_module(f"mxnet.{{theirs}}") is ours
            assert ours.__spec__.name == ours.__name__ and ours.__name__.startswith("plait.")
        with open({str(SAMPLES / "mxnet.pickle")!r}, "rb") as file:
            old = pickle.load(file)
        assert old["w"] is old["again"] and type(old["w"]) is mx.nd.NDArray
        print((old["w"] * 2).tolist(), old["w"].dtype.__name__, old["b"].tolist())
        sys.exit(7)
        """,
    )
    result = plait_run(script, status=7, PYTHONPATH=str(tmp_path / "site"))
    assert result.stdout == "[[2, 4, 6]] int32 [0.5]\n"


def test_the_options_hold_in_spawned_children_too(write):
    script = write(
        "job.py",
        """
        import multiprocessing, os, threading
        import mxnet as mx
        def report(x):
            thread = mx.engine.push(threading.current_thread).result()
            return x + 1, thread.name, os.environ["PLAIT_ENGINE"], os.environ["PLAIT_DEBUG"]
        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                x, *rest = pool.apply(report, [mx.nd.ones(1)])
            print(x.item(), *rest)
        """,
    )
    assert plait_run("--sync", "--debug", script).stdout == "2.0 MainThread sync 1\n"


def test_a_script_must_be_named_and_exist(write):
    assert "name a script" in plait_run("--sync", status=2).stderr
    assert "can't open file" in plait_run("--", "-absent.py", status=2).stderr


def test_install_refuses_the_real_one_but_clears_away_its_failed_import(write):
    write("mxnet/base.py", "")
    write("mxnet/__init__.py", "from mxnet import base")
    code = """
        import sys, plait, pytest
        import mxnet
        with pytest.raises(plait.PlaitError, match="already been imported.*Restart"):
            plait.compat.install()
        del sys.modules["mxnet"]  # as Python does when the import raises
        plait.compat.install()
        plait.compat.install()
        from mxnet.base import MXNetError
        assert MXNetError is plait.PlaitError
    """
    run_python("-c", textwrap.dedent(code))


def test_imports_of_what_plait_lacks_say_so(write):
    script = write(
        "job.py",
        """
        import sys, pytest
        for statement, name in {
            "import mxnet.onnx.mx2onnx": "onnx",
            "from mxnet import onnx": "onnx",
            "from mxnet.onnx.mx2onnx import export_model": "onnx",
            "from mxnet.nd import sparse": "ndarray.sparse",
            "import mxnet.nd.sparse": "ndarray.sparse",
            "from mxnet.test_utils import get_cifar10": "test_utils.get_cifar10",
        }.items():
            with pytest.raises(ImportError, match=f"^MXNet has mxnet.{name}, but Plait does not"):
                exec(statement)
        with pytest.raises(ModuleNotFoundError, match="^No module named 'mxnet.glooon'"):
            import mxnet.glooon
        with pytest.raises(ImportError, match="^cannot import name 'glooon'"):
            from mxnet import glooon
        """,
    )
    plait_run(script)


def test_only_importing_mxnet_restores_numpys_removed_names(tmp_path):
    script = tmp_path / "job.py"
    script.write_text(
        "import numpy as np, plait\n"
        "assert not hasattr(np, 'Inf')\n"
        "import mxnet\n"
        "assert np.array([1.5]).astype(np.int).tolist() == [1] and np.NINF == -np.Inf == -np.inf\n"
    )
    plait_run(script)
