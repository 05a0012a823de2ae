"""Reads what `strace -f` wrote."""

import re


def events_in(trace, events):
    """The calls that match a pattern of `events`, as (thread, name), in the order they ended."""
    begun = {}
    for line in trace.read_text().splitlines():
        thread, call = line.split(maxsplit=1)
        if call.endswith("<unfinished ...>"):
            begun[thread] = call
            continue
        call = begun.pop(thread) if call.startswith("<...") else call
        yield from ((thread, name) for name, form in events.items() if re.match(form, call))


def story(names):
    return re.sub(r"\b(\S+ )\1+", r"\1", "".join(f"{name} " for name in names))
