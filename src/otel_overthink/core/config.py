"""The config file. docs/configuration.md describes each key."""

import os
import tomllib
from fnmatch import fnmatchcase
from pathlib import Path
from typing import cast, get_args

import platformdirs
from msgspec import Struct, field
from msgspec.structs import replace

from otel_overthink.core.address import Address
from otel_overthink.core.errors import UserError
from otel_overthink.core.names import aliased_model, model_name
from otel_overthink.core.phases import PHASES
from otel_overthink.core.records import Session
from otel_overthink.core.roles import PLANNING_TOOLS, Effort, Role
from otel_overthink.core.rules import DEFAULT_RULES, PRESETS, STEPS, Rule, Rules
from otel_overthink.core.settings import Settings, is_number, is_whole

APP = "otel-overthink"
TOKEN_VARIABLE = "OTEL_OVERTHINK_TOKEN"


class Config(Struct, frozen=True):
    rules: Rules = field(default_factory=DEFAULT_RULES.copy)
    paths: tuple[Path, ...] = ()
    active_minutes: float = 30
    max_sessions: int = 250
    keep_days: float = 90
    listen: Address = Address("127.0.0.1", 9464)
    hosts: tuple[str, ...] = ()
    token: str = ""
    notify: tuple[str, ...] = ()
    desktop: bool = True
    silent_projects: tuple[str, ...] = ()
    silent_models: tuple[str, ...] = ()
    aliases: dict[str, str] = {}
    planning_tools: frozenset[str] = frozenset(PLANNING_TOOLS)
    roles: dict[str, Role] = {}
    prices: dict[str, float] = {}

    @property
    def active_seconds(self) -> float:
        return self.active_minutes * 60

    def never_pings(self, session: Session, model: str) -> bool:
        return any(fnmatchcase(model, pattern) for pattern in self.silent_models) or any(
            fnmatchcase(name, pattern) for pattern in self.silent_projects for name in (session.project, session.folder)
        )


def default_config_file() -> Path:
    return platformdirs.user_config_path(APP, appauthor=False) / "config.toml"


def default_state_dir() -> Path:
    return platformdirs.user_state_path(APP, appauthor=False)


def load_config(file: Path | None = None, *, preset: str | None = None) -> Config:
    """Without a file, the default one is read if it exists. `preset` overrides the file's."""
    path = file or default_config_file()
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig")) if file or path.exists() else {}
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
    except ValueError as error:
        raise UserError(f"{path}: not valid TOML in UTF-8: {error}") from None

    top, default = Settings(values, path), Config()
    never_ping, policy = top.table("never_ping"), top.table("policy")
    aliases_table, roles, prices = top.table("aliases"), policy.table("roles"), policy.table("prices")
    aliases = {model_name(name): model_name(aliases_table.text(name)) for name in aliases_table}
    preset_in_file = top.choice("preset", "default", PRESETS)
    token_in_file = top.text("token")
    config = Config(
        rules=_rules(top.table("rules"), PRESETS[preset or preset_in_file]),
        paths=tuple(path.parent / os.path.expanduser(extra) for extra in top.texts("paths")),
        active_minutes=top.number("active_minutes", default.active_minutes),
        max_sessions=top.whole("max_sessions", default.max_sessions),
        keep_days=top.number("keep_days", default.keep_days),
        listen=_listen(top, default.listen),
        hosts=tuple(host.lower() for host in top.texts("hosts")),
        token=os.environ.get(TOKEN_VARIABLE) or token_in_file,
        notify=top.texts("notify"),
        desktop=top.flag("desktop", default.desktop),
        silent_projects=tuple(os.path.expanduser(project) for project in never_ping.texts("projects")),
        silent_models=tuple(aliased_model(model, aliases) for model in never_ping.texts("models")),
        aliases=aliases,
        planning_tools=frozenset(tool.lower() for tool in policy.texts("planning_tools", PLANNING_TOOLS)),
        roles={name: _role(roles.table(name)) for name in roles},
        prices={
            aliased_model(model, aliases): prices.get(model, 0.0, "a price; quote a name that has a dot", is_number)
            for model in prices
        },
    )
    for table in (top, never_ping, policy):
        table.refuse_unknown()
    return config


def _listen(top: Settings, default: Address) -> Address:
    try:
        return Address.parse(top.text("listen", str(default)))
    except ValueError:
        raise top.error("listen", f"must be HOST:PORT, such as {default}") from None


def _rules(table: Settings, preset: Rules) -> Rules:
    rules = {name: _rule(table.table(name), rule) for name, rule in preset.items()}
    table.refuse_unknown()
    return rules


def _rule(table: Settings, rule: Rule) -> Rule:
    thresholds = {}
    for level in STEPS:
        allowed = "a whole number above 0, or false"
        if limit := table.get(level.name, rule.thresholds.get(level), allowed, lambda v: v is False or is_whole(v)):
            thresholds[level] = limit
    limits = list(thresholds.values())
    enabled = table.flag("enabled", True)
    min_chars = table.whole("min_chars", rule.min_chars)
    table.refuse_unknown()
    if limits != sorted(set(limits)):
        found = ", ".join(f"{level.name} = {limit}" for level, limit in thresholds.items())
        raise table.error("warn", f"< alert < critical must hold, but with the defaults this gives {found}")
    return replace(rule, thresholds=thresholds if enabled else {}, min_chars=min_chars)


def _role(table: Settings) -> Role:
    role = Role(
        table.flag("thinking", True),
        table.whole("budget", None),
        table.texts("phases", PHASES, PHASES),
        cast(Effort, table.choice("effort", "", get_args(Effort))) or None,
    )
    table.refuse_unknown()
    return role
