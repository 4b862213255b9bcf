"""The one message between a page and Python, whether that runs in a server or in the browser.

In:  {"state": "tosses=WL", "actions": [["water", null], ["prior", "peaked"]]}
Out: {"state": "tosses=WLW&prior=peaked", "html": "...", "problem": null}
"""

import json

from gridbayes.course.simulator import Simulator
from gridbayes.errors import Error

MOST_ACTIONS = 200  # the page splits a longer queue
MOST_BYTES = 64_000


def respond(simulator: type[Simulator], request: str | bytes) -> str:
    """A malformed request is an Error. A refused action is a `problem`, and the others count."""
    query, actions = _parse(request)
    state, problem = simulator.decode(query), None
    for name, value in actions:
        try:
            state = state.step(name, value)
        except Error as error:
            problem = str(error)
    query = state.encode()  # what is drawn is what the link says, even if an action overstepped
    return json.dumps({"state": query, "html": simulator.decode(query).view(), "problem": problem})


def _parse(request: str | bytes) -> tuple[str, list[tuple[str, str | None]]]:
    if len(request) > MOST_BYTES:
        raise Error(f"A state may take up to {MOST_BYTES:,} bytes. Use a shorter link.")
    try:
        message = json.loads(request)
    except (ValueError, RecursionError):
        message = None
    match message:
        case {"state": str(state), "actions": list(actions)} if all(map(_is_action, actions)):
            if len(actions) > MOST_ACTIONS:
                raise Error(f"Send at most {MOST_ACTIONS} actions at a time.")
            return state, actions
    raise Error('Send JSON of the form {"state": "...", "actions": [["name", "value"]]}.')


def _is_action(item: object) -> bool:
    match item:
        case [str(), str() | None]:
            return True
    return False
