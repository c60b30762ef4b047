"""The commands' documents as text for people."""

import re
import textwrap
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from hpcnqs.ansatz import Ansatz
from hpcnqs.cli import layout, live
from hpcnqs.cli.layout import number, table
from hpcnqs.config import registry
from hpcnqs.store import spent

_PLAIN = {"boundary": "periodic", "J2": 0, "j3": 0, "delta": 1, "levels": 1}  # and so not shown
_SYMBOLS = {"momentum": "K", "j3": "J3", "j_b": "J_b"}
_OF_AN_EXACT_SWEEP = r"energy(_per_site|_\d+)?|total_spin_squared(_\d+)?|order_parameter"
_LIVE = ("var", "acc", "ess", "left", "")
_LISTED = ("run", "state", "step", "E/N: limit", "trained (upper bound)", *_LIVE)
_WATCHED = ("run", "state", "step", "E/N", "curve", *_LIVE)  # narrower, for a terminal
_WHAT_TO_QUOTE = (
    "Quote the limit, whose error includes that of extrapolating. The other energies are upper "
    "bounds, and the other errors are those of sampling alone."
)


def _system(config: Mapping[str, Any]) -> str:
    model, sector = config["model"], config["sector"]
    shown = {
        _SYMBOLS.get(key, key): textwrap.shorten(str(value), 40, placeholder=" …")
        for key, value in (model | sector).items()
        if key not in ("name", "fingerprint", "characters") and _PLAIN.get(key) != value
    }
    return ", ".join([model["name"], *(f"{key} = {value}" for key, value in shown.items())])


def _most_steps(summary: Mapping[str, Any]) -> str:
    may_end_early = "target" in summary["config"] or any(
        "least_gain" in stage for stage in summary["config"]["stages"]
    )
    return f"{'at most ' if may_end_early else ''}{summary['steps']}"


def _network(summary: Mapping[str, Any]) -> str:
    name = summary["config"]["ansatz"]["name"]
    prior = registry.known(Ansatz, name).word_for_a_prior
    return f"{name}, {summary['parameters']:,} parameters, {prior} {summary['prior']}"


def _unprojected(summary: Mapping[str, Any]) -> str:
    listed = (name for stage in summary["config"]["stages"] for name in stage["symmetry"])
    to_come = "" if summary["results"] else ", ".join(dict.fromkeys(listed))
    return f"none chosen yet; the stages list {to_come}" if to_come else "no projection"


def each_of(documents: Sequence[Mapping[str, Any]], one: Callable[[Any], str]) -> str:
    """A sweep's points, one below the other."""
    return "\n\n".join(f"== {each['name']} ==\n{one(each)}" for each in documents)


def run(summary: Mapping[str, Any], exact: Mapping[str, Any] | None = None) -> str:
    rows = [["state", summary["state"] + (f": {summary['reason']}" if summary["reason"] else "")]]
    if "parameters" in summary:
        chosen = [f"{label} = {name}" for label, name in summary["characters"].items()]
        chosen += [f"{label} left out" for label in summary["left_out"]]
        rows += [
            ["system", _system(summary["config"])],
            ["step", f"{summary['step']} of {_most_steps(summary)}"],
            ["network", _network(summary)],
            ["symmetry", ", ".join(chosen) or _unprojected(summary)],
        ]
        if origin := summary["origin"]:
            rows.append(["grown from", f"{origin['run']} at step {origin['step']}"])
        rows += live.rows(summary)
        if (hours := spent.hours(summary))["hours"]:
            rows.append(["spent", f"{layout.duration(summary['seconds'])}, {layout.spent(hours)}"])
    if "acceptance" in (figures := summary["diagnostics"]):
        sampling = (
            f"{figures['samples']['energy']:,} samples, acceptance {figures['acceptance']:.2f}, "
            f"autocorrelation {figures['autocorrelation']:.1f}, "
            f"effective fraction {figures['effective_fraction']:.2f}"
        )
        rows.append(["sampling", sampling])
    if "target" in figures:
        rows.append(["target", _target(summary)])
    parts = [table(rows)]
    if summary["results"]:
        parts.append(_results(summary["results"], exact["results"] if exact else None))
    if earlier := summary.get("earlier"):
        parts.append(f"before it was continued, at step {earlier['step']}:")
        parts.append(_results(earlier["results"], None))
    elif summary["results"] and "energy_limit" not in summary["results"]:
        parts.append("These errors are those of sampling alone. `measure --lanczos` adds limits.")
    warnings = (earlier or summary)["warnings"]
    parts.append("\n".join(f"note: {note}" for note in summary["notes"]))
    parts.append("\n".join(f"NOT TO BE TRUSTED: {warning}" for warning in warnings))
    return "\n\n".join(filter(None, parts))


