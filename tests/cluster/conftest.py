from types import SimpleNamespace

import pytest

from tests.cluster.runs import Control, results, segment_here
from wsipipe.slides.synthetic import write_demo_slide


@pytest.fixture
def control(tmp_path, monkeypatch):
    (folder := tmp_path / "control").mkdir()
    monkeypatch.setenv("STUB_CONTROL", str(folder))
    yield (control := Control(folder))
    control.release()


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    """A slide of many blocks and a slide of one task, with an undisturbed run's results."""
    folder = tmp_path_factory.mktemp("cohort")
    write_demo_slide(folder / "slides" / "large.tif", side_px=896, seed=1, mpp=0.5)
    write_demo_slide(folder / "slides" / "small.tif", side_px=384, seed=2, mpp=0.5)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STUB_CONTROL", str(folder))
        rows = segment_here(folder / "slides", folder / "out")
    assert all(row["status"] == "ok" and row["nuclei"] > 20 for row in rows), rows
    return SimpleNamespace(
        slides=folder / "slides",
        rows=rows,
        results=results(folder / "out"),
        blocks=Control(folder).calls(),
    )
