from tests.support.harness import cli, cli_json


def test_it_installs_and_removes_only_its_own_file(home, monkeypatch):
    monkeypatch.setenv("PI_CODING_AGENT_DIR", str(home / "moved"))
    for _ in range(2):
        cli("install", "pi")
    (file,) = (home / "moved/extensions").iterdir()
    assert "Removed" in cli("uninstall", "pi").stdout
    assert "not installed" in cli("uninstall", "pi").stdout
    file.parent.mkdir()
    file.write_text("// my own")
    for command in ("install", "uninstall"):
        assert "left as it is" in cli(command, "pi", status=2).stderr
    assert file.read_text() == "// my own"


def test_with_no_name_it_sets_up_the_agents_that_it_finds(home, monkeypatch):
    def states():
        return {source["agent"]: source["add_on"] for source in cli_json("sources")["sources"]}

    monkeypatch.setenv("PATH", str(home))
    (home / ".pi/agent").mkdir(parents=True)
    assert states()["pi"] == "not installed"
    assert "pi: Wrote" in cli("install").stdout
    assert "pi: already installed" in cli("install").stdout
    assert (states()["pi"], states()["grok"]) == ("installed", None)
    (file,) = (home / ".pi/agent/extensions").iterdir()
    file.write_text(file.read_text().replace("TICK_MS", "OLD_MS"))
    assert states()["pi"] == "outdated"
    cli("uninstall")
    assert list((home / ".pi/agent").iterdir()) == []
