import numpy as np
import pytest

from tests.results import cohort
from tests.slides.samples import spoil_tile, write_tiff


@pytest.fixture(scope="session")
def out(tmp_path_factory):
    """Results of a whole, a blank and a damaged slide, and of one that has broken since."""
    folder, rgb = tmp_path_factory.mktemp("cohort"), cohort.scene()
    write_tiff(folder / "whole.tif", rgb, 1.0)
    write_tiff(folder / "blank.tif", np.full((300, 200, 3), cohort.GLASS, np.uint8), 1.0)
    for name in ("damaged", "broken"):
        write_tiff(folder / f"{name}.tif", rgb[:512, :512], 1.0, compression="zlib")
    spoil_tile(folder / "damaged.tif", 0)
    manifest = folder / "slides.csv"
    manifest.write_text("path,arm\nwhole.tif,A\nblank.tif,B\ndamaged.tif,=1+1\nbroken.tif,B\n")
    cohort.run(manifest, folder / "out")
    (folder / "broken.tif").write_bytes(b"no slide")
    rows = cohort.run(manifest, folder / "out")
    assert [row["status"] for row in rows] == ["ok", "ok", "partial", "failed"]
    return folder / "out"
