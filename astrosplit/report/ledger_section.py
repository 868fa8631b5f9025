"""The ledger's part of the page, which is rewritten after every entry."""

from __future__ import annotations

import jinja2

from astrosplit.report.history import History

_START, _END = "<!--ledger-->", "<!--/ledger-->"
_SECTION = """
<h2>What the test was used for</h2>
<p class="box {{ 'warning' if history.test == 'spent' }}">{{ history.summary }}</p>
<div class="wide"><table><tr><th>Time (UTC)<th>Entry
{% for event in history.events %}
<tr><td style="white-space: nowrap">{{ event.time[:-1] }}<td>{{ event.text }}
{% endfor %}</table></div>
<p class="note">{{ history.notes|join(" ") }}</p>
"""


def with_history(page: str, history: History) -> str:
    head, start, rest = page.partition(_START)
    _, end, tail = rest.partition(_END)
    section = jinja2.Template(_SECTION, autoescape=True).render(history=history)
    return head + start + section + end + tail if end else page
