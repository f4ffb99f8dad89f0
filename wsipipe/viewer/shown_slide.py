"""One slide as the viewer holds it: whichever of its results and its pixels can be had."""

from collections.abc import Callable
from typing import NamedTuple

from upath import UPath

from wsipipe.errors import ResultError, SlideError, WsipipeError
from wsipipe.files.source import Source
from wsipipe.files.storage import as_path
from wsipipe.results.cohort import Entry
from wsipipe.results.slide_result import SlideResult
from wsipipe.results.tissue_map import TissueMap
from wsipipe.slides.slide import Slide
from wsipipe.viewer.memo import Memo
from wsipipe.viewer.nuclei import Nuclei

OtherPlaces = Callable[[str, str], list[UPath]]
"""From a slide's NAME and its file's name to the paths at which it may now be."""

_STILL_SHOWN = "Outlines and figures are still shown, over the map of its tissue."


class Image(NamedTuple):
    slide: Slide | None
    why_missing: str = ""


class ShownSlide:
    """`version` changes with the stored results. The parts are read when they are first used."""

    def __init__(self, entry: Entry, version: str, other_places: OtherPlaces) -> None:
        self.entry, self.name, self.version = entry, entry.name, version
        self._other_places = other_places
        self._parts = Memo(8)
        self.colourings, self.coarse_tiles = Memo(3), Memo(128)
        self._result: SlideResult | None = None
        self.why_no_results = ""
        try:
            result = entry.open()
            _ = result.schema  # so that a damaged table is explained once, and not for each tile
            self._result = result
        except WsipipeError as error:
            self.why_no_results = str(error)

    @property
    def has_results(self) -> bool:
        return self._result is not None

    @property
    def result(self) -> SlideResult:
        if self._result is None:
            raise ResultError(self.why_no_results)
        return self._result

    @property
    def nuclei(self) -> Nuclei:
        return self._parts.get("nuclei", lambda: Nuclei(self.result))

    @property
    def tissue(self) -> TissueMap:
        return self._parts.get(
            "tissue", lambda: TissueMap.read(self.result.folder, self.result.run)
        )

    @property
    def image(self) -> Image:
        return self._parts.get("image", self._find_image)

    @property
    def extent(self) -> SlideResult | Slide | None:
        """Whichever knows the slide's `width`, `height` and `mpp`."""
        return self._result or self.image.slide

    def _find_image(self) -> Image:
        source = self._result.source if self._result else self.entry.source
        if not source or not source.path:
            return Image(None, "These results don't say which file they were made from.")
        first = self._image_at(source.path, source)
        if first.slide:
            return first
        file_name = source.path.replace("\\", "/").rstrip("/").rpartition("/")[2]
        for path in self._other_places(self.name, file_name):
            if path.exists() and (moved := self._image_at(path, source)).slide:
                if self._result:  # to score results of 0.1.0, the stain is read off the slide
                    self._result.slide_moved_to = path
                return moved
        return Image(None, f"{first.why_missing} {_STILL_SHOWN}" if self._result else "")

    def _image_at(self, location: str | UPath, source: Source) -> Image:
        """Outlines over another slide's pixels would mislead, so the file must be the same one."""
        remedy = "If it has moved, start the viewer with --slides FOLDER."
        try:
            if not (path := as_path(location)).exists():
                return Image(None, f"The slide is no longer at {source.path}. {remedy}")
            slide = Slide.open(path)
        except (SlideError, OSError, ImportError, ValueError) as error:
            return Image(None, f"The slide can't be opened. {error}")
        if not (result := self._result):
            return Image(slide)
        is_resized = (slide.width, slide.height) != (result.width, result.height)
        if is_resized or (source.identity and not Source.of(path).has_content_of(source)):
            cause = f"{source.path} is not the file that was segmented: it has changed since."
            return Image(None, f"{cause} Segment it again. {remedy}")
        return Image(slide)
