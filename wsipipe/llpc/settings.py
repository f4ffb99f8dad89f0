"""What `correct` does to an outline. Lengths are in pixels."""

from typing import Literal

from pydantic import Field

from wsipipe.settings import Settings

Method = Literal["joint", "paper"]
Smoothing = Literal["local", "piecewise", "none"]


class Correction(Settings):
    """The three stages, each of which can be switched off, with the paper's defaults."""

    method: Method = "joint"
    snap: bool = True
    interpolate: bool = True
    smoothing: Smoothing = "local"
    radius_px: int = Field(default=15, ge=1, le=200, description="r: how far a point may move")
    threshold: float = Field(
        default=4, ge=0, description="lambda_t: the paper's gate on the gradient"
    )
    gap_px: float = Field(default=1, ge=0.25, le=100, description="between interpolated points")
    group_size: int = Field(default=14, ge=3, le=200, description="n_g: points in a local fit")
    simplify_px: float = Field(
        default=0.1, ge=0, le=10, description="tolerance for dropping points"
    )
