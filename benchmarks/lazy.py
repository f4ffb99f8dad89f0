"""`segment_dask` from Zarr to Zarr, against `segment` on the same pixels: time and peak memory.

    python benchmarks/lazy.py [--mm2 10 100] [--slide FILE]

Without --slide, slides of drawn tissue are generated. Each is converted to OME-Zarr. Both functions
get the whole pyramid, and then its finest level alone. `segment` runs without workers.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from drawn_slide import write_slide

import wsipipe

MEASURED = """
import resource, sys, time, wsipipe
source, finest, out = sys.argv[1:]
mpp = wsipipe.Slide.open(source).mpp
{}
peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
print(f"{{time.process_time():.1f}} CPU s, {{peak_gb:.2f}} GB")
"""
SEGMENT = "wsipipe.segment({}, out, mpp=mpp, compute=wsipipe.Compute(workers=0))"
LAZY = "import dask.array as da; wsipipe.segment_dask({}, mpp).labels.to_zarr(out)"
PROGRAMS = {
    "segment, pyramid": SEGMENT.format("source"),
    "segment_dask, pyramid": LAZY.format("wsipipe.Slide.open(source)"),
    "segment, finest level": SEGMENT.format("finest"),
    "segment_dask, finest level": LAZY.format("da.from_zarr(finest)"),
}


def compare(slide: Path, folder: Path) -> None:
    wsipipe.convert(slide, folder)
    (source,) = folder.glob("*.zarr")
    (finest := folder / "finest.zarr").symlink_to(source / "0")
    opened = wsipipe.Slide.open(source)
    print(f"{opened.width} × {opened.height} px, {opened.width * opened.height * 3e-9:.1f} GB")
    for name, program in PROGRAMS.items():
        command = [sys.executable, "-c", MEASURED.format(program), source, finest, folder / name]
        print(f"  {name:27}", subprocess.check_output(list(map(str, command)), text=True).strip())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mm2", type=float, nargs="+", default=[10, 100])
    parser.add_argument("--slide", type=Path)
    options = parser.parse_args()
    for mm2 in [None] if options.slide else options.mm2:
        with tempfile.TemporaryDirectory() as scratch:
            if (slide := options.slide) is None:
                write_slide(slide := Path(scratch, "slide.tif"), mm2)
            compare(slide, Path(scratch, "out"))


if __name__ == "__main__":
    main()
