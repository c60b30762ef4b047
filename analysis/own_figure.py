"""Draw m² against J for each size and depth into m2.pdf: own_figure.py SWEEP_OR_TABLE"""

import sys
from collections import defaultdict

import matplotlib.pyplot as plt

import hpcnqs

curves = defaultdict(list)
for run in hpcnqs.table(sys.argv[1]):
    if run.get("trusted", True) and not run.get("sector.sz") and run.get("m2") is not None:
        point = run["model.J"], run["m2"], run["m2_error"]
        curves[run["model.L"], run["ansatz.layers"]].append(point)

for (L, layers), points in sorted(curves.items()):
    plt.errorbar(*zip(*sorted(points), strict=True), marker="o", label=f"L = {L}, {layers} layers")
plt.xlabel("$J$")
plt.ylabel("$m^2$")
plt.legend()
plt.savefig("m2.pdf")
