"""The order of a slide's stages. The driver only batches tasks, and publishes at the end."""

import time
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

from upath import UPath

from wsipipe.engine.flow import Stage, Steps, run_here
from wsipipe.errors import SlideError
from wsipipe.files.source import Source
from wsipipe.files.storage import redacted, remove
from wsipipe.jobs.segment.find import find_nuclei
from wsipipe.jobs.segment.labels import create_labels, list_shards, paint_shards
from wsipipe.jobs.segment.plan import plan_slide
from wsipipe.jobs.segment.record import record_slide
from wsipipe.jobs.segment.stitch import link_blocks, neighbourhoods, number_nuclei
from wsipipe.jobs.segment.table import write_part
from wsipipe.jobs.segment.work import Plan, SlideJob, StoredBlock
from wsipipe.results.publishing import publish, published_run, require_publishable
from wsipipe.results.rows import Row

T = TypeVar("T")
Run = dict[str, Any]

_ONE_TASK_BLOCKS = 4
"""A slide with no more blocks than this is done in a single task."""
_MOST_PER_TASK = 8
_LINKS_PER_TASK = 64


def _batches(work: Sequence[T], smallest: int) -> Iterator[Sequence[T]]:
    """Large batches spare the scheduler; small ones at the end let workers finish together."""
    start = 0
    while start < len(work):
        size = min(max((len(work) - start) // 12, smallest), _MOST_PER_TASK)
        yield work[start : start + size]
        start += size


def _timed(function: Callable[..., T], *args: Any) -> tuple[T, float]:
    started_s = time.perf_counter()
    return function(*args), time.perf_counter() - started_s


def _number(job: SlideJob, plan: Plan, parts: int) -> list[StoredBlock]:
    create_labels(job, plan.grid)
    return number_nuclei(job, plan, parts)


def _after_plan(job: SlideJob, plan: Plan, planning_s: float, smallest: int) -> Steps[Run]:
    """The stages that docs/segment.md describes. Returns the content of run.json."""
    grid, seconds = plan.grid, Counter({"plan": planning_s})

    def stage(name: str, share: float, *calls: tuple) -> Generator[Stage, list[Any], list[Any]]:
        results = yield Stage(name, [partial(_timed, *call) for call in calls], share)
        seconds[name] += sum(spent_s for _, spent_s in results)
        return [result for result, _ in results]

    batches = _batches(plan.unfinished, smallest)
    parts = yield from stage("blocks", 0.8, *((find_nuclei, job, grid, b) for b in batches))
    for part in parts:
        seconds.update({f"blocks: {name}": spent_s for name, spent_s in part.items()})
    pairs = neighbourhoods(plan.blocks)
    links = [pairs[at : at + _LINKS_PER_TASK] for at in range(0, len(pairs), _LINKS_PER_TASK)]
    yield from stage("link", 0.02, *((link_blocks, job, grid, *each) for each in enumerate(links)))
    (blocks,) = yield from stage("number", 0.01, (_number, job, plan, len(links)))
    # A small slide's table is not worth a stage of its own.
    rows = list(_batches(blocks, _MOST_PER_TASK // 2)) if len(blocks) > _MOST_PER_TASK else []
    yield from stage("table", 0.05, *((write_part, job, grid, *each) for each in enumerate(rows)))
    shards = list_shards(grid, blocks)
    painting = ((paint_shards, job, grid, batch) for batch in _batches(shards, 2 * smallest))
    recording = _timed, record_slide, job, grid, blocks, len(rows)
    (run, recording_s), *_ = yield from stage("write", 0.1, recording, *painting)
    seconds["write: record"] += recording_s
    run["blocks"] = {"total": len(blocks), "resumed": len(blocks) - len(plan.unfinished)}
    return run | {"seconds": {name: round(spent_s, 3) for name, spent_s in seconds.items()}}


def _begin(job: SlideJob) -> Run | tuple[Plan, float]:
    """Plan a slide and, if it is small, finish it in the same task."""
    plan, planning_s = _timed(plan_slide, job)
    if len(plan.blocks) > _ONE_TASK_BLOCKS:
        return plan, planning_s
    return run_here(_after_plan(job, plan, planning_s, _MOST_PER_TASK))


def slide_steps(
    job: SlideJob, folder: UPath, unchanged: Callable[[], bool], smallest_batch: int
) -> Steps[Row]:
    """Segment a slide into `folder`, unless it is there already, and return its row.

    `unchanged` says whether the slide is still the one that `job.key` was made from.
    `smallest_batch` is the least number of blocks in a task.
    """
    run = published_run(folder)
    if run is None or run["key"] != job.key or run["summary"]["status"] != "ok":
        require_publishable(folder)
        (begun,) = yield Stage("plan", [partial(_begin, job)], 0.02)
        if not isinstance(begun, dict):
            begun = yield from _after_plan(job, begun[0], begun[1], smallest_batch)
        if not unchanged():
            remove(job.scratch.parent)
            raise SlideError(f"{job.name}: the file changed while it was read. Run it again.")
        run = begun
        run["summary"]["roi"] = redacted(job.roi) if job.roi else ""
        if isinstance(job.source, UPath):
            run["slide_identity"] = Source.of(job.source).identity
        publish(job.staged, folder, run)
    remove(job.scratch.parent.parent)
    return run["summary"]
