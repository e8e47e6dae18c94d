import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from threading import Event

import pytest

from recsys.core.cache import cached, clear_cache


@dataclass(frozen=True)
class Calculator:
    calls: list = field(default_factory=list)

    @cached
    def invert_number(self, number):
        self.calls.append(number)
        Event().wait(0.002)  # lets concurrent callers arrive
        return [1 / number]

    @property
    @cached
    def token(self):
        return object()


def test_cache_key_includes_arguments():
    calculator = Calculator()
    assert calculator.invert_number(2) is calculator.invert_number(2)
    assert calculator.invert_number(4) == [0.25]
    assert calculator.calls == [2, 4]


def test_cache_is_per_instance():
    calculator = Calculator()
    assert calculator.token is calculator.token is not replace(calculator).token


def test_concurrent_calls_compute_once():
    calculator = Calculator()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(calculator.invert_number, [2] * 8))
    assert calculator.calls == [2]


def test_error_is_not_cached():
    calculator = Calculator()
    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            calculator.invert_number(0)
    assert calculator.calls == [0, 0]


def test_clear_cache_frees_selected_results():
    calculator = Calculator()
    clear_cache(calculator)
    token = calculator.token
    inverse = calculator.invert_number(2)
    clear_cache(calculator, "token")
    assert calculator.token is not token
    assert calculator.invert_number(2) is inverse
    clear_cache(calculator)
    assert calculator.invert_number(2) is not inverse


def test_pickle_omits_results():
    calculator = Calculator()
    calculator.invert_number(2)
    copy = pickle.loads(pickle.dumps(calculator))
    copy.invert_number(2)
    assert copy.calls == [2, 2]
