"""One list of paragraphs, tables and figures, shown as text or as a page; and its JSON."""

import base64
import io
import json
import textwrap
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from twopart.errors import printable
from twopart.tables import write_atomically
from twopart.tables.text import table_text, text_columns

MOST_TABLE_ROWS = 300
_RULES = {"chapter": "=", "heading": "-"}
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def _plain(value: Any) -> Any:
    """Strict JSON, in which an undefined or infinite number is null."""
    if isinstance(value, pd.DataFrame):
        return _plain(value.to_dict("records"))
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, dict):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return None if isinstance(value, float) and not np.isfinite(value) else value


def _table_html(table: pd.DataFrame) -> str:
    columns = text_columns(table)
    rows = [
        "".join(
            f"<{tag}{' class=words' * prose}>{escape(cells[k])}</{tag}>" for cells, prose in columns
        )
        for k, tag in enumerate(["th", *["td"] * len(table)])
    ]
    body = "".join(f"<tr>{row}</tr>" for row in rows[1:])
    return f'<div class="scroll"><table><thead><tr>{rows[0]}</tr></thead>{body}</table></div>'


def _figure_html(draw: Callable[[], Any], caption: str) -> str:
    from twopart.plots.style import without_pyplot

    image = io.BytesIO()
    with without_pyplot(), warnings.catch_warnings():
        # The picture holds text as text, so the reader's own fonts supply any missing letter.
        warnings.filterwarnings("ignore", "Glyph")
        import matplotlib

        with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "twopart"}):
            np.ravel(draw())[0].figure.savefig(image, format="svg", metadata={"Date": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
    said = escape(caption)
    return f'<figure><img src="{source}" alt="{said}"><figcaption>{said}</figcaption></figure>'


@dataclass
class Document:
    title: str
    blocks: list[tuple[str, str, Any]] = field(default_factory=list)  # kind, text, table or figure
    results: dict[str, Any] = field(default_factory=dict)  # unrounded, for JSON
    inputs: tuple[Path, ...] = ()  # the files behind it, which it must not be written over

    def say(self, *paragraphs: str | None, kind: str = "paragraph") -> None:
        """`kind` may also be "answer", "warning", "heading" or "chapter"."""
        self.blocks += [(kind, text, None) for text in paragraphs if text]

    def heading(self, text: str) -> None:
        self.say(text, kind="heading")

    def table(self, caption: str, table: pd.DataFrame) -> None:
        if len(table) > MOST_TABLE_ROWS:
            caption += f" (the first {MOST_TABLE_ROWS} of {len(table):,} rows)"
        self.blocks.append(("table", caption, table[:MOST_TABLE_ROWS]))

    def figure(self, caption: str, draw: Callable[[], Any]) -> None:
        self.blocks.append(("figure", caption, draw))

    def text(self) -> str:
        pieces = [printable(self.title)]
        for kind, text, content in self.blocks:
            lines = printable(text).splitlines()
            said = "\n".join(textwrap.fill(line, 100, break_on_hyphens=False) for line in lines)
            if kind in _RULES:
                pieces.append(f"{said}\n{_RULES[kind] * min(len(said), 100)}")
            elif kind != "figure":
                pieces.append(
                    f"{said}\n{table_text(content)}".lstrip("\n") if kind == "table" else said
                )
        return "\n\n".join(pieces)

    def json(self) -> str:
        return json.dumps(_plain(self.results), indent=1, allow_nan=False, default=str)

    def fragment(self) -> str:
        pieces = [f"<h1>{escape(self.title)}</h1>"]
        for kind, text, content in self.blocks:
            if kind == "figure":
                pieces.append(_figure_html(content, text))
            elif kind == "table":
                pieces.append(f'<p class="caption">{escape(text)}</p>{_table_html(content)}')
            else:
                tag = {"chapter": "h1", "heading": "h2"}.get(kind, "p")
                pieces.append(f'<{tag} class="{kind}">{escape(text)}</{tag}>')
        return printable("\n".join(pieces))

    def write(self, path: Any) -> None:
        style = Path(__file__).with_name("report.css").read_text(encoding="utf-8")
        page = (
            '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
            '<meta name="viewport" content="width=device-width, initial-scale=1">'
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
            f"<title>{escape(printable(self.title))}</title><style>{style}</style></head>"
            f"<body><main>{self.fragment()}</main></body></html>\n"
        )
        with write_atomically(path, self.inputs) as file:
            file.write(page.encode(errors="replace"))
