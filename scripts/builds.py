"""A copy of Plait under build/, for cores that must never reach the real one."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from collections.abc import Mapping
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def sources() -> dict[str, bytes]:
    package = (path for path in (ROOT / "src").rglob("*") if path.is_file())
    files = [ROOT / "CMakeLists.txt", *(p for p in package if p.suffix not in (".so", ".pyc"))]
    return {str(path.relative_to(ROOT)): path.read_bytes() for path in files}


class Build:
    """It is kept between runs, so only what changed is compiled again."""

    def __init__(self, name: str, *cmake_options: str) -> None:
        self.home = ROOT / "build" / name
        self.python = self.home / "venv" / "bin" / "python"
        self._cmake_options = cmake_options

    def make(self, files: Mapping[str, bytes]) -> None:
        """Afterwards, `python` imports the Plait that these files are the sources of."""
        self._lay_out(files)
        self._compile()
        if not self.python.exists():
            self._make_environment()

    def _lay_out(self, files: Mapping[str, bytes]) -> None:
        for path in [path for path in (self.home / "src").rglob("*") if path.is_file()]:
            if str(path.relative_to(self.home)) not in files and path.suffix != ".pyc":
                path.unlink()
        for name, content in files.items():
            path = self.home / name
            if not path.exists() or path.read_bytes() != content:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
                # Python would trust a cached module whose source has the same size and second.
                for cached in path.parent.glob(f"__pycache__/{path.stem}.*"):
                    cached.unlink()

    def _compile(self) -> None:
        import nanobind  # which the tests of these scripts do not need

        objects = self.home / "build" / "objects"
        path = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
        environment = {**os.environ, "PATH": path, "CCACHE_BASEDIR": str(self.home)}
        options = [
            "-DCMAKE_BUILD_TYPE=Release",
            "-DCMAKE_INTERPROCEDURAL_OPTIMIZATION=OFF",
            f"-DCMAKE_CXX_COMPILER_LAUNCHER={'ccache' if shutil.which('ccache') else ''}",
            f"-DPython_EXECUTABLE={sys.executable}",
            f"-Dnanobind_DIR={nanobind.cmake_dir()}",
            *self._cmake_options,
        ]
        for command in (
            ["cmake", "-S", self.home, "-B", objects, "-G", "Ninja", *options],
            ["ninja", "-C", objects, f"-j{len(os.sched_getaffinity(0))}"],
        ):
            result = subprocess.run(command, env=environment, capture_output=True, text=True)
            if result.returncode:
                sys.exit(f"{result.stdout}{result.stderr}\nThe build in {self.home} failed.")
        for core in objects.glob("_core*.so"):
            shutil.copy(core, self.home / "src" / "plait")

    def _make_environment(self) -> None:
        """It sees our packages, but runs none of their hooks, such as an editable Plait's."""
        folder = self.home / "venv"
        venv.create(folder, symlinks=True)
        packages = [path for path in sys.path if path.endswith(("site-packages", "dist-packages"))]
        own = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
        (own / "paths.pth").write_text("\n".join([str(self.home / "src"), *packages]))


def without_settings() -> dict[str, str]:
    """The environment, less whatever would change the engine's mode."""
    return {k: v for k, v in os.environ.items() if not k.startswith(("PLAIT_", "MXNET_"))}
