import pytest

from otel_overthink.errors import UserError
from otel_overthink.install.addon import Server
from otel_overthink.install.claude_code import ADD_ON


@pytest.fixture
def server(tmp_path):
    return Server(tmp_path / "state", "http://127.0.0.1:1")


def test_it_installs_once_and_removes_only_its_own_files(home, server, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(folder := home / "moved"))
    (folder / "skills/mine").mkdir(parents=True)
    (folder / "settings.json").write_text("{ not read")
    before = set(folder.rglob("*"))
    assert ADD_ON.state(server) == "not installed"
    assert len(ADD_ON.apply(server)) == 3
    assert (ADD_ON.apply(server), ADD_ON.state(server)) == ([], "installed")
    assert len(ADD_ON.apply(None)) == 3
    assert set(folder.rglob("*")) == before


def test_a_mod_of_the_same_name_is_left_alone(home, server):
    file = home / ".claude/skills/otel-overthink/hooks/hooks.json"
    file.parent.mkdir(parents=True)
    file.write_text("{}")
    for wanted in (server, None):
        with pytest.raises(UserError, match="left as it is"):
            ADD_ON.apply(wanted)
    assert [path for path in home.rglob("*") if path.is_file()] == [file]
