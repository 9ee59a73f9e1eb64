"""What all commands print with."""

import re
from datetime import UTC
from typing import Any

import orjson
import typer
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

output = Console(highlight=False, markup=False, emoji=False)
errors = Console(highlight=False, markup=False, emoji=False, stderr=True)

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(text: str, style: str = "") -> Text:
    """Text from documents stays text: no markup, and no terminal control codes."""
    return Text(_CONTROL.sub(" ", text), style)


def table(*headers: str, right: tuple[int, ...] = ()) -> Table:
    built = Table(box=None, header_style="dim", padding=(0, 0, 0, 2), show_header=any(headers))
    for position, header in enumerate(headers):
        built.add_column(header, justify="right" if position in right else "left", overflow="fold")
    return built


def as_json(message: Message) -> dict[str, Any]:
    return MessageToDict(
        message, preserving_proto_field_name=True, always_print_fields_with_no_presence=True
    )


def display(result: Message | RenderableType) -> None:
    if isinstance(result, Message):
        typer.echo(orjson.dumps(as_json(result), option=orjson.OPT_INDENT_2))
    else:
        output.print(result)


def say(text: str, style: str = "") -> None:
    """One line, however long, so that a digest or an id can be copied."""
    output.print(plain(text, style), soft_wrap=True)


def warn(text: str) -> None:
    errors.print(plain(f"warning: {text}", "yellow"), soft_wrap=True)


def local_time(time: Timestamp) -> str:
    return f"{time.ToDatetime(UTC).astimezone():%Y-%m-%d %H:%M:%S %Z}"


def weight(contribution: float, largest: float) -> Text:
    direction, color = ("for", "blue") if contribution >= 0 else ("against", "dark_orange")
    bar = "█" * round(8 * abs(contribution) / (largest or 1))
    digits = 1 if largest >= 1 else 2 if largest >= 0.1 else 3
    return Text(f"{direction:<7} {abs(contribution):4.{digits}f} {bar}", color)
