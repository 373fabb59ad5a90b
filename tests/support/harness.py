"""The collector and the commands in this process. Nothing here sleeps: tests move the clock and poll."""

import json
import subprocess
import sys
import time

from prometheus_client.parser import text_string_to_metric_families

from otel_overthink.collector.engine import Engine
from otel_overthink.core.config import Config, load_config
from otel_overthink.export import prometheus
from otel_overthink.export.notify.courier import Courier
from otel_overthink.report.history import read_history
from otel_overthink.report.sessions import summarise
from otel_overthink.sources.roots import roots_for
from otel_overthink.store.database import Store
from otel_overthink.store.state import sessions_between
from otel_overthink.store.terms import Terms

COMMAND = [sys.executable, "-m", "otel_overthink"]
FIGURES = ("blocks", "chars", "hidden_blocks", "tokens", "tool_calls", "replies", "max_block", "max_window_tokens")


class Metrics:
    """Parsed /metrics text. Call it for the sum of the matching series, which is None if there is none."""

    def __init__(self, text):
        self.text = text
        self.samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    def series(self, name, **labels):
        return [s for s in self.samples if s.name == f"overthink_{name}" and labels.items() <= s.labels.items()]

    def __call__(self, name, **labels):
        found = self.series(name, **labels)
        return sum(sample.value for sample in found) if found else None


class Harness:
    id = name = "test"

    def __init__(self, folder):
        self.folder, self.now = folder, time.time()
        self.engine = self.store = None
        self.config, self.paths, self.export_since = Config(), (), None
        self.pings = []

    def clock(self):
        return self.now

    def configure(self, toml):
        file = self.folder.with_name("config.toml")
        file.write_text(toml)
        self.config = load_config(file)
        return self

    def start(self):
        """Starts or restarts, without reading anything yet."""
        self.stop()
        self.store = Store(self.folder)
        self.terms = Terms(self.config, [self.id], self.export_since)
        self.engine = Engine(self.store, self.terms, roots_for(self.paths, self.config), clock=self.clock)
        return self

    def stop(self):
        if self.engine:
            self.engine.close()
            self.store.close()
        self.engine = None

    def poll(self, *, after=0.01):
        """Lets time pass, catches up, delivers the pings and returns the metrics."""
        self.now += after
        if not self.engine:
            self.start()
        if self.engine.follower:
            self.engine.follower.tree.walk()
        while self.engine.step():
            pass
        Courier(self.store, self).deliver(self.now)
        self.now += 0.01
        return self.metrics()

    def metrics(self):
        return Metrics(prometheus.render(self.engine.snapshot()).decode())

    def send(self, ping):
        self.pings.append(ping)
        return True

    @property
    def kinds(self):
        return [ping.kind for ping in self.pings]

    def figures(self):
        with self.store.read() as db:
            return figures_of(state.tally for state in sessions_between(db, 0, 1e12))


def figures_of(tallies):
    """All that live and cold reading must agree on."""
    return {
        (tally.session.agent, tally.session.id, tally.session.parent_id): (
            tally.user_turns,
            {model: {name: getattr(share, name) for name in FIGURES} for model, share in tally.shares.items()},
        )
        for tally in tallies
    }


def summaries(*paths, config=None):
    return [summary for result in read_history(paths, config or Config(), summarise) for summary in result.value]


def cold_figures(*paths):
    return figures_of(summary.tally for summary in summaries(*paths))


def scan(*paths):
    """The sessions, as `scan --json` gives them."""
    return sorted((summary.as_json(Config().rules) for summary in summaries(*paths)), key=lambda row: row["id"])


def cli(*args, status=0, **options):
    done = subprocess.run([*COMMAND, *map(str, args)], capture_output=True, text=True, timeout=120, **options)
    assert "Traceback" not in done.stderr
    assert done.returncode == status, done.stderr
    return done


def cli_json(*args):
    return json.loads(cli(*args, "--json").stdout)
