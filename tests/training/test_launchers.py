"""Scripts that a launcher starts, but that use no MPI."""

import os
import subprocess
import sys

import pytest

SLURM = {"SLURM_JOB_ID": "1", "PMI_SIZE": "2", "PMI_RANK": "0"}
MPICH = {"MPI_LOCALNRANKS": "2", "PMI_SIZE": "2", "PMI_RANK": "0"}
NO_MPI4PY = "sys.modules['mpi4py'] = None"


@pytest.mark.parametrize(
    ("variables", "setup"), [(SLURM, NO_MPI4PY), (SLURM, "pass"), (MPICH, NO_MPI4PY)]
)
def test_uncaught_error_prints_only_its_traceback(variables, setup, pytestconfig):
    child = subprocess.run(
        [sys.executable, "-c", f"import sys; {setup}; import autograd_nn; 1 / 0"],
        capture_output=True,
        text=True,
        cwd=pytestconfig.rootpath,
        env=os.environ | variables,
    )
    assert child.returncode == 1
    assert child.stderr.count("Traceback") == 1
    assert child.stderr.endswith("ZeroDivisionError: division by zero\n")
