"""`compile_kernel` on the real NVRTC: what it gives for each card, and its cache on disk."""

import hashlib
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import run_script

from plait.engine._errors import DeviceError
from plait.engine._settings import read_settings
from plait.engine.gpu import libraries
from plait.ops.backends.gpu import compiling, disk_cache, nvrtc
from plait.ops.backends.gpu.commands import CudaKernel

SOURCE = "template <class T> __global__ void scale(T* x) { x[0] = x[1] * x[2] + x[3]; }"
KERNEL = CudaKernel(SOURCE, "scale<float>")
HOPPER, UNKNOWN = (9, 0), (99, 0)


@pytest.fixture
def configure(monkeypatch):
    return lambda **new: monkeypatch.setattr(
        compiling, "settings", compiling.settings._replace(**new)
    )


@pytest.fixture(autouse=True)
def cache(configure, tmp_path):
    configure(cache_dir=tmp_path, cuda_debug=False)
    return tmp_path / "kernels"


@pytest.fixture
def compilations(monkeypatch):
    """The names that reach NVRTC."""
    seen, real = [], nvrtc.compile_program

    def compile_program(source, names, options):
        seen.extend(names)
        return real(source, names, options)

    monkeypatch.setattr(nvrtc, "compile_program", compile_program)
    return seen


def test_a_known_card_gets_a_cubin_that_defines_the_symbol():
    image, symbol = compiling.compile_kernel(KERNEL, HOPPER)
    assert symbol == "_Z5scaleIfEvPT_"
    assert image.startswith(b"\x7fELF")
    assert f".text.{symbol}\0".encode() in image


def test_a_newer_card_gets_ptx_that_neither_fuses_nor_flushes():
    image, symbol = compiling.compile_kernel(KERNEL, UNKNOWN)
    assert image.index(b"\0") == len(image) - 1
    ptx = image.decode()
    assert f".target sm_{max(nvrtc.architectures())}" in ptx
    assert f".entry {symbol}(" in ptx
    assert "mul.rn.f32" in ptx
    assert "add.rn.f32" in ptx


def test_a_card_that_is_too_old_is_refused_with_the_remedy():
    with pytest.raises(DeviceError, match=r"capability 7\.0.* 7\.5 and later.*\[cuda12\]"):
        compiling.compile_kernel(KERNEL, (7, 0))


def test_a_compilers_error_is_quoted_and_nothing_is_cached(cache):
    with pytest.raises(DeviceError, match=r'(?s)cannot compile f .*"missing" is undefined'):
        compiling.compile_kernel(CudaKernel("__global__ void f() { missing(); }", "f"), HOPPER)
    assert not cache.exists()


def test_device_debug_is_a_setting(configure):
    assert b".debug_info" not in compiling.compile_kernel(KERNEL, HOPPER)[0]
    configure(cuda_debug=True)
    assert b".debug_info" in compiling.compile_kernel(KERNEL, HOPPER)[0]
    ours, cupys = "PLAIT_CUDA_DEBUG", "CUPY_CUDA_COMPILE_WITH_DEBUG"
    given = [{ours: "1"}, {cupys: "1"}, {cupys: "0"}, {ours: "0", cupys: "1"}]
    assert [read_settings(each).cuda_debug for each in given] == [True, True, False, False]


def test_where_the_cache_is(monkeypatch):
    monkeypatch.setenv("HOME", "/home/me")
    for given, folder in [
        ({}, "/home/me/.cache/plait"),
        ({"XDG_CACHE_HOME": "relative"}, "/home/me/.cache/plait"),
        ({"XDG_CACHE_HOME": "/fast"}, "/fast/plait"),
        ({"XDG_CACHE_HOME": "/fast", "PLAIT_CACHE_DIR": "~/mine"}, "/home/me/mine"),
        ({"PLAIT_CACHE_DIR": "here"}, os.path.abspath("here")),
    ]:
        assert read_settings(given).cache_dir == Path(folder)


