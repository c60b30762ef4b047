"""The relative error of the training energy against time, for hpcnqs, tachys and NetKet.

The system is Shastry-Sutherland at J = 0.8. hpcnqs runs its default and its default ViT. The peers
train the network of the benchmark's first case by the ViT paper's protocol, cut in proportion to
fit the time. Each contender is a process of its own, and its time includes compiling. tachys needs
Python 3.12. A contender whose file is already in --out is not run again.
"""

import argparse
import contextlib
import itertools
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np

TRUE_ENERGY = {6: -0.4517531, 8: -0.44995}  # a site: exact, and the ViT paper's limit
LABELS = {
    "pairing": "hpcnqs, default",
    "vit": "hpcnqs, ViT",
    "tachys": "tachys",
    "netket": "NetKet",
}
Curve = list[tuple[float, float]]  # seconds, and a step's energy per site


class OutOfTime(Exception):
    pass


def ours(name: str, L: int, seconds: float, begun: float) -> Curve:
    """The steps of the start that got lowest, whose times count the other starts too."""
    import hpcnqs
    from hpcnqs.runner.session import Session

    curves: dict[str, Curve] = {}
    pause = Session.pause

    def timed(session: Session) -> None:
        state, now = session.record.state, time.perf_counter() - begun
        if now > seconds or session.record.measurement:
            raise OutOfTime
        if state.step:
            curve = curves.setdefault(state.prior, [])
            curve.append((now, float(state.history["energy"][-1]) / L**2))
        pause(session)

    config = {"model": {"L": L, "J": 0.8}, "ansatz": {"name": name}}
    with (
        tempfile.TemporaryDirectory() as scratch,
        mock.patch.object(Session, "pause", timed),
        contextlib.suppress(OutOfTime),
    ):
        hpcnqs.run(config, scratch, quiet=True)
    return min(curves.values(), key=lambda curve: np.mean(curve[-30:], axis=0)[1])


def theirs(name: str, L: int, seconds: float, begun: float) -> Curve:
    from benchmark import config, settings
    from peers import Peer
    from race import PAPER

    from hpcnqs.calculation.resolve import resolve
    from hpcnqs.config import read

    precision = "float32" if name == "tachys" else "float64"
    peer = Peer(resolve(read(config("6x6", precision) | {"stages": PAPER}, {"model.L": L})))
    options, curve = settings(name, "6x6", search=False)[0], []
    # A projected step costs about as many plain ones as it has terms.
    shares = np.cumsum(
        [stage["steps"] * terms for stage, terms in zip(PAPER, (1, 4, 8), strict=True)]
    )
    for stage, end in enumerate(seconds * shares / shares[-1]):
        step = getattr(peer, name)(stage, **options)
        while time.perf_counter() - begun < end:
            energy = step()
            curve.append((time.perf_counter() - begun, energy))
    return curve


def smoothed(curve: Curve, L: int) -> tuple[np.ndarray, np.ndarray]:
    """Means over stretches that grow with the time, down to twice their own noise."""
    seconds, energy = np.array(curve).T
    edges = seconds[-1] / 1.4 ** np.arange(16, -1, -1)
    stretches = [(seconds > a) & (seconds <= b) for a, b in itertools.pairwise(edges)]
    errors = [1 - energy[each] / TRUE_ENERGY[L] for each in stretches if each.sum() > 2]
    times = [seconds[each].mean() for each in stretches if each.sum() > 2]
    noise = [np.diff(each).std() / np.sqrt(2 * len(each)) for each in errors]
    return np.array(times), np.maximum([each.mean() for each in errors], 2 * np.array(noise))


def draw(out: Path, sizes: list[int]) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator

    figure = Figure((4 * len(sizes), 3.2), layout="constrained")
    axes = figure.subplots(1, len(sizes), sharey=True, squeeze=False)[0]
    for ax, L in zip(axes, sizes, strict=True):
        for name, label in LABELS.items():
            if (file := out / f"{name}-{L}.json").exists():
                seconds, errors = smoothed(json.loads(file.read_text()), L)
                ax.loglog(seconds, errors, "o-", markersize=3, label=label)
                print(f"{L}×{L} {label}: {errors[-1]:.1e} at {seconds[-1]:.0f} s")
        ax.set(title=f"{L}×{L}", xlabel="seconds")
        ax.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}")
        ax.tick_params(which="minor", labelbottom=False)
    axes[0].set(ylabel="relative error of the energy", ylim=(None, 0.2))
    axes[0].legend()
    figure.savefig(out / "error-against-time.png", dpi=130)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--sizes", type=int, nargs="+", default=[6, 8], choices=TRUE_ENERGY)
    parser.add_argument("--minutes", type=float, default=15, help="the most for each contender")
    parser.add_argument("--contenders", nargs="*", default=list(LABELS), choices=LABELS)
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    for size in given.sizes:
        for contender in given.contenders:
            path = given.out / f"{contender}-{size}.json"
            if given.child:
                runner = ours if contender in ("pairing", "vit") else theirs
                found = runner(contender, size, 60 * given.minutes, time.perf_counter())
                path.write_text(json.dumps(found))
            elif not path.exists():
                one = ["--child", "--sizes", str(size), "--contenders", contender]
                subprocess.run([sys.executable, *sys.argv, *one], check=True)
    if not given.child:
        draw(given.out, given.sizes)
