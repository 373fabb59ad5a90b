"""The policy in the config file, as request options for an agent that opts in. This is the public Python API.

policy = load_policy("config.toml")
client.chat.completions.create(..., extra_body=policy.dashscope("planner", "execute"))
"""

import os
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal, NotRequired, TypedDict

from otel_overthink.config.file import load_config
from otel_overthink.count.phases import PHASES, Effort, Role
from otel_overthink.errors import UserError
from otel_overthink.names import model_name

__all__ = ["DashScopeOptions", "OpenAIOptions", "Phase", "Policy", "PolicyError", "UnsupportedError", "load_policy"]

Phase = Literal["plan", "execute", "summary"]
# The families that are known to think whatever the request says. Others may too.
_DASHSCOPE_ALWAYS_THINKS = ("qwq-*", "qvq-*", "*-thinking", "*-thinking-*", "deepseek-r1*")
_OPENAI_ALWAYS_THINKS = ("o[134]", "o[134]-*", "gpt-5", "gpt-5-[!c]*", "gpt-5-codex*", "gpt-5.*-pro*", "gpt-oss-*")


class PolicyError(ValueError):
    """The config file is wrong, or has no such role or phase."""


class UnsupportedError(PolicyError):
    """The provider or model cannot do what the policy says."""


class DashScopeOptions(TypedDict):
    enable_thinking: bool
    thinking_budget: NotRequired[int]


class OpenAIOptions(TypedDict):
    reasoning_effort: NotRequired[Effort | Literal["none"]]


class Policy:
    """Get one from `load_policy`. Pass `model` to a provider's method to learn if that model cannot stop thinking."""

    def __init__(self, roles: Mapping[str, Role]) -> None:
        self._roles = roles

    def may_think(self, role: str, phase: Phase) -> bool:
        if phase not in PHASES:
            raise PolicyError(f"{phase!r} is not a phase; choose from {', '.join(PHASES)}")
        if role not in self._roles:
            raise PolicyError(f"the policy has no role {role!r}; it has: {', '.join(self._roles) or 'none'}")
        return self._roles[role].may_think(phase)

    def dashscope(self, role: str, phase: Phase, *, model: str = "") -> DashScopeOptions:
        """Keyword arguments for DashScope's SDK, or the `extra_body` for its OpenAI-compatible API."""
        if not self.may_think(role, phase):
            _refuse_if_always_thinking(model, _DASHSCOPE_ALWAYS_THINKS, role, phase)
            return {"enable_thinking": False}
        budget = self._roles[role].budget
        return {"enable_thinking": True, "thinking_budget": budget} if budget else {"enable_thinking": True}

    def openai(self, role: str, phase: Phase, *, model: str = "") -> OpenAIOptions:
        """Keyword arguments for chat completions. They are empty where the policy leaves the model its default."""
        if not self.may_think(role, phase):
            _refuse_if_always_thinking(model, _OPENAI_ALWAYS_THINKS, role, phase)
            return {"reasoning_effort": "none"}
        if effort := self._roles[role].effort:
            return {"reasoning_effort": effort}
        if budget := self._roles[role].budget:
            raise UnsupportedError(
                f"reasoning_effort cannot hold {role!r} to {budget:,} tokens. Set `effort` for this role to send "
                "that instead; the collector will then report the replies that pass the budget"
            )
        return {}


def load_policy(file: str | os.PathLike[str] | None = None) -> Policy:
    """Reads the collector's config file: the default one, unless another is given."""
    try:
        return Policy(load_config(None if file is None else Path(file)).roles)
    except UserError as error:
        raise PolicyError(str(error)) from None


def _refuse_if_always_thinking(model: str, families: tuple[str, ...], role: str, phase: Phase) -> None:
    if any(fnmatchcase(model_name(model), family) for family in families):
        raise UnsupportedError(f"{model} cannot turn thinking off, as the policy wants for {role!r} in {phase}")
