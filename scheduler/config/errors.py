"""How a fault in a file is told: on one line, with where it is and what would mend it."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

_LONGEST_QUOTE = 80
_MOST_TOLD = 50


class ConfigError(Exception):
    """Made of the places, from the widest to the narrowest, and then the cause."""

    def __str__(self) -> str:
        return "\n".join(self.lines)

    @property
    def lines(self) -> list[str]:
        return [line(*self.args)]


class SeveralConfigError(ConfigError):
    """Made of whole lines, one for each fault."""

    @property
    def lines(self) -> list[str]:
        return list(self.args)


class ConfigErrors(list[ConfigError]):
    """The faults of one file so far, so that all can be told at once."""

    @property
    def full(self) -> bool:
        return len(self) > _MOST_TOLD

    @contextmanager
    def noting(self) -> Iterator[None]:
        try:
            yield
        except ConfigError as error:
            self.append(error)
            if self.full:
                raise

    def check(self, source: str) -> None:
        lines = list(dict.fromkeys(line(source, *each.args) for each in self))
        if len(lines) > _MOST_TOLD:
            lines[_MOST_TOLD:] = [line(source, "has more faults")]
        if lines:
            raise SeveralConfigError(*lines) if lines[1:] else ConfigError(source, *self[0].args)


def printable(text: str) -> str:
    """Escapes whatever a terminal would act on instead of showing it."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def line(*parts: str) -> str:
    return printable(": ".join(filter(None, parts)))


def child(path: str, field: str) -> str:
    return ".".join(filter(None, (path, field)))


def quoted(text: str) -> str:
    cut = text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "..."
    return json.dumps(cut, ensure_ascii=False)


def unknown(what: str, name: str, valid: Iterable[str], advice: str | None = None) -> str:
    """Offers the nearest valid name. If none is near, gives the advice or else offers them all."""
    folded = {each.lower(): each for each in valid}
    fault = f"unknown {what} {quoted(name)}"
    if nearest := get_close_matches(name[:_LONGEST_QUOTE].lower(), folded, n=1):
        return f'{fault}; did you mean "{folded[nearest[0]]}"?'
    if advice is None:
        advice = f"expected one of {', '.join(folded.values())}" if folded else "none is taken here"
    return f"{fault}; {advice}" if advice else fault
