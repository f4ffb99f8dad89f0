import os
from pathlib import Path

import pytest
from hypothesis import settings

# Torch's threads spin, and on a busy machine make these small networks many times slower.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    if "WSIPIPE_DATA" not in os.environ:
        pytest.skip("set WSIPIPE_DATA to run the tests on real data")
    return Path(os.environ["WSIPIPE_DATA"]).resolve()
