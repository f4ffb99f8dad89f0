"""What a job asks of its workers."""

from dataclasses import dataclass

from upath import UPath


@dataclass(frozen=True, kw_only=True)
class Needs:
    """`device` is where the job's network runs ("auto", "cpu", "cuda"), if it has one.

    `readable` are files that every task needs, such as the model. `modules` are worth
    importing while the workers start.
    """

    out: UPath | None = None
    readable: tuple[UPath, ...] = ()
    device: str = "cpu"
    modules: tuple[str, ...] = ()
