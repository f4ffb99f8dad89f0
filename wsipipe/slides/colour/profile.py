"""A slide's colours, measured once: its glass, its kind of stain and the stains' own colours."""

import re
from typing import Annotated, Any, NamedTuple, Self

import cv2
import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from wsipipe.settings import Settings
from wsipipe.slides.colour.glass import WHITE_GLASS, Glass, balanced
from wsipipe.slides.colour.kind import Hues, Stain, find_stain, stain_named
from wsipipe.slides.colour.stains import DAB, EOSIN, HAEMATOXYLIN, OPTICAL_DENSITY
from wsipipe.slides.overview import CloseView

StainColour = tuple[float, float, float]
"""Optical densities in red, green and blue."""

_LEAST_PIXELS, _ENOUGH_PIXELS = 100, 6000
_LEAST_DETERMINANT = 0.1
"""Of the three unit colours; Ruifrok and Johnston's give 0.38. Near 0, unmixing amplifies noise."""
# The warmth (see Hues) from which a pixel is taken for one stain alone.
_HAEMATOXYLIN_WARMTH, _DAB_WARMTH = -0.08, 0.27


def _unit(colour: np.ndarray | StainColour) -> StainColour:
    red, green, blue = (round(float(each), 4) for each in np.divide(colour, np.linalg.norm(colour)))
    return red, green, blue


class Colour(NamedTuple):
    """The stain colours have unit length. `given` names the settings that the user gave."""

    glass: Glass = WHITE_GLASS
    stain: Stain = "other"
    haematoxylin: StainColour = _unit(HAEMATOXYLIN)
    dab: StainColour = _unit(DAB)
    given: tuple[str, ...] = ()

    @property
    def _matrix(self) -> np.ndarray:
        return np.array([self.haematoxylin, self.dab, EOSIN])

    @property
    def can_unmix(self) -> bool:
        return bool(abs(np.linalg.det(self._matrix)) >= _LEAST_DETERMINANT)

    def unmix(self, density: np.ndarray) -> np.ndarray:
        """(N, 2) float32 amounts of haematoxylin and DAB, from objects' (N, 3) mean densities.

        The densities are those of `balanced` pixels. Black pigment has no DAB.
        """
        amounts = (density @ np.linalg.inv(self._matrix)[:, :2]).clip(0)
        amounts[:, 1] *= 1 - self._likeness_to_carbon(density)
        return amounts.astype(np.float32)

    def is_carbon(self, density: np.ndarray) -> np.ndarray:
        """Which objects are neutral black. On a slide that shows no blue, nuclei may be too."""
        shows_blue = self.haematoxylin != Colour().haematoxylin
        return (self._likeness_to_carbon(density) > 0.5) & (density.mean(axis=1) > 0.7) & shows_blue

    def _likeness_to_carbon(self, density: np.ndarray) -> np.ndarray:
        """0 to 1. Unmixing takes grey for haematoxylin plus DAB, though that is seldom quite grey.

        With a cyan haematoxylin it can be, so then only dark grey is carbon. The densest DAB loses
        its hue too, but only once it is darker than scanners show carbon.
        """
        darkness = density.mean(axis=1)
        colourfulness = np.ptp(density, axis=1) / (3 * darkness).clip(1e-6)
        is_grey = np.interp(colourfulness, [0.025, 0.045], [1, 0])
        # How much eosin it takes to mix grey, beside this slide's two stains.
        eosin_in_grey = abs(np.linalg.inv(self._matrix)[:, 2].sum())
        palest = np.interp(eosin_in_grey, [0.1, 0.2], [0.6, 0.2])
        return is_grey * np.interp(darkness, [palest, palest + 0.1, 1.45, 1.6], [0, 1, 1, 0])


def _split(value: Any) -> Any:
    return re.findall(r"[^\s,;()\[\]]+", value) if isinstance(value, str) else value


def _kind(value: Any) -> Any:
    return stain_named(value) or value if isinstance(value, str) else value


_Level = Annotated[float, Field(ge=16, le=255)]
_Density = Annotated[float, Field(ge=0, le=10)]
_GivenStainColour = Annotated[tuple[_Density, _Density, _Density] | None, BeforeValidator(_split)]


class ColourSettings(Settings):
    """What the user says of a slide's colours; None is measured. "240,238,231" is read as three."""

    stain: Annotated[Stain | None, BeforeValidator(_kind)] = None
    glass: Annotated[tuple[_Level, _Level, _Level] | None, BeforeValidator(_split)] = None
    haematoxylin_colour: _GivenStainColour = None
    dab_colour: _GivenStainColour = None

    def applied_to(self, colour: Colour) -> Colour:
        return Colour(
            self.glass or colour.glass,
            self.stain or colour.stain,
            _unit(self.haematoxylin_colour) if self.haematoxylin_colour else colour.haematoxylin,
            _unit(self.dab_colour) if self.dab_colour else colour.dab,
            tuple(name for name in ColourSettings.model_fields if getattr(self, name)),
        )

    @model_validator(mode="after")
    def _can_be_unmixed(self) -> Self:
        is_blank = (0, 0, 0) in (self.haematoxylin_colour, self.dab_colour)
        if is_blank or not self.applied_to(Colour()).can_unmix:
            raise ValueError(
                "the haematoxylin and DAB colours can't be told from each other or from eosin. "
                "Give optical densities in red, green and blue, such as 0.65,0.70,0.29"
            )
        return self


def measure_colour(views: list[CloseView], glass: Glass, given: ColourSettings) -> Colour:
    """From close views of the tissue. A stain that they hardly show keeps its usual colour."""
    # Averaging to about 2 µm evens out JPEG's colour noise, and still resolves nuclei.
    step = 2 if sum(wanted.size for _, wanted in views) < 9 * _ENOUGH_PIXELS else 3
    samples = [
        balanced(cv2.blur(rgb, (2, 2))[::step, ::step], glass)
        .reshape(-1, 3)
        .compress(wanted[::step, ::step].ravel(), axis=0)
        for rgb, wanted in views
    ]
    hues = Hues.of(OPTICAL_DENSITY.take(np.concatenate([np.empty((0, 3), np.uint8), *samples])))
    usual = Colour(glass, given.stain or find_stain(hues))
    own = given.applied_to(_with_own_stains(usual, hues))
    return own if own.can_unmix else given.applied_to(usual)


def _with_own_stains(colour: Colour, hues: Hues) -> Colour:
    """Take each stain's colour from the pixels that can hold little else."""
    _, total, warmth, pinkness = hues
    if colour.stain == "other" or len(total) < _LEAST_PIXELS:
        return colour
    is_blue = warmth < _HAEMATOXYLIN_WARMTH
    if colour.stain == "he":  # eosin lies over the nuclei too, so take the least pink of the blue
        is_blue &= pinkness < min(0.1, np.percentile(pinkness, 25))
    if np.count_nonzero(is_blue) >= _LEAST_PIXELS:
        # The darker half is nuclei. The paler half is cytoplasm, where a wrong glass would show.
        is_nucleus = is_blue & (total >= np.median(total[is_blue]))
        colour = colour._replace(haematoxylin=_typical(hues, is_nucleus))
    is_brown = (warmth > _DAB_WARMTH) & (pinkness < 0.06) & (total > 0.6)
    if colour.stain == "dab" and np.count_nonzero(is_brown) >= _LEAST_PIXELS:
        colour = colour._replace(dab=_typical(hues, is_brown))
    return colour


def _typical(hues: Hues, chosen: np.ndarray) -> StainColour:
    return _unit(np.median(hues.shares.compress(chosen, axis=1), axis=1))
