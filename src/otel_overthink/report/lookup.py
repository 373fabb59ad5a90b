"""Finds the session that `inspect` was asked about."""

from collections.abc import Sequence

from otel_overthink.core.errors import UserError
from otel_overthink.core.names import label
from otel_overthink.report.sessions import Summary

LISTED = 8


def find_session(summaries: Sequence[Summary], wanted: str | None) -> Summary:
    """By id, by unique prefix or as `last`. With None, the only session. A parent goes before its sub-agents."""
    if wanted is None or wanted == "last":
        ids = {summary.tally.session.id for summary in summaries}
        found = [summary for summary in summaries if summary.tally.session.parent_id not in ids]
    else:
        found = [summary for summary in summaries if summary.tally.session.id == wanted]
        found = found or [summary for summary in summaries if summary.tally.session.id.startswith(wanted)]
    if not found:
        about = "no session" if wanted in (None, "last") else f"no file, and no session whose id starts with {wanted!r}"
        raise UserError(f"found {label(about)}; `otel-overthink scan` lists the ids")
    found.sort(key=lambda summary: -summary.tally.end)
    if wanted == "last" or len(found) == 1:
        return found[0]
    listed = "".join(f"\n  {s.tally.session.id}  ({s.tally.session.agent})" for s in found[:LISTED])
    raise UserError(f"{len(found)} sessions match; name one, as in `inspect ID [PATH]`. The newest:{listed}")
