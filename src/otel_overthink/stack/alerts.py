"""The Prometheus rules. docs/alerts.md explains how they give one ping for each step up."""

from typing import Any

from otel_overthink import metrics
from otel_overthink.count.phases import BREACHES
from otel_overthink.count.pings import ADVICE, COMMANDS, LONG_SESSION, advice_for
from otel_overthink.count.rules import STEPS, URGENCIES, Level, Rule, Rules, Urgency
from otel_overthink.count.trouble import TROUBLES

Yaml = dict[str, Any]
REACHED = "overthink:session_figure:reached"
LEVEL = "overthink:session_level:now"
HELD = "overthink:session_level:held"
OLD_NEWS = "overthink:session_level:old_news"
URGENCY = "overthink:session_urgency:now"
HELD_URGENCY = "overthink:session_urgency:held"
OLD_URGENCY = "overthink:session_urgency:old_news"

HOLD = "10m"  # bridges a restart of the collector
FRESH = "3m"  # under the 4 minutes after which Alertmanager forgets an alert that is not sent again
MEMORY = "6h"
BREACH_SECONDS = 1800

_MODEL_LABELS = ("job", "instance", "agent", "session", "model")
_MODEL = f"({', '.join(_MODEL_LABELS)})"
# Pushed series are never marked stale, so a session can have several for some minutes.
_PROJECT = "{{ with $info }}{{ (first .).Labels.project }}{{ end }}"

HEADER = """\
# Written by otel-overthink for the thresholds in force. Each threshold stands once, in the first rules below:
# edit it there, reload Prometheus, and it takes effect.
"""


def rule_groups(rules: Rules, grafana: str) -> Yaml:
    sessions = [
        *(_reached(rule, level) for rule in rules.values() for level in rule.thresholds),
        *_levels(),
        *(_step_alert(level, urgency, grafana) for level in STEPS[:-1] for urgency in URGENCIES),
        _step_alert(Level.critical, Urgency.high, grafana),
        *(_trouble_alert(kind, grafana) for kind in TROUBLES),
    ]
    return {
        "groups": [
            {"name": "overthink-sessions", "rules": sessions},
            {"name": "overthink-policy", "rules": [_breach_alert(kind, grafana) for kind in BREACHES]},
            {"name": "overthink-health", "interval": "30s", "rules": _health_alerts(grafana)},
        ]
    }


def _reached(rule: Rule, level: Level) -> Yaml:
    expr = f"{metrics.FIGURES[rule.name]} {'>' if rule.over else '>='} {rule.thresholds[level]}"
    if rule.min_chars:
        expr += f" and {metrics.FIGURES['session_chars']} >= {rule.min_chars}"
    return {"record": REACHED, "expr": expr, "labels": {"rule": rule.name, "level": level.name, "unit": rule.unit}}


def _levels() -> list[Yaml]:
    steps = "\n  or ".join(f'{REACHED}{{level="{level.name}"}} * 0 + {level.value}' for level in STEPS)
    # Where the collector sees no level, as after an edit of a threshold above, the urgency is normal.
    urgency = f"max by {_MODEL} ({metrics.URGENCY} > 0) and {LEVEL}\nor {LEVEL} * 0 + {Urgency.normal.value}\n"
    return [
        *_history(LEVEL, HELD, OLD_NEWS, f"max by {_MODEL} (\n  {steps}\n)\n", metrics.SILENCED),
        *_history(URGENCY, HELD_URGENCY, OLD_URGENCY, urgency, metrics.SILENCED_URGENCY),
    ]


def _history(now: str, held: str, old: str, expr: str, silenced: metrics.Metric) -> list[Yaml]:
    old_news = (
        f"max by {_MODEL} (\n"
        f"  max_over_time({now}[{MEMORY}] offset {FRESH})\n"
        f'  or label_replace(last_over_time({silenced}[{HOLD}]) + 0, "by", "collector", "", "")\n)\n'
    )
    return [
        {"record": now, "expr": expr},
        {"record": held, "expr": f"max_over_time({now}[{HOLD}])"},
        {"record": old, "expr": old_news},
    ]


def _once(name: str, urgency: Urgency, condition: str, old_news: str) -> str:
    """An alert may go on firing for old news, but may not start."""
    firing = f'max_over_time(ALERTS{{alertname="{name}",urgency="{urgency.name}"}}[{FRESH}])'
    return f"{condition}\nunless on {_MODEL} (\n  {old_news}\n  unless on {_MODEL} {firing}\n)\n"


def _query(variable: str, metric: object, labels: tuple[str, ...], extra: str = "") -> str:
    """Looks up series of the alert's own session. %q keeps a name from a log a string in the query."""
    matchers = ",".join(f"{label}=%q" for label in labels)
    values = " ".join(f"$labels.{label}" for label in labels)
    return f'{{{{ ${variable} := printf "{metric}{{{extra}{matchers}}}" {values} | query }}}}'


