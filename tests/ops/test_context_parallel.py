"""Several processes, over gloo on loopback, against one. rank.py is each of them."""

import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from running import device_of

from warpvet import UsageError, ops
from warpvet.ops import _samples
from warpvet.ops._samples import GATES, sample


def on_ranks(size, folder, *tasks):
    """What each rank found, for each task."""
    command = [
        sys.executable,
        Path(__file__).with_name("rank.py"),
        str(size),
        f"file://{folder}/store",
        json.dumps(tasks),
    ]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    ranks = [subprocess.Popen([*command, str(rank)], env=environment, stdout=subprocess.PIPE) for rank in range(size)]
    try:
        return [[json.loads(line) for line in rank.communicate(timeout=600)[0].splitlines()] for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()


def assert_near_one_process(size, folder, tasks):
    """Each task is a member, a seed and a back end."""
    for task, *shares in zip(tasks, *on_ranks(size, folder, *(("errors", *task) for task in tasks)), strict=True):
        errors = {name: sum(share[name] ** 2 for share in shares) ** 0.5 for name in shares[0]}
        print(task, f"{max(errors.values()):.1e}")
        assert max(errors.values()) < (1e-12 if task[2] == "cpu" else _samples.bound(task[0])), (task, errors)


@pytest.mark.parametrize("size, member, backend", [(2, "gated_delta_rule", "sim:sm_90a"), (4, "gla", "sim:sm_80")])
def test_several_processes_give_what_one_does(size, member, backend, tmp_path):
    device_of(backend)
    assert_near_one_process(size, tmp_path, [*itertools.product(GATES, range(6), ["cpu"]), (member, 0, backend)])


@pytest.mark.parametrize(
    "size, backend",
    [
        *(
            pytest.param(*row, marks=pytest.mark.slow)
            for row in ((4, "sim:sm_90a"), (2, "sim:sm_100a"), (2, "sim:sm_80"))
        ),
        *(pytest.param(size, "", marks=pytest.mark.gpu, id=f"{size}-gpu") for size in (2, 4)),
    ],
)
def test_every_member_on_the_kernels(size, backend, tmp_path):
    """The processes share one GPU."""
    device_of(backend or "sm_80")
    assert_near_one_process(size, tmp_path, list(itertools.product(GATES, range(3), [backend])))


def test_a_rank_that_disagrees_stalls_or_is_lost_gives_the_others_an_error(tmp_path):
    expected = {
        "heads": "disagree: q's shape is",
        "gradients": "disagree: the need for gradients is",
        "sequences": "disagree on whether a sequence goes on into part 1",
        "pass": "disagree: the pass is",
        "stalled": "Timed out",
        "lost": "by peer",
    }
    first, last = on_ranks(2, tmp_path, *(("failure", kind) for kind in expected))
    for message, told in itertools.chain(
        zip(expected.values(), first, strict=True), zip(expected.values(), last[:4], strict=False)
    ):
        assert message in told


def test_one_ranks_bad_argument_raises_on_all_and_leaves_them_in_step(tmp_path):
    tasks = list(itertools.product(["steps"], ["beta", "keyword", "offsets", "context"], [0, 1]))
    for rank, outcomes in enumerate(on_ranks(2, tmp_path, *tasks)):
        for (_, mistake, wrong), (before, told, after) in zip(tasks, outcomes, strict=True):
            assert told.startswith("UsageError" if rank == wrong else f"RuntimeError: rank {wrong} of"), mistake
            assert max(before, after) < 1e-12, mistake


def test_what_is_no_context_is_refused_before_any_message():
    inputs = sample("kda", (1, 4, 1, 4, 4))
    with pytest.raises(UsageError, match="must be what fla's build_cp_context gives, and has no group"):
        ops.chunk_kda(**inputs, cp_context=object())
