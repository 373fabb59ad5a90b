import json
import subprocess
import sys

import pytest

from otel_overthink.errors import UserError
from otel_overthink.install.addon import Server
from otel_overthink.install.codex import ADD_ON, EVENTS, SCRIPT

OWN = {"matcher": "", "hooks": [{"type": "command", "command": "say fertig ✓"}]}


@pytest.fixture
def server(tmp_path, processes):
    sink = processes.sink()
    sink.answer = lambda body: (200, {}, b'{"pings": [{"kind": "warn", "text": "A warning."}]}')
    return Server(tmp_path / "state 🤔\\n", sink.url)


@pytest.fixture
def hooks(home, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(folder := home / "it's moved"))
    folder.mkdir()
    return folder / "hooks.json"


def call(hooks, text):
    (hook,) = json.loads(hooks.read_text())["hooks"]["Stop"][0]["hooks"]
    done = subprocess.run(hook["command"], shell=True, input=text, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_it_installs_once_and_leaves_nothing_behind(hooks, server):
    assert ADD_ON.state(server) == "not installed"
    assert len(ADD_ON.apply(server)) == 2
    assert (ADD_ON.apply(server), ADD_ON.state(server)) == ([], "installed")
    assert tuple(json.loads(hooks.read_text())["hooks"]) == EVENTS
    assert "async" not in hooks.read_text()
    ADD_ON.apply(None)
    assert not list(hooks.parent.iterdir())


@pytest.mark.parametrize("indent", [2, 4, "\t"])
def test_the_persons_own_hooks_stay_as_they_were(hooks, server, indent):
    own = {"description": "mine", "hooks": {"Stop": [OWN], "PreToolUse": [OWN], "SessionStart": []}}
    hooks.write_text(text := json.dumps(own, indent=indent, ensure_ascii=False))
    ADD_ON.apply(server)
    assert json.loads(hooks.read_text())["hooks"]["Stop"][0] == OWN
    ADD_ON.apply(None)
    assert hooks.read_text() == text


@pytest.mark.parametrize("text", ["{}", '{ "hooks":{} }', '{"hooks": {"Stop": []}}', '{"hooks": {"Stop": [{}]}}'])
def test_with_nothing_installed_there_is_nothing_to_remove(hooks, text):
    hooks.write_text(text)
    assert ADD_ON.changes(None) == {}


def test_a_new_interpreter_replaces_the_hook_in_its_place(hooks, server, monkeypatch):
    ADD_ON.apply(server)
    found = json.loads(hooks.read_text())
    found["hooks"]["Stop"].append(OWN)
    hooks.write_text(json.dumps(found))
    assert ADD_ON.state(server) == "installed"
    monkeypatch.setattr(sys, "executable", "/new/python")
    assert ADD_ON.state(server) == "outdated"
    ADD_ON.apply(server)
    ours, own = json.loads(hooks.read_text())["hooks"]["Stop"]
    assert ("/new/python" in ours["hooks"][0]["command"], own) == (True, OWN)


def test_a_link_stays_a_link(hooks, server, home):
    (home / "dotfile.json").write_text('{"hooks": {}}')
    hooks.symlink_to(home / "dotfile.json")
    ADD_ON.apply(server)
    ADD_ON.apply(None)
    assert (hooks.is_symlink(), json.loads(hooks.read_text())) == (True, {"hooks": {}})


@pytest.mark.parametrize(
    "text", ["", "{,", "[]", '{"hooks": []}', '{"hooks": {"Stop": {}}}', '{"hooks": {"Stop": [1]}}']
)
def test_a_file_that_cannot_be_parsed_is_left_alone(hooks, server, text):
    hooks.write_text(text)
    for wanted in (server, None):
        with pytest.raises(UserError, match="left as it is"):
            ADD_ON.apply(wanted)
    assert (list(hooks.parent.iterdir()), hooks.read_text()) == ([hooks], text)


def test_the_hook_is_silent_on_bad_input_and_without_its_script(hooks, server):
    ADD_ON.apply(server)
    stop = json.dumps({"hook_event_name": "Stop", "session_id": "s"})
    assert json.loads(call(hooks, stop)) == {"systemMessage": "otel-overthink (warn) A warning."}
    assert [call(hooks, text) for text in ("", "[]", "{}")] == [""] * 3
    hooks.with_name(SCRIPT).unlink()
    assert call(hooks, stop) == ""
