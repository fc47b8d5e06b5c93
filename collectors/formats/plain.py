"""Any payload of no known format. A JSON object is searched for the field names that people commonly choose."""

from typing import Any

from collectors.formats.description import LINE_LENGTH, Description, line, moment

TASK_FIELDS = ("task", "job", "class", "type", "event", "action")
ERROR_FIELDS = ("error", "last_error", "error_message", "exception", "failure_reason")
DEATH_FIELDS = ("failed_at", "died_at")


def describe(body: bytes, value: Any) -> Description:
    fields = value if isinstance(value, dict) else {}
    return Description(
        task=line(_first(fields, TASK_FIELDS)),
        summary=line(body[: LINE_LENGTH * 4].decode(errors="backslashreplace")),
        error=line(_first(fields, ERROR_FIELDS)),
        died_at=moment(_first(fields, DEATH_FIELDS)),
        content=body,
    )


def _first(fields: dict[str, Any], names: tuple[str, ...]) -> Any:
    for name in names:
        if name in fields:
            return fields[name]
    return None
