"""From prediction maps to instances, outlines, measurements and stitching."""