def _results(results: Mapping[str, Any], exact: Mapping[str, Any] | None) -> str:
    """A row for each quantity, with its limit first."""
    columns = {"_limit": "limit", "_lanczos": "after a Lanczos step", "": "trained state"}
    has_limits = "energy_limit" in results
    if not has_limits:
        columns = {"": "this run"}
    derived = {name + ending for name in results for ending in columns if ending}
    rows = [["", *columns.values(), "exact" if exact else ""]]
    for name in (name for name in results if name not in derived):
        cells = [results.get(name + ending) for ending in columns] + [(exact or {}).get(name)]
        rows.append([name, *(number(cell) if cell else "" for cell in cells)])
    lines = [table(rows if has_limits or exact else rows[1:]), ""]
    if has_limits:
        lines.append(textwrap.fill(_WHAT_TO_QUOTE, 100))
    for reason in dict.fromkeys(each["reason"] for each in results.values() if "reason" in each):
        lines.append(f"no estimate: {reason}")
    if exact:
        found, right = results["energy"]["mean"], exact["energy"]["mean"]
        lines.append(f"relative energy error: {(found - right) / abs(right):.1e}")
        if limit := results.get("energy_limit", {}).get("mean"):
            lines.append(f"that of the limit: {(limit - right) / abs(right):.1e}")
    return "\n".join(lines).rstrip()


def _target(summary: Mapping[str, Any]) -> str:
    verdict = summary["diagnostics"]["target"]
    reached = f"{verdict['reached']:.1e}" if verdict["reached"] else "no estimate"
    text = f"{verdict['asked']:.1e} asked, {reached} reached"
    if verdict["is_met"]:
        return text
    if more := verdict["more_work"]:
        hours = more * summary["seconds"] / 3600
        text += f". It would take about {more:.2g} times the work so far, or {hours:.2g} hours"
    return f"MISSED: {text}; {verdict['cure']}"


def exact(document: Mapping[str, Any]) -> str:
    level = f"lowest level {document.get('degeneracy')}-fold"
    if "dimension" in document:
        level = f"{document['dimension']:,} correlators up to order {document['order']}"
        if document["parity"] != "all":
            level += f", {document['parity']}"
        if document["tree"]:
            level += f", outside the {document['tree']} tree"
    heading = f"{_system(document['config'])}: {document['states']:,} states, {level}"
    return f"{heading}\n\n{_results(document['results'], None)}"


def exact_sweep(documents: Sequence[Mapping[str, Any]]) -> str:
    """`--json` has every result."""
    names = dict.fromkeys(name for each in documents for name in each["results"])
    shown = [name for name in names if re.fullmatch(_OF_AN_EXACT_SWEEP, name)]
    rows = [
        [each["name"], *(number(r) if (r := each["results"].get(name)) else "" for name in shown)]
        for each in documents
    ]
    return table([["point", *shown], *rows])


def fourier(document: Mapping[str, Any]) -> str:
    def basis(entry: Mapping[str, Any]) -> str:
        text = entry["basis"]
        if entry["rotate"] != "none":
            text += f", rotated by {entry['rotate']} on a sublattice"
        if entry["space"] == "sector":
            text += ", within the sector"
        return text

    weights = [[str(n), f"{w:.6f}", "█" * round(40 * w)] for n, w in enumerate(document["weight"])]
    largest = [
        [
            f"{c['real']:+.6f} {c['imag']:+.6f}i" if c["imag"] else f"{c['real']:+.6f}",
            " ".join(map(str, c["spins"])) or "none",
        ]
        for c in document["largest"]
    ]
    bases = [[basis(e), str(e["order"]), f"{e['mean_order']:.2f}"] for e in document["bases"]]
    parts = [
        f"step {document['step']}, {document['sites']} spins, basis {basis(document)}",
        table([["order", "weight", ""], *weights]),
        table([["coefficient", "spins"], *largest]) if largest else "",
        table([["basis", "order with 99.9 % of the weight", "mean order"], *bases]),
        f"lowest order: {bases[0][0]}",
    ]
    return "\n\n".join(filter(None, parts))


def bench(document: Mapping[str, Any]) -> str:
    case = (
        f"{document['sites']} sites, {document['parameters']:,} parameters, {document['samples']} "
        f"samples, {document['symmetry_terms']} symmetry terms, {document['ranks']} rank(s) on "
        f"{document['device']}"
    )
    rows = [["seconds a step", f"{document['seconds_per_step']:.4f}"]]
    rows += [[f"  {phase}", f"{seconds:.4f}"] for phase, seconds in document["phases"].items()]
    rows.append(["gflops a rank", f"{document['gflops']:.3g}"])
    rows.append(["peak memory a rank", f"{document['peak_memory_bytes'] / 1e9:.2f} GB"])
    rows.append(["received a step and rank", f"{document['bytes_received'] / 1e6:,.1f} MB"])
    notes = [f"note: {note}" for note in document["notes"]]
    return "\n\n".join([case, table(rows), *notes])


