"""The parts of the page that come from the ledger, and are rewritten after every entry."""

from __future__ import annotations

import re

from astrosplit.report.history import History
from astrosplit.report.ladder import as_html, conclusion

LATEST_EVENTS = 40
_PART = re.compile(r"<!--(\w+)-->.*?<!--/\1-->", re.DOTALL)


def with_history(page: str, history: History) -> str:
    """Users' text is escaped, so only the templates can write the marks round a part."""
    from astrosplit.report.page import fill

    filled = fill(
        "ledger.html",
        history=history,
        events=history.events[-LATEST_EVENTS:],
        conclusion=history.optimism and conclusion(history.optimism),
        optimism=history.optimism and as_html(history.optimism),
    )
    parts = {match[1]: match[0] for match in _PART.finditer(filled)}
    return _PART.sub(lambda match: parts.get(match[1], match[0]), page)
