"""Carry a trained ViT into one with more patches, another window or more layers."""

import copy

import numpy as np

from hpcnqs.ansatz.ansatz import Tree


def _offsets(width: int, windowed: bool) -> np.ndarray:
    """The signed offset along one axis that each entry of alpha stands for."""
    index = np.arange(width)
    return index - width // 2 if windowed else (index + width // 2) % width - width // 2


def _transfer(old: int, old_windowed: bool, new: int, new_windowed: bool) -> np.ndarray:
    """The [new, old] matrix that keeps attention by offset, and drops what is out of reach."""
    source, target = _offsets(old, old_windowed), _offsets(new, new_windowed)[:, None]
    matrix = (target == source).astype(float)
    if old % 2 == 0 and new != old:  # half-way round the old torus is both +old/2 and −old/2
        matrix[:, old // 2] = (abs(target[:, 0]) == old // 2) / 2
    return matrix


def grow(trained: Tree, trained_windowed: bool, fresh: Tree, windowed: bool) -> Tree:
    """`fresh` with every weight that `trained` has. Its further layers become the identity."""
    grown = copy.deepcopy(fresh)
    for name, part in grown.items():
        if name not in trained:
            for last in ("mix", "narrow"):
                part[last] = {key: np.zeros_like(x) for key, x in part[last].items()}
        elif "alpha" in part:
            alpha = trained[name]["alpha"]
            move = _transfer(alpha.shape[-1], trained_windowed, part["alpha"].shape[-1], windowed)
            grown[name] = trained[name] | {"alpha": move @ alpha @ move.T}
        else:
            grown[name] = trained[name]
    return grown


def attention_maps(parameters: Tree, windowed: bool) -> np.ndarray:
    """α of Eq. 4 as [layer, head, x, y], with offset 0 at index width // 2."""
    layers = sum(name.startswith("layer_") for name in parameters)
    maps = np.array([parameters[f"layer_{n}"]["alpha"] for n in range(layers)])
    return maps if windowed else np.fft.fftshift(maps, axes=(-2, -1))
