"""Hides the values of fields whose names say that they are secret, in JSON, Python's repr, queries and prose."""

import re

MASK = "••••••"

_WORDS = r"passw(?:or)?d|passphrase|secret|token|api[_-]?key|access[_-]?key|private[_-]?key|authorization|credential"
_WORDS += r"|cookie|card[_-]?number|cvv"
# Quotes may be escaped, as in JSON inside a JSON string.
_FIELD = re.compile(rf"""(?:{_WORDS})[\w-]{{0,40}}(\\*["']|)[ \t]*(?:=>|[:=])[ \t]*(?:b(?=["']))?""", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"(://[^\s:/@]{0,100}:)[^\s/@]{1,200}@")
_QUOTE = re.compile(r"""(?<!\\)\\*["']""")
_BARE = re.compile(r"""(?:(?:Bearer|Basic) )?[^\s,;&"'\\)}\]]+""")
_NESTING = re.compile(r"""[\[\]{}]|(?<!\\)\\*["']""")


def mask(text: str) -> str:
    parts, done = [], 0
    while field := _FIELD.search(text, done):
        start = field.end()
        if quote := _QUOTE.match(text, start):
            parts += [text[done : quote.end()], MASK, quote[0]]
            done = _past_string(text, quote)
        elif text[start : start + 1] in ("{", "["):
            parts += [text[done:start], field[1], MASK, field[1]]
            done = _past_brackets(text, start)
        else:
            bare = _BARE.match(text, start)
            parts += [text[done:start], *([field[1], MASK, field[1]] if bare else [])]
            done = bare.end() if bare else start
    return _URL_PASSWORD.sub(rf"\1{MASK}@", "".join([*parts, text[done:]]))


def _past_string(text: str, opening: re.Match[str]) -> int:
    """A text that was cut may end inside it."""
    for quote in _QUOTE.finditer(text, opening.end()):
        # One level further in, a quote has twice as many characters, and a backslash does too.
        if quote[0][-1] == opening[0][-1] and len(quote[0]) % (2 * len(opening[0])) == len(opening[0]):
            return quote.end()
    return len(text)


def _past_brackets(text: str, at: int) -> int:
    depth = 0
    while token := _NESTING.search(text, at):
        at = token.end() if token[0] in "[]{}" else _past_string(text, token)
        depth += (token[0] in "[{") - (token[0] in "]}")
        if not depth:
            return at
    return len(text)
