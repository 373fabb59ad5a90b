from tests.support.harness import scan
from tests.support.logs import install


def test_a_discarded_reply_counts_by_its_telemetry_but_compaction_does_not(home):
    install("qwen-code/cutoff", home)
    install("qwen-code/compact", home)
    assert [(s["hidden_blocks"], s["reasoning_tokens"]) for s in scan()] == [(1, 75 + 2250 + 50), (0, 801)]


def test_a_sub_agents_model_comes_from_its_meta_file(home):
    install("qwen-code/subagent", home)
    assert [(s["models"], s["replies"]) for s in scan() if s["parent_id"]] == [(["qwen3.5-plus"], 3)]
