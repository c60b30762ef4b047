import errno
import fcntl
import os
import threading

import pytest

from hpcnqs import InputError
from hpcnqs.store import lock

ELSEWHERE = "process 1 on another-node"


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "BEAT_SECONDS", 0.1)
    return tmp_path / "lock"


def test_a_second_holder_is_refused_until_the_first_leaves(path):
    with lock.Lock(path).held():
        assert lock.is_held(path)
        with pytest.raises(InputError, match=f"process {os.getpid()}"), lock.Lock(path).held():
            pass
    assert not lock.is_held(path)


def test_a_live_holder_that_flock_cannot_see_is_respected(path):
    path.write_text(ELSEWHERE)
    done = threading.Event()

    def beat():
        while not done.wait(0.02):
            os.utime(path)

    threading.Thread(target=beat, daemon=True).start()
    with pytest.raises(InputError, match="another-node"), lock.Lock(path).held():
        pass
    done.set()


def test_a_silent_holder_is_replaced_and_a_replaced_one_notices(path):
    path.write_text(ELSEWHERE)
    with (mine := lock.Lock(path)).held():
        mine.check()
        path.write_text(ELSEWHERE)
        with pytest.raises(InputError, match="another-node"):
            mine.check()
    assert path.read_text() == ELSEWHERE


@pytest.mark.parametrize("number", [errno.ENOSYS, 524], ids=["Lustre", "Cray DVS"])
def test_the_signature_stands_in_where_flock_is_refused(path, monkeypatch, number):
    def refusing(file, mode):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", refusing)
    with lock.Lock(path).held():
        assert lock.is_held(path)
    assert not lock.is_held(path)
