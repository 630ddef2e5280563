"""Control flow in every shape that a compiler rearranges. A test copies this file and runs it."""

import contextlib
import functools


def free(*_):
    pass


@functools.cache
def once(n):
    return helper(n)


def helper(n):
    return n


def guards(n):  # noqa: RET503
    if n == 1:
        free(n)
    elif n == 2:
        return 2
    if (
        n > 2 and n != 5  # It takes several lines.
    ) or n == 0:
        n += 1
    if 1 < n < 5:
        n -= 1
    if not (n if n % 2 else n - 2):
        pass
    if any([each > 2 for each in range(n) if each != 1]):  # noqa: C419
        free()
    if n is None or n == 3:
        free()


def loops(n):
    for each in range(n):
        if each == 1:
            continue
        if each == 3:
            break
        if each % 2 == 0 and n > 2:
            free(each)
    else:
        free(n)
    while n > 1:
        n -= 2
        if n == 2:
            free()
    while True:
        if n < 5:
            break
        n = 0


def failures(n):
    try:
        share = 6 // (n - 2)
        free(share)
        if n == 1:
            return n
    except ZeroDivisionError:
        if n:
            free()
    finally:
        if n != 4:
            free()
    with contextlib.suppress(KeyError):
        if {0: 0, 1: 1}[n]:
            free()
    match n:
        case 0:
            free()
        case 1 | 2 if n > 1:
            n = 0
    return n


class Holder:
    def nested(self, n):
        def inner():
            if n > 3:
                free(self)

        inner()
        return [*self.yields(n)]

    @staticmethod
    def yields(n):
        while n < 3:
            if (yield n) is None:
                n += 1
        free()


def calls(n):
    """Each is a step."""
    yield guards(n)
    yield loops(n)
    yield failures(n)
    yield Holder().nested(n)
    for each in Holder.yields(n):  # noqa: UP028
        yield each