def test_the_key_has_everything_that_changes_the_image(compilations, configure, monkeypatch):
    def count(kernel=KERNEL, capability=HOPPER):
        compilations.clear()
        first, second = (compiling.compile_kernel(kernel, capability) for _ in range(2))
        assert first == second
        return len(compilations)

    assert [count(), count()] == [1, 0]
    assert count(KERNEL._replace(source=SOURCE.replace("+", "-"))) == 1
    assert count(KERNEL._replace(name="scale<double>")) == 1
    assert count(capability=(8, 0)) == 1
    configure(cuda_debug=True)
    assert count() == 1
    monkeypatch.setattr(libraries, "nvrtc_version", lambda: (13, 99))
    assert count() == 1


DAMAGE = {
    "empty": lambda stored: b"",
    "truncated": lambda stored: stored[:-1],
    "zeros": lambda stored: bytes(len(stored)),
    "one bit": lambda stored: stored[:500] + bytes([stored[500] ^ 1]) + stored[501:],
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_entry_is_compiled_again_and_mended(cache, compilations, damage):
    good = compiling.compile_kernel(KERNEL, HOPPER)
    [entry] = cache.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [compiling.compile_kernel(KERNEL, HOPPER) for _ in range(2)] == [good, good]
    assert len(compilations) == 2


def test_a_cache_that_cannot_be_written_loses_only_the_caching(cache, configure, compilations):
    good = compiling.compile_kernel(KERNEL, HOPPER)
    [entry] = cache.iterdir()
    entry.unlink()
    entry.mkdir()  # permissions would not stop the root user
    assert compiling.compile_kernel(KERNEL, HOPPER) == good
    assert list(cache.iterdir()) == [entry]
    for folder in (Path(os.devnull, "below a file"), None):
        configure(cache_dir=folder)
        assert compiling.compile_kernel(KERNEL, HOPPER) == good
    assert len(compilations) == 4


def test_the_oldest_kernels_beyond_the_limit_are_deleted(tmp_path, monkeypatch):
    monkeypatch.setattr(disk_cache, "LIMIT_BYTES", 250)
    entries = [disk_cache.entry_for(tmp_path, str(age)) for age in range(5)]
    entries[0].parent.mkdir()
    files = [*entries[1:], entries[0].with_name("notes.txt")]
    for age, file in enumerate(files):
        file.write_bytes(bytes(100))
        os.utime(file, (0, 1000 - age))
    disk_cache.write(entries[0], b"new")
    assert set(entries[0].parent.iterdir()) == {*entries[:3], files[-1]}


def test_processes_share_the_cache(cache, compilations):
    kernels = [KERNEL._replace(name=f"scale<{each}>") for each in ("int", "float", "double")]
    script = f"""
        import hashlib
        from plait.ops.backends.gpu import compiling, disk_cache
        from plait.ops.backends.gpu.commands import CudaKernel

        folder = compiling.settings.cache_dir
        (folder / f"{{os.getpid()}}.ready").touch()
        until(lambda: len(list(folder.glob("*.ready"))) == 3)
        for kernel in {kernels!r}:
            print(hashlib.sha256(compiling.compile_kernel(kernel, {HOPPER})[0]).hexdigest())

        # While the others rewrite an entry, every read finds the whole of one version.
        entry = disk_cache.entry_for(folder, "contested")
        for _ in range(200):
            disk_cache.write(entry, bytes([os.getpid() % 256]) * 100_000)
            stored = disk_cache.read(entry)
            assert stored == stored[:1] * 100_000
    """
    with ThreadPoolExecutor(3) as pool:
        runs = list(
            pool.map(lambda _: run_script(script, PLAIT_CACHE_DIR=str(cache.parent)), range(3))
        )
    images = [compiling.compile_kernel(kernel, HOPPER)[0] for kernel in kernels]
    assert compilations == []
    for run in runs:
        assert run.stdout.split() == [hashlib.sha256(image).hexdigest() for image in images]
    assert len(list(cache.iterdir())) == len(kernels) + 1
