"""Which requests the server takes, and from whom."""

import base64

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from serving import RIGHT, TOKEN, task

from warpvet import UsageError, cli
from warpvet.scheduling.reading import read_pair
from warpvet.serve import Refusal, access, server
from warpvet.serve.protocol import read_request

pytest.importorskip("aiohttp", reason="needs the extra warpvet[serve]")


def test_a_request_cannot_widen_what_its_kernel_sees():
    request = read_request(task("a", pass_env=["HOME"], allow_read=["/"], options={"allow_read": "/"}, unconfined=True))
    assert request.task.options == {"time": 5}


NET = RIGHT.replace("Model", "Net")


@pytest.mark.parametrize(
    "answer",
    [NET, f"Here:\n```python\n{NET}```\nDone.", f"{NET}\nThis fuses the ops:\n- one pass", f'"""\n```\n"""\n{NET}'],
    ids=["plain", "fenced", "prose after", "fence in a docstring"],
)
@pytest.mark.parametrize("padding", ["", "\n" * 70_000], ids=["short", "read by a child"])
def test_an_entry_point_is_found_in_any_answer(answer, padding):
    names = {}
    exec(read_pair(read_request(task("a", answer + padding, entry_point="Net")).task, None).kernel.text, names)
    assert issubclass(names["ModelNew"], names["NetNew"])


def test_bad_requests_are_refused_with_a_cause(held):
    scheduler, call = held(capacity=2)
    batch = "/evaluate/batch"
    for path, body, status, words in [
        ("/evaluate", b"{", 400, "not JSON"),
        ("/evaluate", b"[" * 100000, 400, "not JSON"),
        ("/evaluate", b" " * (17 << 20), 413, "16 MiB"),
        ("/evaluate", task("a", "#" * (2**20 + 1)), 413, "1 MiB"),
        ("/evaluate", [], 422, "JSON object"),
        ("/evaluate", task("a", None), 422, "kernel_code is missing"),
        ("/evaluate", task("a" * 101), 422, "task_id"),
        ("/evaluate", task("a", timeout="soon"), 422, "timeout must be a whole number"),
        ("/evaluate", task("a", num_perf_trials=0), 422, "from 1 to 1000"),
        ("/evaluate", task("a", entry_point="a b"), 422, "entry_point"),
        ("/evaluate", task("a", reference_backend="torch_compile"), 422, "reference_backend"),
        (batch, {"batch_id": "b", "tasks": []}, 422, "empty"),
        (batch, {"batch_id": "b", "tasks": [task("a"), task("a")]}, 422, "same task_id"),
        (batch, {"batch_id": "b", "tasks": [task(name) for name in "abc"]}, 413, "never fit"),
    ]:
        got, answer = call(path, body)
        assert got == status and words in answer["detail"], answer
    assert call("/evaluate", task("a"), **{"Content-Type": "text/plain"})[0] == 415
    assert call("/evaluate", task("a"), Host="example.invalid")[0] == 403
    assert not scheduler.tasks


JSON = st.recursive(st.none() | st.booleans() | st.integers() | st.floats() | st.text(), st.lists, max_leaves=3)
FIELDS = [*task(""), "timeout", "entry_point", "workflow", "run_performance", "enable_profiling", "force_refresh"]
FIELDS += ["full_report"]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.sampled_from(FIELDS), JSON)
def test_any_value_of_a_field_is_taken_or_refused_by_name(field, value):
    try:
        request = read_request(task("a") | {field: value})
    except Refusal as refusal:
        assert refusal.status == 422 and field in str(refusal)
    else:
        assert 0 <= request.task.options["time"] <= 1000 and 0 < request.timeout <= 3600


def test_a_token_is_asked_of_every_route(held):
    _, call = held(token=TOKEN)
    basic = "Basic " + base64.b64encode(f"anyone:{TOKEN}".encode()).decode()
    assert [call("/health", Authorization=one)[0] for one in (f"Bearer {TOKEN}", basic)] == [200, 200]
    for wrong in ("", TOKEN, "Bearer", f"Bearer {TOKEN}x", "Basic ?", "Basic \xe9", "Bearer \xe9"):
        assert call("/health", Authorization=wrong)[0] == 401
    requests = [("/evaluate", task("a")), ("/evaluate/batch", {}), ("/status/a",), ("/results/a",)]
    assert {call(*request)[0] for request in requests} == {401}


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.invalid"])
def test_any_address_but_loopback_needs_a_token(host, monkeypatch, capsys):
    """Nothing here may listen, even if the guard is broken."""
    monkeypatch.setattr(server, "make_executor", None)
    monkeypatch.setattr(server.signal, "signal", lambda *handler: None)
    monkeypatch.delenv("WARPVET_TOKEN", raising=False)
    assert cli.main(["serve", "--host", host]) == 2 and "needs WARPVET_TOKEN" in capsys.readouterr().err
    monkeypatch.setenv("WARPVET_TOKEN", "short")
    with pytest.raises(UsageError, match="16 characters"):
        access.take_token(host)
    monkeypatch.setenv("WARPVET_TOKEN", TOKEN)
    assert access.take_token(host) == TOKEN
    assert [access.take_token(own) for own in ("127.0.0.1", "::1", "localhost")] == [None] * 3
