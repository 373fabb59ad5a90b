from tests.support.harness import cli


def test_it_installs_and_removes_only_its_own_file(home, monkeypatch):
    monkeypatch.setenv("PI_CODING_AGENT_DIR", str(home / "moved"))
    for _ in range(2):
        cli("install", "pi")
    (file,) = (home / "moved/extensions").iterdir()
    assert "Removed" in cli("uninstall", "pi").stdout
    assert "not installed" in cli("uninstall", "pi").stdout
    file.write_text("// my own")
    for command in ("install", "uninstall"):
        assert "left as it is" in cli(command, "pi", status=2).stderr
    assert file.read_text() == "// my own"
