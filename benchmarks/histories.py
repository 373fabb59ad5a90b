"""Synthetic histories, made once and kept in a scratch folder."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import orjson

CACHE = Path(tempfile.gettempdir()) / "otel-overthink-benchmarks"


def pi_history(megabytes, sessions=None):
    """A home folder, with the right answers in expected.json."""
    home = CACHE / f"pi-{megabytes}-{sessions or 'many'}"
    if not (home / "expected.json").exists():
        script = Path(__file__).with_name("make_history.py")
        count = ["--sessions", str(sessions)] if sessions else []
        subprocess.run([sys.executable, script, home, "--mb", str(megabytes), *count], check=True, stdout=sys.stderr)
    return home


def claude_history(megabytes):
    """The same sessions as `pi_history`, written as Claude Code would."""
    source, home = pi_history(megabytes), CACHE / f"claude-{megabytes}"
    if not (home / "expected.json").exists():
        for log in source.glob(".pi/agent/sessions/*/*.jsonl"):
            header, *entries = map(orjson.loads, log.read_bytes().splitlines())
            path = home / ".claude/projects" / header["cwd"].replace("/", "-") / f"{header['id']}.jsonl"
            path.parent.mkdir(parents=True, exist_ok=True)
            lines = (orjson.dumps(line) + b"\n" for entry in entries for line in _as_claude(header, entry))
            path.write_bytes(b"".join(lines))
        (home / "expected.json").write_bytes((source / "expected.json").read_bytes())
    return home


def _as_claude(header, entry):
    message, identity = entry["message"], f"{header['id']}-{entry['id']}"
    common = {"timestamp": entry["timestamp"], "cwd": header["cwd"], "sessionId": header["id"], "version": "2.1.358"}
    if message["role"] != "assistant":
        content = message["content"][0]["text"]
        if message["role"] == "toolResult":
            content = [{"tool_use_id": message["toolCallId"], "type": "tool_result", "content": content}]
        yield {
            "isSidechain": False,
            "type": "user",
            "message": {"role": "user", "content": content},
            "uuid": identity,
        } | common
        return
    tokens = message["usage"]
    usage = {"input_tokens": tokens["input"], "output_tokens": tokens["output"]}
    usage["output_tokens_details"] = {"thinking_tokens": tokens["reasoning"]}
    for index, part in enumerate(message["content"]):
        if part["type"] == "toolCall":
            part = {"type": "tool_use", "id": part["id"], "name": "Bash", "input": part["arguments"]}
        body = {"id": f"msg_{identity}", "role": "assistant", "model": message["model"], "content": [part]}
        body |= {"stop_reason": "tool_use", "usage": usage}
        line = {"isSidechain": False, "message": body, "requestId": f"req_{identity}", "type": "assistant"}
        yield line | {"uuid": f"{identity}-{index}"} | common


def expected_sessions(home):
    return json.loads((home / "expected.json").read_text())["sessions"]
