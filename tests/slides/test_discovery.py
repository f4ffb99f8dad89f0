from upath import UPath

from tests.slides.samples import scene
from tests.slides.vendor_samples import write_dicom, write_mirax
from wsipipe.slides.discovery import find_slides, is_slide, slide_fingerprint
from wsipipe.slides.slide import Slide


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"x")


def test_each_slide_is_found_once(tmp_path):
    touch(tmp_path, "a.SVS", "case/b.png", "c.ome.zarr/zarr.json", "c.ome.zarr/preview.png")
    touch(tmp_path, "notes.txt", "._a.SVS", ".trash/d.svs", "m.mrxs", "m/preview.jpg", "v_0.jpg")
    touch(tmp_path, "out/a/run.json", "out/a/labels.ome.zarr/zarr.json", "out/a/tissue.png")
    (tmp_path / "v.vms").write_text("[Virtual Microscope Specimen]\r\nImageFile=v_0.jpg\r\n")
    (tmp_path / "case" / "loop").symlink_to(tmp_path)
    write_dicom(tmp_path / "x.dcm", scene()[:200, :200], series="1.2.3")
    write_dicom(tmp_path / "y.dcm", scene()[:200, :200], series="1.2.34")
    found = find_slides(UPath(tmp_path))
    assert [path.path.removeprefix(f"{tmp_path}/") for path in found] == [
        *["a.SVS", "c.ome.zarr", "case/b.png", "m.mrxs", "v.vms", "x.dcm", "y.dcm"]
    ]
    assert all(map(is_slide, found)) and not is_slide(UPath(tmp_path / "case"))


def test_a_folder_opens_as_the_dicom_series_in_it(tmp_path):
    write_dicom(tmp_path / "x.dcm", scene()[:200, :300])
    assert Slide.open(tmp_path).width == 300


def test_the_fingerprint_follows_every_part_of_a_slide(tmp_path):
    touch(tmp_path, "a.svs", "z.zarr/0/c/0")
    write_mirax(tmp_path / "m.mrxs", scene()[:200, :200])
    write_dicom(tmp_path / "x.dcm", scene()[:200, :200])
    parts = {
        "a.svs": "a.svs",
        "z.zarr": "z.zarr/0/c/0",
        "m.mrxs": "m/Data0000.dat",
        "x.dcm": "x_half.dcm",
    }
    for changed, part in parts.items():
        before = {name: slide_fingerprint(UPath(tmp_path / name)) for name in parts}
        (tmp_path / part).write_bytes((tmp_path / part).read_bytes() + b"\0")
        after = {name: slide_fingerprint(UPath(tmp_path / name)) for name in parts}
        assert [name for name in parts if before[name] != after[name]] == [changed]
