import gc
import os
from functools import cache
from importlib import import_module
from importlib.util import find_spec

import pytest
import torch
from hypothesis import settings

from tastemix.models import read_table
from tastemix.services.settings import Settings

from .paths import DATA

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


def missing(reason):
    """Skip for want of outside data or a server. CI must have them all."""
    (pytest.fail if os.environ.get("TASTEMIX_TEST_EVERYTHING") else pytest.skip)(reason)


def public_file(name):
    if not (DATA / name).exists():
        missing(f"{name} is not in TASTEMIX_PUBLIC_DATA")
    return DATA / name


@cache
def public_table(name):
    return read_table(public_file(name))


def fused_kernel():
    if not find_spec("triton"):
        missing("Triton is only for Linux")
    return import_module("tastemix.models.kernel.fused")


@pytest.fixture(scope="session")
def postgres():
    from .servers import Postgres  # That module imports this one.

    with Postgres() as server:
        yield server


def pytest_configure():
    if not torch.cuda.is_available():
        os.environ["TRITON_INTERPRET"] = "1"
    for name in [*(f"TASTEMIX_{field.upper()}" for field in Settings.model_fields), "TASTEMIX_URL", "TASTEMIX_KEY"]:
        os.environ.pop(name, None)  # tests must never reach the developer's own service
    os.environ.pop("TASTEMIX_KERNEL", None)


def pytest_collection_finish():
    """Otherwise every full collection of garbage would walk the libraries again."""
    gc.collect()
    gc.freeze()


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("no GPU")
