"""Turns what the user asked for into one job per slide."""

import logging
import re
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from upath import UPath

from wsipipe import __version__
from wsipipe.engine.needs import Needs
from wsipipe.files.folders import Inputs
from wsipipe.files.regions import RegionFiles
from wsipipe.files.storage import PRIVATE_FOLDER, Location, as_path, digest, fingerprint, redacted
from wsipipe.files.tables import column_key
from wsipipe.jobs.inputs import SlideInput, slide_inputs
from wsipipe.jobs.segment.work import SegmentSettings, SlideJob
from wsipipe.models.choice import Model, ModelChoice, choose_model
from wsipipe.settings import validated
from wsipipe.slides.colour.kind import stain_named
from wsipipe.slides.discovery import slide_fingerprint

log = logging.getLogger(__name__)

_COLOUR_COLUMNS = {
    column_key(name): name for name in ("glass", "haematoxylin_colour", "dab_colour")
}


def _manifest_settings(slide: SlideInput) -> dict[str, object]:
    """A lab's own `stain` or `glass` column may hold other text, such as "PAS" or "Superfrost"."""
    settings: dict[str, object] = {"force_mpp": slide.mpp} if slide.mpp else {}
    for heading, cell in slide.extra.items():
        key = column_key(heading)
        if key == "stain" and (stain := stain_named(cell)):
            settings["stain"] = stain
        elif key in _COLOUR_COLUMNS and re.fullmatch(r"[^a-zA-Z]*\d[,;\s]+[^a-zA-Z]+", cell):
            settings[_COLOUR_COLUMNS[key]] = cell
    return settings


@dataclass(frozen=True)
class Request:
    """One call of `segment`, validated."""

    slides: Sequence[SlideInput]
    out: UPath
    settings: SegmentSettings
    model: ModelChoice
    regions: RegionFiles | None
    token: str = field(default_factory=lambda: uuid.uuid4().hex[:12])
    """Names this run's scratch folders."""

    @classmethod
    def of(
        cls, inputs: Inputs, out: Location, model: Model, roi: Location | None, **values: Any
    ) -> "Request":
        settings = validated(SegmentSettings, values, "segment")
        slides = slide_inputs(inputs, exclude=out)
        regions = None if roi is None else RegionFiles.pair(roi, (slide.name for slide in slides))
        if regions and not all(regions.concerns(slide.name) for slide in slides):
            log.warning("%s is named like one slide, so it limits only that one.", redacted(roi))
        choice = choose_model(model, settings.device, settings.precision)
        return cls(slides, as_path(out), settings, choice, regions)

    @property
    def needs(self) -> Needs:
        files = (self.model.source,) if isinstance(self.model.source, UPath) else ()
        # Numba would load the second in each worker, at its first kernel.
        modules = ("wsipipe.jobs.segment.graph", "numba.np.arraymath")
        return Needs(readable=files, device=self.settings.device, modules=modules)

    def _roi_of(self, slide: SlideInput) -> UPath | None:
        return slide.roi or (self.regions.of(slide.name) if self.regions else None)

    def _settings_of(self, slide: SlideInput) -> SegmentSettings:
        """A manifest's cells win over the options."""
        if not (own := _manifest_settings(slide)):
            return self.settings
        return validated(SegmentSettings, self.settings.model_dump() | own, "Its manifest row")

    def key(self, slide: SlideInput) -> str:
        """Changes with all that could change a slide's results, but for the slide itself."""
        settings = self._settings_of(slide).model_dump(exclude={"device"})
        # One file may hold several slides' regions, which are then told apart by name.
        regions = (roi := self._roi_of(slide)) and (fingerprint(roi), slide.name)
        return digest(__version__, regions, settings, self.model.sha256)

    def job_key(self, slide: SlideInput) -> str:
        """The `key` in run.json: it also changes when the slide does."""
        return digest(slide_fingerprint(slide.path), self.key(slide))

    def job(self, slide: SlideInput) -> SlideJob:
        key = self.job_key(slide)
        return SlideJob(
            name=slide.name,
            source=slide.path,
            roi=self._roi_of(slide),
            settings=self._settings_of(slide),
            model=self.model,
            key=key,
            scratch=self.out.joinpath(PRIVATE_FOLDER, "work", slide.name, key, self.token),
        )
