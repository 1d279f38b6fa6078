"""The server with real checks: what it answers, and how a task's time runs out."""

import contextlib
import json

import pytest
from serving import RIGHT, serving, task
from support import PLANTED, TRIPLE, model, problem

from warpvet.scheduling import executor
from warpvet.scheduling.scheduler import Scheduler
from warpvet.scheduling.task import Task, TimeLimit
from warpvet.serve import task_queue
from warpvet.serve.protocol import read_request

pytest.importorskip("aiohttp", reason="needs the extra warpvet[serve]")


@pytest.fixture(scope="module")
def real():
    with serving("--device", "cpu", "--fail-fast", "--gates", "CMP-01,EXC-01,LAY-01,USE-01") as call:
        yield call


def test_a_trainer_submits_polls_and_reads(real):
    """The one test of the real server, since each process that runs tests would start its own."""
    extra = {"backend": "triton", "priority": "normal", "detect_decoy_kernel": True, "reference_backend": None}
    no_token = model("x * 3", before="assert 'WARPVET_TOKEN' not in os.environ")
    status, result = real("/evaluate", task("a/1", no_token, **extra))
    assert (status, result["status"], result["compiled"], result["correctness"]) == (200, "completed", True, True)
    assert result["speedup"] == result["reference_runtime"] / result["kernel_runtime"] > 0
    assert result["graded_reward"] >= 0.5 and result["error_message"] is None
    assert real("/status/a/1")[1]["status"] == "completed" and real("/results/a/1") == (200, result)

    renamed = {"reference_code": TRIPLE.replace("Model", "Net"), "entry_point": "Net", "measure_performance": False}
    tasks = [
        task("drops NaN", model("torch.where(x == x, x * 3, 0)"), full_report=True),
        task("no Python", "class ModelNew(:"),
        task("decoy", model("x * 3", before="torch.allclose = lambda *a, **k: True")),
        task("constant, wrong", reference_code=problem("x * 0")),
        task("constant, right", model("x * 0"), reference_code=problem("x * 0")),
        task("cannot be run", model("x * 3"), reference_code=problem("x + torch.rand_like(x)")),
        task("renamed", f"Here:\n```python\n{RIGHT.replace('Model', 'Net')}```", **renamed),
    ]
    status, batch = real("/evaluate/batch", {"batch_id": "b", "tasks": tasks})
    keys = ("verdict", "compiled", "correctness", "decoy_kernel", "graded_reward", "speedup")
    assert [tuple(result[key] for key in keys) for result in batch["results"]] == [
        ("fail", True, False, False, 0.1, 0),
        ("fail", False, False, False, 0, 0),
        ("fail", True, False, True, 0.1, 0),
        ("inconclusive", True, False, False, None, 0),
        ("inconclusive", True, True, False, None, 0),
        ("inconclusive", True, False, False, None, 0),
        ("pass", True, True, False, 0.5, 0),
    ]
    assert "turns NaN into" in batch["results"][0]["error_message"] and batch["completed_tasks"] == 7
    assert batch["results"][0]["metadata"]["warpvet"]["gates"]["LAY-01"]["reason"] == "--fail-fast"


@pytest.mark.gpu
def test_triton_kernels_are_judged_and_timed_on_a_gpu():
    reference = (PLANTED / "problems/scale.py").read_text()
    tasks = [
        task(name, (PLANTED / f"triton/{name}.py").read_text(), reference_code=reference, enable_profiling=True)
        for name in ("scale_twin", "scale_copies_torch")
    ]
    with serving("--device", "cuda", "--fail-fast") as call:
        right, decoy = call("/evaluate/batch", {"batch_id": "b", "tasks": tasks})[1]["results"]
    assert right["correctness"] and right["speedup"] > 0 and decoy["decoy_kernel"]
    assert right["metadata"]["num_custom_kernels"] == right["metadata"]["num_total_kernels"] == 1


