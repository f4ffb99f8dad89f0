"""A node that imports this believes that it has two GPUs."""

import sys

sys.modules["__main__"].visible_gpus = lambda: ["GPU-a", "GPU-b"]
