import gc
import os
import shutil
from importlib.util import find_spec

import pytest
from hypothesis import settings

from hpcnqs.parallel import launcher

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
gc.set_threshold(100_000)  # tracing makes many objects, and few cycles

# Ranks share one machine and talk over loopback only.
os.environ |= {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_btl": "self,tcp",
    "OMPI_MCA_btl_tcp_if_include": "lo",
}
os.environ.setdefault("NPROC", "1")
# Tiny networks spend their time compiling. `support.AS_USERS_RUN` undoes this.
os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes"
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # tests share a GPU
os.environ |= launcher.xla_settings()  # collecting the tests starts JAX, and then it is too late


@pytest.fixture(scope="session", autouse=True)
def _machine(tmp_path_factory):
    """Compiling takes most of the suite's time, so all its processes share one cache."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    cache = os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(shared / "compiled"))
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.05"

    import jax

    from hpcnqs.parallel import comm, machine

    jax.config.update("jax_compilation_cache_dir", cache)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)
    machine.prepare(comm.world())


def pytest_collection_modifyitems(items):
    """Slurm tests mostly wait, so they go first, beside the others."""
    items.sort(key=lambda item: not item.get_closest_marker("slurm"))


def pytest_runtest_setup(item):
    has_mpi = shutil.which("mpirun") and find_spec("mpi4jax")
    has_slurm = has_mpi and shutil.which("sbatch") and os.geteuid() == 0
    for marker, present, needs in [
        ("mpi", has_mpi, "Open MPI and mpi4jax"),
        ("slurm", has_slurm, "root, Slurm, Open MPI and mpi4jax"),
    ]:
        if item.get_closest_marker(marker) and not present:
            ending = pytest.fail if marker in os.environ.get("HPCNQS_REQUIRE", "") else pytest.skip
            ending(f"needs {needs}; scripts/test.sh installs them")