def doctor(document: Mapping[str, Any]) -> str:
    checks = [
        [name, f"FAILED: {fault}" if fault else "ok"] for name, fault in document["checks"].items()
    ]
    for row in checks:
        if timed := document.get(row[0]):
            row[1] += f", {timed['bytes'] >> 20} MiB in {timed['seconds'] * 1e3:.2f} ms"
    facts = [
        ["launcher", document["launcher"]],
        ["CUDA-aware MPI", "on" if document["cuda_aware_mpi"] else "off"],
        ["memory a rank", f"{document['memory_per_rank'] / 1e9:.1f} GB"],
        *([name, str(version)] for name, version in document["versions"].items() if name != "gpus"),
    ]
    ranks = [list(document["ranks"][0]), *([*map(str, r.values())] for r in document["ranks"])]
    report = "\n\n".join(map(table, (ranks, facts, checks)))
    site = "".join(f"\n{key} = {value:g}" for key, value in document["site"].items())
    return f"For a bug report:\n```\n{report}\n```" + (
        f"\n\nFor the site file:{site}" if site else ""
    )


def status(
    runs: Sequence[Mapping[str, Any]], curves: bool = False, only: Collection[str] | None = None
) -> str:
    """The totals are of all runs, even where `only` some are listed."""
    listed = [each for each in runs if only is None or each["name"] in only]
    cells = [_status_cells(each) for each in sorted(listed, key=lambda run: _by_value(run["name"]))]
    rows = [[*(_WATCHED if curves else _LISTED)]]
    rows += [[each[heading] for heading in rows[0]] for each in cells]
    counts = Counter(each["state"] for each in runs)
    totals = ", ".join(f"{n} {state}" for state, n in counts.items())
    hours = [spent.hours(each) for each in runs]
    if used := layout.spent({kind: sum(each[kind] for each in hours) for kind in hours[0]}):
        totals += f"; {used} spent"
    if hidden := len(runs) + 1 - len(rows):
        totals += f"; {hidden} not shown"
    return f"{table(layout.without_empty_columns(rows))}\n\n{totals}"


def _by_value(name: str) -> list[Any]:
    parts = re.split(r"((?<=[=,])-?\d+(?:\.\d+)?(?:e-?\d+)?)", name)
    return [float(part) if place % 2 else part for place, part in enumerate(parts)]


def _status_cells(run: Mapping[str, Any]) -> dict[str, str]:
    results, figures = run["results"], live.figures(run)
    limit, so_far = results.get("energy_per_site_limit"), figures["E/N"]
    trained = number(results["energy_per_site"]) if results else ""
    doubts = [f"NOT TO BE TRUSTED: {warning}" for warning in run["warnings"]]
    if results and not run["diagnostics"].get("target", {"is_met": True})["is_met"]:
        doubts.append(f"target {_target(run)}")
    remarks = [run["reason"]] if run["reason"] else doubts
    remarks += [*(f"TROUBLE: {sign}" for sign in live.trouble(run)), live.doing(run)]
    return figures | {
        "run": run["name"],
        "state": run["state"],
        "step": f"{run['step']}/{run.get('steps', '?')}",
        "E/N": trained or so_far,
        "E/N: limit": number(limit) if limit else "",
        "trained (upper bound)": trained or (so_far and f"{so_far} so far"),
        "curve": live.curve(run),
        "": " ".join("; ".join(filter(None, remarks)).split()),
    }


def collected(document: Mapping[str, Any]) -> str:
    lines = [f"{document['rows']} run(s) in {document['table']}"]
    lines += [f"missing {name}: {reason}" for name, reason in document["missing"].items()]
    lines += [f"{name}: as before its unfinished measurement" for name in document["measuring"]]
    lines += [f"NOT TO BE TRUSTED: {name}" for name in document["untrusted"]]
    return "\n".join(lines)


def reported(document: Mapping[str, Any]) -> str:
    lines = [f"left out {each['name']}: {each['reason']}" for each in document["left_out"]]
    if document["unfinished"]:
        lines.append(f"{len(document['unfinished'])} run(s) have not finished")
    if document["unused_columns"]:
        lines.append(f"columns not used: {', '.join(document['unused_columns'])}")
    made = f"{document['fits']} fit(s) and {len(document['figures'])} figure(s)"
    return "\n".join([*lines, f"{made} from {document['runs']} run(s): {document['page']}"])
