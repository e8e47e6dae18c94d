"""Interrupt this process's file writes at a chosen one, as an I/O error or a kill would."""

import errno
import os
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

_WRITE_EVENTS = {"os.rename", "os.remove", "shutil.rmtree", "sqlite3.connect"}


class SimulatedKill(BaseException):
    """Raised for a write and every later one, so that no clean-up changes a file either."""


@dataclass
class WriteFault:
    directory: str
    write_number: int
    is_kill: bool
    write_count: int = 0

    @property
    def has_fired(self):
        return self.write_count >= self.write_number


_active_faults = []


def _count_write(event, arguments):
    if not _active_faults:
        return
    [fault] = _active_faults
    is_write = event in _WRITE_EVENTS or (
        event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    )
    if not is_write or not str(arguments[0]).startswith(fault.directory):
        return
    if str(arguments[0]).endswith(".lock"):  # the system releases a killed process's lock
        return
    fault.write_count += 1
    if fault.is_kill and fault.has_fired:
        raise SimulatedKill
    if fault.write_count == fault.write_number:
        raise OSError(errno.EIO, os.strerror(errno.EIO))


@cache
def _install_hook():
    sys.addaudithook(_count_write)  # a hook cannot be removed


@contextmanager
def inject_write_fault(directory, write_number, is_kill):
    """Fail write `write_number`, from 1, of those to files below `directory`."""
    _install_hook()
    _active_faults.append(fault := WriteFault(str(directory), write_number, is_kill))
    try:
        yield fault
    finally:
        _active_faults.clear()
