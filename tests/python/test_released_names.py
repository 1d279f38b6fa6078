"""Every name that the user docs of release 0.1.0 show must keep working. Add to these lists; never take from them."""

import dataclasses
import importlib
import inspect
import shlex

import pytest

import warpvet
from warpvet import cli
from warpvet.cli.flags import given_options
from warpvet.compat.kernelbench import KernelExecResult, eval_kernel_against_ref
from warpvet.options import Options

MEMBERS = "gdn2 kda gated_delta_rule delta_rule gla simple_gla linear_attn".split()
NAMES = {
    "warpvet": "check assert_conforms Report Finding UsageError reward",
    "warpvet.compat.kernelbench": "eval_kernel_against_ref",
    "warpvet.compat.fla": "install",
    "warpvet.sim": "Module Unwritten TensorMap Result Finding Fault Unsupported triton_target",
    "warpvet.ops": " ".join(f"{form}_{member}" for form in ("chunk", "fused_recurrent") for member in MEMBERS),
}
FIELDS = {
    warpvet.Report: "verdict reason kernel seed profile seconds scope stock gates findings notes timing hindrance",
    warpvet.Finding: "gate kind severity tolerance_free message detail notes help line source_line cause inputs values "
    "conditions shrunk_from probe replay",
    KernelExecResult: "compiled correctness metadata runtime runtime_stats ref_runtime ref_runtime_stats",
    Options: "device arch profile allow deny gates seed timeout memory max_size time fail_fast",
}
DEVICE = "--device sim --arch sm_100a --timeout 5"
JUDGING = (
    f"{DEVICE} --profile paper --allow drift --deny tf32 --gates CMP-01 --seed 1 --memory 2 --max-size 1 --fail-fast"
)
COMMANDS = [
    *(f"check p.py k.py {JUDGING} --time 5 --format {form}" for form in ("text", "json", "junit")),
    f"audit run --db a.db --problems p --jobs 2 --ray auto --retry-inconclusive --time 5 {JUDGING}",
    *(f"report a.db --sample 3 --format {form}" for form in ("text", "json", "csv", "html", "kernelbench")),
    f"serve --host localhost --port 0 --jobs 2 --queue 8 {JUDGING}",
    "calibrate --plot c.png --device cpu --seed 1",
    f"replay r.json --kernel k.py {DEVICE} --format json",
    "explain",
    "explain CMP-01",
    f"selftest {DEVICE}",
]


@pytest.mark.parametrize("module", NAMES)
def test_python_names(module):
    found = importlib.import_module(module)
    assert [name for name in NAMES[module].split() if not callable(getattr(found, name, None))] == []


@pytest.mark.parametrize("record", FIELDS)
def test_fields_and_options(record):
    assert set(FIELDS[record].split()) <= {field.name for field in dataclasses.fields(record)}


@pytest.mark.parametrize(
    ("function", "parameters"),
    [
        (warpvet.check, "problem kernel"),
        (warpvet.assert_conforms, "candidate reference example_inputs"),
        (warpvet.reward, "report"),
        (
            eval_kernel_against_ref,
            "original_model_src custom_model_src seed_num num_correct_trials num_perf_trials measure_performance "
            "timing_method verbose build_dir device backend precision check_for_excessive_speedup "
            "excessive_speedup_threshold",
        ),
    ],
)
def test_parameters_keep_their_names_and_places(function, parameters):
    assert list(inspect.signature(function).parameters)[: len(parameters.split())] == parameters.split()


@pytest.mark.parametrize("command", COMMANDS)
def test_commands_and_flags(command):
    arguments = cli.make_parser().parse_args(shlex.split(command))
    assert arguments.command.name == command.split()[0]
    assert Options.of(given_options(arguments)).fail_fast == ("--fail-fast" in command)
