import pytest

from otel_overthink.agents.fields import session_of
from otel_overthink.names import label, model_name, project_name


@pytest.mark.parametrize(
    ("raw", "name"),
    [
        ("glm-5-2", "glm-5.2"),
        ("GLM-5.2", "glm-5.2"),
        ("z-ai/glm-5.2", "glm-5.2"),
        ("openrouter/z-ai/GLM 5.2", "glm-5.2"),
        ("glm-5-3", "glm-5.3"),
        ("glm-5-3-flash", "glm-5.3-flash"),
        ("claude-sonnet-4-5-20250929", "claude-sonnet-4.5-20250929"),
        ("claude-3-opus-20240229", "claude-3-opus-20240229"),
        ("gpt-4o-2024-08-06", "gpt-4o-2024-08-06"),
        ("gemini-2.5-pro-preview-05-06", "gemini-2.5-pro-preview-05-06"),
        ("qwen3-32b", "qwen3-32b"),
        ("llama-3-1-8b", "llama-3.1-8b"),
        ("", "unknown"),
    ],
)
def test_a_model_has_one_name(raw, name):
    assert model_name(raw) == model_name(name) == name


def test_a_label_cannot_act_on_a_terminal_or_grow_without_bound():
    assert label("a\x1b[2J\n\u202e\ud83d模") == "a\ufffd[2J\ufffd\ufffd\ufffd模"
    assert len(label("x" * 10_000)) == 200
    assert label({"not": "a string"}) == ""


def test_a_project_is_named_alike_on_every_platform():
    assert project_name("C:\\src\\shop\\") == project_name("/src/shop") == "shop"


@pytest.mark.parametrize(
    "folder",
    [
        "/Users/u/src/shop/.worktrees/1",
        "/home/u/shop/.claude/worktrees/tmp/api",
        "/home/u/src/shop.worktrees/3",
        "/home/u/src/shop-worktrees/fix",
        "C:\\Users\\u\\.codex\\worktrees\\a1f3\\shop",
        "/Users/u/.cursor/worktrees/shop/xyz",
        "/Users/u/conductor/workspaces/shop/lima",
        "/home/u/worktrees/shop/fix",
    ],
)
def test_a_worktree_belongs_to_its_repository(folder):
    assert project_name(folder) == "shop"


def test_a_worktree_anywhere_is_known_by_its_git_file(tmp_path):
    (folder := tmp_path / "tmp").mkdir()
    (folder / ".git").write_text(f"gitdir: {tmp_path}/shop/.git/worktrees/tmp\n")
    assert session_of("pi", "s", str(folder)).project == "shop"
