import json

from tests.support.harness import scan
from tests.support.logs import install


def test_a_document_that_is_rewritten_in_place_counts_once(home, collector):
    install("gemini-cli/old-resume", home)
    (path,) = home.glob(".gemini/tmp/*/chats/*.json")
    document = json.loads(path.read_text())
    for length in range(len(document["messages"]) + 1):
        text = json.dumps(document | {"messages": document["messages"][:length]}, indent=2)
        for written in ("", text[:-9], text):
            path.write_text(written)
            metrics = collector.poll()
    assert (metrics("blocks_total"), metrics("chars_total"), metrics("source_up")) == (4, 2350, 1)


def test_the_project_is_read_from_its_marker_file(home):
    install("gemini-cli/deep", home)
    assert scan()[0]["project"] == "demo-app"
    (home / ".gemini/tmp/demo-app/.project_root").write_text("/src/Demo App\n")
    assert scan()[0]["project"] == "Demo App"
