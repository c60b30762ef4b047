"""A dropped ssh connection: the terminal closes, its job gets SIGHUP, and every write fails."""

import os
import shutil
import subprocess
import sys
import threading

import pytest

import hpcnqs
from hpcnqs.store.folder import Folder
from tests import support

CHEAP = """
model = {name = "toric-code", L = 2, J = 1, h = 0.3}
ansatz = {name = "single-layer"}
checkpoint = {every_seconds = 1e6}
stages = [{steps = 10_000_000}]
"""
SCRIPT = """
import sys, hpcnqs
try:
    hpcnqs.run("cheap.toml", "out")
except hpcnqs.Stopped as stopped:
    print(stopped)
    sys.exit(stopped.status)
"""
LOGIN = """
import os, signal, sys
os.login_tty(0)
signal.signal(signal.SIGHUP, getattr(signal, sys.argv[1]))
os.execv(sys.argv[2], sys.argv[2:])
"""


@pytest.fixture(autouse=True)
def out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cheap.toml").write_text(CHEAP)
    return tmp_path / "out"


def status_after_hangup(command, once_shown, handling="SIG_DFL"):
    ours, theirs = os.openpty()
    process = subprocess.Popen(
        [sys.executable, "-c", LOGIN, handling, *command],
        stdin=theirs,
        env=os.environ | {"TERM": "xterm", "COLUMNS": "200", "PYTHONUNBUFFERED": ""},
    )
    (watchdog := threading.Timer(120, process.kill)).start()
    try:
        os.close(theirs)
        shown = b""
        while once_shown.encode() not in shown:
            shown += os.read(ours, 4096)  # fails if the process has ended
        assert b"\x1b[" in shown, "the terminal has no bar"
        os.close(ours)
        return process.wait()
    finally:
        watchdog.cancel()
        process.kill()
        process.wait()


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (support.command("run", "cheap.toml", "--out", "out"), "."),
        (support.command(program=("-c", SCRIPT)), "."),
        pytest.param(
            support.command("run", "cheap.toml", "--out=out", "--set=sweep.grid.seed=[1, 2]"),
            "seed=1",
            marks=pytest.mark.slow,
        ),
    ],
    ids=["run", "Python", "sweep"],
)
def test_a_run_saves_and_exits_75(out, command, name):
    assert status_after_hangup(command, once_shown="stage 1/1") == 75
    assert hpcnqs.load(out / name).step > 0
    assert Folder(out / name).status()["state"] == "stopped"
    assert not (out / "seed=2").exists()


@pytest.mark.slow
def test_a_measurement_saves_and_exits_75(out):
    shutil.copytree(support.DATA / "format-1" / "finished", out)
    before = hpcnqs.load(out).summary["measured"]
    command = support.command("measure", out, "--samples", 10**9)
    assert status_after_hangup(command, once_shown="measuring") == 75
    assert hpcnqs.load(out).summary["measured"] > before
    assert Folder(out).status()["state"] == "stopped"


def test_a_run_that_ignores_hangups_as_under_nohup_finishes_without_its_terminal(out):
    command = support.command("run", "cheap.toml", "--out", out, "--set", "stages.0.steps=50")
    assert status_after_hangup(command, once_shown="starting at", handling="SIG_IGN") == 0
    assert hpcnqs.load(out).state == "finished"
