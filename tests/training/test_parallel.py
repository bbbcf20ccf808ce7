import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import autograd_nn as ag
from tests.training.ranks import comparable_runs, stateful_run

pytestmark = pytest.mark.skipif(
    not (find_spec("mpi4py") and shutil.which("mpiexec")), reason="needs mpi4py and mpiexec"
)


def launch(scene, folder):
    command = ["mpiexec", "-n", "2", sys.executable, "-m", "tests.training.ranks", scene, folder]
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    options = {"cwd": Path(__file__).parents[2], "env": environment, "stdin": subprocess.DEVNULL}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options) as job:
        try:
            errors = job.communicate(timeout=300 if scene == "succeed" else 40)[1]
        finally:
            job.terminate()  # Unlike a kill, this lets mpiexec end its ranks.
    return job.returncode, errors


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    code, errors = launch("succeed", folder)
    assert code == 0, errors
    return [ag.load(folder / f"rank{rank}") for rank in range(2)]


def test_two_ranks_give_the_weights_and_history_of_one_process(ranks):
    for name, expected in comparable_runs(seed=0).items():
        for key, value in expected.items():
            found = ranks[0]["runs"][name][key]
            np.testing.assert_allclose(found, value, rtol=1e-9, atol=1e-12, err_msg=f"{name} {key}")


def test_ranks_end_with_the_same_bits(ranks):
    for name in ("runs", "unbroken"):
        np.testing.assert_equal(ranks[0][name], ranks[1][name])


def test_first_rank_alone_writes_the_checkpoint_and_all_resume_from_it(ranks):
    assert [rank["writes"] for rank in ranks] == [4, 0]
    for rank in ranks:
        np.testing.assert_equal(rank["resumed"], rank["unbroken"])


def test_stop_on_one_rank_stops_all(ranks):
    assert [len(rank["stopped"]["loss"]) for rank in ranks] == [1, 1]


def test_dropout_differs_between_ranks_steps_and_epochs(ranks):
    assert len({mask.tobytes() for rank in ranks for mask in rank["masks"]}) == 12


def test_parallel_false_trains_each_rank_by_itself(ranks):
    for seed, rank in enumerate(ranks):
        assert rank["alone"]["loss"] == pytest.approx(stateful_run(1, seed)["loss"])


@pytest.mark.skipif(sys.platform != "linux", reason="needs sched_getaffinity")
def test_the_manuals_command_leaves_a_rank_every_core():
    manual = (Path(__file__).parents[2] / "docs/parallel.md").read_text(encoding="utf-8")
    launcher = re.search(r"^(mpiexec .*)-n 2 python", manual, re.MULTILINE)[1].split()
    script = "import os; print(sorted(os.sched_getaffinity(0)))"
    command = [*launcher, "-n", "1", sys.executable, "-c", script]
    # MPICH is told to bind by default, as Open MPI does.
    environment = os.environ | {"HYDRA_BINDING": "core"}
    cores = subprocess.check_output(command, stdin=subprocess.DEVNULL, env=environment, text=True)
    assert cores.strip() == str(sorted(os.sched_getaffinity(0)))


def test_ranks_share_the_cores(ranks):
    assert sum(rank["threads"] for rank in ranks) <= max(2, os.cpu_count())


@pytest.mark.parametrize(
    ("scene", "message"),
    [
        ("fail_inside", "ZeroDivisionError"),
        ("fail_between", "ZeroDivisionError"),
        ("fail_before", "ZeroDivisionError"),
        ("fail_before_with_mpi_started", "ZeroDivisionError"),
        ("differ_in_data", "The ranks have different data"),
    ],
)
def test_failing_rank_ends_the_job_and_says_why(scene, message, tmp_path):
    code, errors = launch(scene, tmp_path)
    assert code != 0
    assert message in errors
