"""Instances from the `fast` network's maps."""

OFFSET_UNIT_PX = 4.0
