"""The built-in classes by name. One is imported only when it is asked for."""

import functools
import inspect
import pkgutil
from typing import Any, TypeVar

from hpcnqs.config.component import Component
from hpcnqs.config.table import word
from hpcnqs.config.user_code import UserCode, is_import_path
from hpcnqs.errors import InputError, choices

C = TypeVar("C", bound=Component)
PASSED = "custom"  # the name of an object that was passed from Python

# Where a config gives no name, it gets the first one that volunteers.
BUILT_IN = {
    "model": {
        "shastry-sutherland": "hpcnqs.models.shastry_sutherland:ShastrySutherland",
        "heisenberg": "hpcnqs.models.heisenberg:Heisenberg",
        "j1-j2": "hpcnqs.models.j1_j2:J1J2",
        "bonds": "hpcnqs.models.bonds:Bonds",
        "ising": "hpcnqs.models.ising:Ising",
        "toric-code": "hpcnqs.models.toric_code:ToricCode",
        PASSED: "hpcnqs.models.netket_model:PassedHamiltonian",
    },
    "ansatz": {
        "pairing": "hpcnqs.ansatz.pairing:Pairing",
        "pairing-vit": "hpcnqs.ansatz.pairing_vit:PairingViT",
        "vit": "hpcnqs.ansatz.vit:ViT",
        "single-layer": "hpcnqs.ansatz.single_layer:SingleLayer",
        "rbm": "hpcnqs.ansatz.rbm:RBM",
        "correlator": "hpcnqs.ansatz.correlator:Correlator",
        "complex-rbm": "hpcnqs.ansatz.complex_rbm:ComplexRBM",
        PASSED: "hpcnqs.ansatz.passed_module:PassedModule",
    },
    "optimizer": {
        "lbfgs": "hpcnqs.optimisers.lbfgs:LBFGS",
        "spring": "hpcnqs.optimisers.spring:Spring",
    },
    "observable": {
        "spin": "hpcnqs.observables.spin:SpinCorrelation",
        "plaquette": "hpcnqs.observables.plaquette:PlaquetteCorrelation",
        "total-spin": "hpcnqs.observables.total_spin:TotalSpin",
        "structure-factor": "hpcnqs.observables.structure_factor:StructureFactor",
        "moments": "hpcnqs.observables.moments:Moments",
        "bond-energies": "hpcnqs.observables.bond_energies:BondEnergies",
        "dimers": "hpcnqs.observables.dimers:DimerCorrelation",
    },
}
_imported = functools.cache(pkgutil.resolve_name)


def first_name(kind: str) -> str:
    return next(iter(BUILT_IN[kind]))


def built_in(base: type[C]) -> dict[str, type[C]]:
    return {name: _imported(path) for name, path in BUILT_IN[base.kind].items()}


def known(base: type[C], name: Any) -> type[C]:
    """For names in stored files: a built-in class, or else the base. It imports no user's code."""
    path = BUILT_IN[base.kind].get(name)
    return _imported(path) if path else base


def find(base: type[C], name: Any, code: UserCode, key: str) -> tuple[str, type[C]]:
    """The name as it is stored, and its class. `key` is where the config gives the name."""
    if not is_import_path(name):
        names, spelled = BUILT_IN[base.kind], word(name)
        if not isinstance(name, str) or spelled not in names:
            raise InputError(
                f"{key}: unknown name {name!r}; {choices(str(name), names)}, "
                "or your own class as module:Class"
            )
        return spelled, _imported(names[spelled])
    found = code.load(name, key)
    if not (inspect.isclass(found) and issubclass(found, base)):
        raise InputError(f"{key}: {name} must be a subclass of hpcnqs.{base.__name__}")
    if inspect.isabstract(found):
        lacking = " and ".join(sorted(found.__abstractmethods__))
        raise InputError(f"{key}: {name} must define {lacking}")
    return name, found
