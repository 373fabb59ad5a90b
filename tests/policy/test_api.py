import re
from typing import get_args

import pytest
from openai.types.shared import ReasoningEffort

from otel_overthink.config.locations import default_config_file
from otel_overthink.count.phases import Effort
from otel_overthink.policy import PolicyError, UnsupportedError, load_policy
from tools.generate import ROOT

ROLES = """
[policy.roles]
router = { thinking = false }
planner = { budget = 2048, phases = ["plan", "summary"] }
booker = { budget = 2048, effort = "low" }
writer = {}
"""


@pytest.fixture
def policy():
    (file := default_config_file()).parent.mkdir(parents=True)
    file.write_text(ROLES)
    return load_policy()


@pytest.mark.parametrize(
    ("role", "phase", "dashscope", "openai"),
    [
        ("router", "plan", {"enable_thinking": False}, {"reasoning_effort": "none"}),
        ("planner", "execute", {"enable_thinking": False}, {"reasoning_effort": "none"}),
        ("booker", "execute", {"enable_thinking": True, "thinking_budget": 2048}, {"reasoning_effort": "low"}),
        ("writer", "summary", {"enable_thinking": True}, {}),
    ],
)
def test_request_options(policy, role, phase, dashscope, openai):
    assert (policy.dashscope(role, phase), policy.openai(role, phase)) == (dashscope, openai)


def test_every_effort_is_one_that_openais_sdk_knows():
    assert {"none", *get_args(Effort)} <= set(get_args(get_args(ReasoningEffort)[0]))


def test_what_a_provider_cannot_do_is_refused(policy):
    with pytest.raises(UnsupportedError, match="cannot hold 'planner' to 2,048 tokens"):
        policy.openai("planner", "plan")
    with pytest.raises(UnsupportedError, match="QwQ-Plus cannot turn thinking off"):
        policy.dashscope("router", "plan", model="QwQ-Plus")
    with pytest.raises(UnsupportedError, match="o3 cannot"):
        policy.openai("router", "plan", model="o3")
    assert policy.openai("router", "plan", model="gpt-5.1") == {"reasoning_effort": "none"}


def test_a_mistake_is_named(policy, tmp_path):
    with pytest.raises(PolicyError, match="no role 'ruoter'; it has: router"):
        policy.dashscope("ruoter", "plan")
    with pytest.raises(PolicyError, match="'act' is not a phase"):
        policy.dashscope("router", "act")
    with pytest.raises(PolicyError, match=r"absent\.toml"):
        load_policy(tmp_path / "absent.toml")


def test_the_example_in_the_manual_runs(monkeypatch):
    monkeypatch.chdir(ROOT)
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/policy.md").read_text(), re.DOTALL)
    assert "assert" in example
    exec(example)
