import os
import signal
from threading import Timer

import duckdb
import pytest

from recsys.core.errors import CancelledError, to_reportable_error


def test_signal_during_query_cancels_run():
    def raise_exit(*_):
        raise SystemExit

    previous_handler = signal.signal(signal.SIGUSR1, raise_exit)
    config = {"threads": 1}  # DuckDB would wait for another thread to finish its task
    try:
        with duckdb.connect(config=config) as connection, pytest.raises(RuntimeError) as caught:
            slow_query = connection.sql(
                "SELECT count(*) FROM range(5e10::BIGINT) WHERE hash(range) = 3"
            )
            Timer(1, os.kill, [os.getpid(), signal.SIGUSR1]).start()
            slow_query.fetchall()
    finally:
        signal.signal(signal.SIGUSR1, previous_handler)
    assert isinstance(to_reportable_error(caught.value), CancelledError)
