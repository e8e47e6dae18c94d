"""Fixtures of all tiers. Heavy libraries are imported inside fixtures, so unit tests skip them."""

import gc

import pytest
from hypothesis import settings as hypothesis_settings

from recsys.data.simulation.bakery import DEFAULT_END_DATE, Bakery
from recsys.kernels.threads import use_thread_count

pytest_plugins = ["support.server_fixtures", "support.trained_ranker"]

hypothesis_settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None
)
hypothesis_settings.load_profile("seeded")


def pytest_collection():
    gc.disable()  # imports make many objects and no garbage


def pytest_collection_finish():
    gc.freeze()  # as a command does, so that later collections skip the imported modules
    gc.set_threshold(50_000)
    gc.enable()


@pytest.fixture(autouse=True, scope="session")
def _one_blas_thread():
    with use_thread_count(None):
        yield


@pytest.fixture
def shop(tmp_path):
    from support.shop import Shop

    return Shop(tmp_path)


@pytest.fixture(scope="session")
def bakery():
    return Bakery(customer_count=600, day_count=56)


@pytest.fixture(scope="session")
def small_bakery():
    return Bakery(customer_count=300, day_count=40)


@pytest.fixture(scope="session")
def history(bakery):
    from support.histories import build_history

    tables = bakery.events, bakery.products, bakery.customers
    return build_history(*tables, as_of=DEFAULT_END_DATE, input={"everyone_consents": True})
