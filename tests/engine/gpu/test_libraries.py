"""NVRTC, cuBLAS and CuPy are found where they are installed, or named with the remedy."""

import ctypes.util
import glob

import pytest
from small_libraries import build
from support import run_script

# The script then sees no package but those in `site`.
SCRIPT = """
    import copy, ctypes, pickle
    from plait.engine.gpu import libraries

    sys.path[:] = [{site!r}, *(entry for entry in sys.path if "-packages" not in entry)]
    if {driver}:
        libraries.limit_to_driver({driver})
    try:
        print({expression})
    except mx.PlaitError as error:
        assert str(pickle.loads(pickle.dumps(error))) == str(copy.copy(error)) == str(error)
        print(error.kind, error)
"""

without_a_toolkit = pytest.mark.skipif(
    any(
        ctypes.util.find_library(stem) or glob.glob(f"/usr/local/cuda/lib64/lib{stem}.so.*")
        for stem in ("nvrtc", "cublas")
    ),
    reason="this machine's own CUDA libraries would be found",
)


def evaluate(expression, site, driver=None, **settings):
    settings = {"LD_LIBRARY_PATH": "", "CUDA_HOME": "", "CUDA_PATH": "", **settings}
    script = SCRIPT.format(site=str(site), driver=driver, expression=expression)
    return run_script(script, **settings).stdout.strip()


def install_nvrtc(folder, major, minor):
    source = f"int nvrtcVersion(int* a, int* b) {{ *a = {major}; *b = {minor}; return 0; }}"
    build(folder / f"libnvrtc.so.{major}", source)


def install_wheel(site, name):
    folder = site / f"{name.replace('-', '_')}-14.0.0.dist-info"
    folder.mkdir()
    (folder / "METADATA").write_text(f"Name: {name}\nVersion: 14.0.0\n")


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    install_nvrtc(site / "nvidia/cu13/lib", 13, 77)
    install_nvrtc(site / "nvidia/cuda_nvrtc/lib", 12, 66)
    return site


@without_a_toolkit
@pytest.mark.parametrize(("driver", "found"), [(14000, (13, 77)), (12080, (12, 66))])
def test_the_newest_version_that_the_driver_can_run_is_chosen(both, driver, found):
    assert evaluate("libraries.nvrtc_version()", both, driver) == str(found)


def test_the_search_path_comes_first(both, tmp_path):
    install_nvrtc(tmp_path, 13, 55)
    assert evaluate("libraries.nvrtc_version()", both, LD_LIBRARY_PATH=str(tmp_path)) == "(13, 55)"


@without_a_toolkit
def test_a_toolkit_is_found_through_its_variable(tmp_path):
    install_nvrtc(tmp_path / "lib64", 12, 44)
    assert evaluate("libraries.nvrtc_version()", tmp_path, CUDA_HOME=str(tmp_path)) == "(12, 44)"


@without_a_toolkit
def test_cublas_is_loaded_with_the_library_that_it_needs(tmp_path):
    folder = tmp_path / "nvidia/cublas/lib"
    light = build(folder / "libcublasLt.so.12", "int light() { return 41; }")
    build(folder / "libcublas.so.12", "int light(); int heavy() { return light() + 1; }", light)
    assert evaluate("ctypes.CDLL(libraries.cublas_path()).heavy()", tmp_path) == "42"
    light.unlink()
    message = evaluate("libraries.cublas_path()", tmp_path)
    assert message.startswith("broken_cublas cuBLAS")
    assert "libcublasLt.so.12" in message


@without_a_toolkit
def test_a_library_that_is_too_new_for_the_driver(tmp_path):
    install_nvrtc(tmp_path / "nvidia/cu13/lib", 13, 0)
    message = evaluate("libraries.nvrtc()", tmp_path, 12040)
    assert message.startswith("old_driver")
    assert "runs CUDA 12.4, and this NVRTC needs CUDA 13" in message
    assert message.endswith('`pip install ".[cuda12]"`')


@pytest.mark.parametrize(
    ("function", "start"),
    [
        pytest.param("nvrtc", "no_nvrtc NVRTC", marks=without_a_toolkit),
        pytest.param("cublas_path", "no_cublas cuBLAS", marks=without_a_toolkit),
        ("cupy", "no_cupy CuPy"),
    ],
)
def test_a_missing_library_is_named_with_the_remedy(tmp_path, function, start):
    message = evaluate(f"libraries.{function}()", tmp_path, 13000)
    assert message.startswith(start)
    assert "is not installed" in message
    assert message.endswith('`pip install ".[cuda13]"`')


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("raise ImportError('advice') from OSError('no libcudart')", "OSError: no libcudart"),
        ("import what_cupy_needs", "No module named 'what_cupy_needs'"),
        ("", "no attribute 'cuda'"),
    ],
)
def test_broken_cupy(tmp_path, source, cause):
    install_wheel(tmp_path, "cupy-cuda12x")
    (tmp_path / "cupy.py").write_text(source)
    message = evaluate("libraries.cupy()", tmp_path)
    for phrase in ("broken_cupy", cause, "pip uninstall cupy-cuda12x", "[cuda13]", "[cuda12]"):
        assert phrase in message


def test_two_wheels(tmp_path):
    install_wheel(tmp_path, "cupy-cuda12x")
    install_wheel(tmp_path, "cupy-cuda13x")
    message = evaluate("libraries.cupy()", tmp_path)
    assert message.startswith("two_cupy_wheels")
    assert "pip uninstall cupy-cuda12x cupy-cuda13x" in message