def _session_annotations(headline: str, figure: str, advice: str, grafana: str) -> Yaml:
    # The project belongs to the session, whichever model is now in use.
    info = _query("info", metrics.INFO, _MODEL_LABELS[:-1])
    return {
        "summary": f"{info}{headline}: {{{{ $labels.model }}}} in {{{{ $labels.agent }}}}, project {_PROJECT}",
        "model": "{{ $labels.model }}",
        "project": info + _PROJECT,
        "figure": figure,
        "advice": advice,
        "dashboard": f"{grafana}/d/overthink-now?var-agent={{{{ urlquery $labels.agent }}}}"
        "&var-model={{ urlquery $labels.model }}",
    }


def _step_alert(level: Level, urgency: Urgency, grafana: str) -> Yaml:
    name = f"Overthink{level.name.title()}"
    reached = _query("reached", REACHED, _MODEL_LABELS, f"level='{level.name}',")
    each = '{{ range $i, $r := sortByLabel "rule" $reached }}{{ if $i }}; {{ end }}'
    figure = f'{reached}{each}{{{{ printf "%.0f" $r.Value }}}} {{{{ $r.Labels.unit }}}}{{{{ end }}}}'
    condition, old_news = f"{HELD} == {level.value}", f"{OLD_NEWS} >= {level.value}"
    if level < Level.critical:  # which is always urgent
        condition += f" and {HELD_URGENCY} == {urgency.value}"
        old_news += f" unless {OLD_URGENCY} < {urgency.value}"
    by_agent = [f'if eq $labels.agent "{agent}" }}}}{advice_for(agent, urgency)}{{{{ else' for agent in COMMANDS]
    headline, advice = "Overthinking", f"{{{{ {' '.join(by_agent)} }}}}{ADVICE}{{{{ end }}}}"
    if urgency == Urgency.low:
        headline, advice = "Long session", LONG_SESSION
    severity = "critical" if level == Level.critical else "warning"
    return {
        "alert": name,
        "expr": _once(name, urgency, condition, old_news),
        "labels": {"level": level.name, "severity": severity, "urgency": urgency.name},
        "annotations": _session_annotations(f"{headline} ({level.name})", figure, advice, grafana),
    }


def _trouble_alert(kind: str, grafana: str) -> Yaml:
    name, series = _alert_name(kind), f'{metrics.SESSION_TROUBLE}{{kind="{kind}"}}'
    what, advice = TROUBLES[kind]
    expr = _once(
        name,
        Urgency.normal,
        f"max_over_time({series}[{HOLD}]) == 1",
        f"max_over_time({series}[{MEMORY}] offset {FRESH})",
    )
    headline, labels = kind.replace("_", " ").capitalize(), {"severity": "warning", "urgency": Urgency.normal.name}
    annotations = _session_annotations(headline, f"{what} ({{{{ $labels.cause }}}})", advice, grafana)
    return {"alert": name, "expr": expr, "labels": labels, "annotations": annotations}


def _breach_alert(kind: str, grafana: str) -> Yaml:
    return {
        "alert": _alert_name(kind),
        "expr": f'time() - max_over_time({metrics.LAST_BREACH}{{kind="{kind}"}}[{HOLD}]) < {BREACH_SECONDS}',
        "labels": {"severity": "warning"},
        "annotations": {
            "summary": f"Role {{{{ $labels.role }}}} {BREACHES[kind]}",
            "advice": "Check the thinking options in this role's requests, or change its policy.",
            "dashboard": f"{grafana}/d/overthink-policy?var-role={{{{ urlquery $labels.role }}}}",
        },
    }


def _health_alerts(grafana: str) -> list[Yaml]:
    # There is no alert for a collector that is away: a laptop that sleeps is not an emergency.
    def alert(name: str, expr: str, summary: str, advice: str) -> Yaml:
        annotations = {"summary": summary, "advice": advice, "dashboard": f"{grafana}/d/overthink-health"}
        return {"alert": name, "expr": expr, "for": "2m", "labels": {"severity": "warning"}, "annotations": annotations}

    return [
        alert(
            "OverthinkSourceUnreadable",
            f"{metrics.SOURCE_UP} == 0 and max_over_time({metrics.SOURCE_UP}[{MEMORY}]) == 1",
            "The logs of {{ $labels.agent }} on {{ $labels.instance }} can no longer be read",
            "Run `otel-overthink sources` there; it names the files and the cause.",
        ),
        alert(
            "OverthinkStoreFailing",
            f"{metrics.STORE_UP} == 0",
            "The collector on {{ $labels.instance }} cannot write its store",
            "Free some disk space there. Counting resumes by itself.",
        ),
    ]


def _alert_name(kind: str) -> str:
    return f"Overthink{kind.title().replace('_', '')}"
