"""Writes the operator table and the type stubs from the operators' declarations.

With --check it writes nothing, and fails if a file is out of date.
"""

import argparse
import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
STUBS = "src/plait/_stubs"


def generated() -> dict[Path, str]:
    os.environ["PLAIT_SIMULATE_GPUS"] = "1"  # read when Plait is imported
    sys.path.append(str(ROOT / "tests"))  # for the values of samples
    import fallback
    from stubs import stubs
    from table import page

    files = {"docs/operators.md": page()} | {f"{STUBS}/{n}.pyi": t for n, t in stubs().items()}
    files["docs/numpy-names.md"] = fallback.page()
    return {ROOT / name: text for name, text in files.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    checks = parser.parse_args().check
    files = generated()
    stale = [path for path, text in files.items() if not path.exists() or path.read_text() != text]
    if checks and stale:
        names = ", ".join(str(path.relative_to(ROOT)) for path in stale)
        sys.exit(f"Out of date: {names}. Run `make generate`.")
    for path in stale:
        path.write_text(files[path])
        print("Wrote", path.relative_to(ROOT))


main()
