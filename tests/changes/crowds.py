"""Traffic that grows in one way at a time, as scenario files, in pools that hold the largest."""

PAGE_TOKENS = 16


def submit(name, prompt, generate, **more):
    return {"do": "submit", "id": name, "prompt": prompt, "generate": generate, **more}


def _own_prompt(number):
    """A shared page, and then two that no other request has."""
    return f"7*{PAGE_TOKENS} {100 + number}*{2 * PAGE_TOKENS + 1}"


def _in_waves(events_of, count):
    events = []
    for number in range(count):
        events += events_of(number)
        if number % 8 == 7:
            events.append({"do": "finish", "id": f"r{number}"})
    return events


def requests(count):
    """They all wait at once, and have the same prompt."""
    return [submit(f"r{number}", _own_prompt(0), 1) for number in range(count)]


def nodes(count):
    """Each leaves a node of its own in the tree."""
    return _in_waves(lambda number: [submit(f"r{number}", _own_prompt(number), 1)], count)


def sessions(count):
    """Each rests with its slots until the end."""

    def events_of(number):
        turn = submit(f"r{number}", _own_prompt(number), 1, session=f"s{number}")
        return [{"do": "open", "session": f"s{number}"}, turn]

    return _in_waves(events_of, count)


def tokens(count):
    return [submit("long", _own_prompt(0), count)]
