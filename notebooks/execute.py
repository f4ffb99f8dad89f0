"""Run the notebooks, or those named, leaving them unchanged. Exits with 1 if any is at fault.

python notebooks/execute.py [NOTEBOOK...] [--keep DIR]
"""

import argparse
import sys
from pathlib import Path

import nbformat
from nbclient import execute


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", nargs="*", type=Path)
    parser.add_argument("--keep", type=Path, help="a folder for copies with their outputs")
    options = parser.parse_args()
    for path in options.notebooks or sorted(Path(__file__).parent.glob("*.ipynb")):
        notebook = nbformat.read(path, as_version=4)
        if any(cell.get("outputs") for cell in notebook.cells):
            sys.exit(f"{path}: holds outputs. Clear them before committing.")
        execute(notebook, timeout=600)
        outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
        if not any(kind.startswith("image/") for o in outputs for kind in o.get("data", {})):
            sys.exit(f"{path}: shows no picture.")
        if options.keep:
            options.keep.mkdir(parents=True, exist_ok=True)
            nbformat.write(notebook, options.keep / path.name)
        print(f"{path.name}: ok")


if __name__ == "__main__":
    main()