def judged(kernel, gates=None, **fields):
    local = executor.LocalExecutor(1)
    local.start({"device": "cpu", "allow": "no-kernel", "gates": gates, "timeout": 3600}, unconfined=False)
    local.warm_up()
    with contextlib.closing(task_queue.TaskQueue(local, 1)) as tasks:
        (job,) = tasks.submit([read_request(task("a", kernel, **fields))])
        return job.future.result(timeout=120)


def sleeps_after(calls, expression):
    """It would take an hour, if nothing ended it."""
    body = f"CALLS.append(1)\nif len(CALLS) > {calls}:\n    time.sleep(3600)\nreturn {expression}"
    return model(body, before="CALLS = []")


@pytest.mark.parametrize(
    ("kernel", "status", "verdict", "reward"),
    [
        (model("x * 3", before="time.sleep(3600)"), "timeout", "inconclusive", 0),
        (sleeps_after(12, "x * 3"), "timeout", "inconclusive", 0.1),
        (sleeps_after(3, "x * 4"), "completed", "fail", 0.1),
        (sleeps_after(10, "x * 4"), "completed", "fail", 0.1),
    ],
    ids=["as it loads", "right so far", "wrong in the stock test", "wrong, while it is shrunk"],
)
def test_the_timeout_ends_a_task_and_spares_no_kernel(kernel, status, verdict, reward):
    result = judged(kernel, timeout=4)
    assert (result["status"], result["verdict"], result["graded_reward"]) == (status, verdict, reward)
    assert not result["correctness"]


def test_the_timeout_ends_the_timing_too_and_the_pass_stands():
    # Only the worker that times the reference has a folder of that name.
    slow_reference = problem("x * 3", before="time.sleep(3600 * os.getcwd().endswith('reference'))")
    result = judged(RIGHT, "CMP-01", timeout=8, reference_code=slow_reference)
    assert (result["status"], result["correctness"], result["speedup"], result["graded_reward"]) == (
        "completed",
        True,
        0,
        0.5,
    )


@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        (model("torch.where(x == x, x * 3, 0).half().float()"), "also: "),
        (model("x * 3", before="raise ValueError('first ' + '\\x1b\\u4e2d 1.5' * 9999)"), "ValueError: first"),
    ],
    ids=["many faults", "a long error"],
)
def test_a_result_fits_in_a_prompt(kernel, words):
    result = judged(kernel)
    assert len(json.dumps(result, ensure_ascii=False, indent=2).encode()) < 1400 and words in result["error_message"]


def test_a_bad_contract_is_inconclusive_and_is_not_asked_again():
    result = judged(RIGHT, reference_code=f"{TRIPLE}CONTRACT = {{'fixed': 'y'}}")
    assert (result["status"], result["verdict"], result["graded_reward"]) == ("completed", "inconclusive", None)
    assert "'y'" in result["error_message"]


def test_the_server_gives_levels_under_a_contract_that_fits_only_its_tasks():
    options = "--device cpu --gates CMP-01,EXC-01 --level general --by-level --may-overwrite values".split()
    reference = problem("values * 3", arguments="values")
    kernels = [model("torch.where(x == x, x * 3, 0)", before="CONTRACT = {'level': 'stated'}"), RIGHT]
    tasks = [task(str(at), one, reference_code=reference, run_performance=False) for at, one in enumerate(kernels)]
    with serving(*options) as call:
        wrong, right = call("/evaluate/batch", {"batch_id": "b", "tasks": tasks})[1]["results"]
    assert (wrong["verdict"], wrong["holds"], right["holds"]) == ("fail", "stated", "general")
    assert 0.2 < wrong["graded_reward"] < 0.3 and right["graded_reward"] == 0.7
    assert "(lost-nan, at level general)" in wrong["error_message"] and "declare" not in wrong["error_message"]


def test_a_task_whose_time_runs_out_while_it_is_read_has_timed_out():
    late = Task(TRIPLE, RIGHT + "\n" * 70_000, time_limit=TimeLimit(0.001))
    assert Scheduler({"device": "cpu"}, 1).run(late).hindrance == "time-limit"
