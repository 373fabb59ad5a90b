import pytest

from otel_overthink.config.file import load_config
from tests.support.harness import cli, cli_json
from tests.support.logs import PiLog


@pytest.fixture
def history(home):
    for number in range(1, 101):
        PiLog(home, f"calm-{number}").ask().reply(number * 10, model="calm")
    for number in range(25):
        PiLog(home, f"wild-{number}").ask().reply(3_000, model="wild")


def test_thresholds_lie_just_above_the_baselines_percentiles(history):
    rule = cli_json("calibrate", "--baseline", "calm")["rules"]["block_chars"]
    assert rule["percentiles"] == {"p50": 500, "p90": 900, "p95": 950, "p99": 990}
    assert rule["proposed"] == {"warn": 910, "alert": 1_200, "critical": 1_500}
    assert rule["flagged_today"] == {"calm": 0, "wild": 0}
    assert rule["flagged_proposed"] == {"calm": 0.09, "wild": 1}


def test_the_output_is_a_config_that_stack_accepts(history, tmp_path):
    file = tmp_path / "calibrated.toml"
    file.write_text(shown := cli("calibrate", "--baseline", "calm").stdout)
    assert max(map(len, shown.splitlines())) <= 80
    assert list(load_config(file).rules["block_chars"].thresholds.values()) == [910, 1_200, 1_500]
    cli("stack", tmp_path / "stack", "--config", file)
    assert "max_block_chars > 910" in (tmp_path / "stack/rules/overthink.rules.yml").read_text()


def test_too_little_history_or_an_unknown_baseline_is_explained(home):
    PiLog(home).ask().reply(100)
    assert "too little history" in cli("calibrate", status=2).stderr
    assert "it has m1" in cli("calibrate", "--baseline", "m2", status=2).stderr
