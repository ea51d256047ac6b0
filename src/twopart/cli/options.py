"""What the commands share: options, and the way that results leave."""

import ast
import os
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from twopart.errors import DataError, ModelError, choices

Table = Annotated[Path, Parameter(allow_leading_hyphen=True)]
Names = Annotated[list[str] | None, Parameter(consume_multiple=True)]
SomeNames = Annotated[list[str], Parameter(consume_multiple=True)]
Numbers = Annotated[
    list[float] | None, Parameter(consume_multiple=True, allow_leading_hyphen=False)
]


@Parameter(name="*")
@dataclass(kw_only=True)
class Common:
    seed: int | None = None
    """Makes the results repeatable. Without it, one is drawn and shown."""
    json: bool = False
    """Print the results alone, as JSON."""
    report: Path | None = None
    """Also write a self-contained HTML report."""
    sheet: str | None = None
    """A workbook's sheet, by name or number."""
    encoding: str | None = None
    """A text file's encoding, such as cp1250, if it is unclear."""
    blanks: Literal["zero", "drop"] | None = None
    """Whether a blank outcome means that there was none, or that it was not measured."""

    @property
    def reading(self) -> dict[str, Any]:
        return {"sheet": self.sheet, "encoding": self.encoding, "blanks": self.blanks}

    def check(self, inputs: list[Path], *outputs: Path | None) -> None:
        """Before any work: no output may replace an input or another output."""
        from twopart.tables import refuse_overwrite

        for output in filter(None, [self.report, *outputs]):
            refuse_overwrite(output, *inputs)
            if not output.expanduser().resolve().parent.is_dir():
                raise DataError(f"Cannot write {output}: there is no such folder.")
            inputs = [*inputs, output]

    def show(self, document: Callable[[bool], Any]) -> None:
        """The report is written even if nobody is reading the output."""
        brief = document(False)
        try:
            print(brief.json() if self.json else brief.text(), flush=True)
        except OSError as error:
            # Python would try again on its way out.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            if not isinstance(error, BrokenPipeError):  # as in `twopart … | head`
                raise DataError(f"Cannot write the output: {error.strerror or error}.") from None
        finally:
            if self.report and not isinstance(sys.exception(), KeyboardInterrupt):
                document(True).write(self.report)


def pairs(given: list[str] | None, example: str) -> dict[str, str]:
    """NAME=VALUE options. Either side may hold an equals sign inside brackets."""
    found = [re.fullmatch(r"(.+)=\s*(\w+\(.*\)|[^=()]+)", each.strip()) for each in given or ()]
    if not all(found):
        raise ModelError(f"Write each of {', '.join(given or ())} like {example}.")
    return {match[1].strip(): match[2] for match in found if match}


def parse_allocation(given: list[str] | None, by_stratum: bool = False) -> Any:
    """The word equal, shares in order, ARM=SHARE, or STRATUM:ARM=SHARE beside STRATUM=equal."""
    if not given or not any("=" in each for each in given):
        if given and len(given) == 1:
            return float(given[0]) if re.fullmatch(r"0?\.\d+", given[0]) else given[0]
        return given or None
    shares = pairs(given, "A=0.9 B=0.1")
    if not by_stratum or not all(":" in key or each == "equal" for key, each in shares.items()):
        return shares
    nested: dict[str, Any] = {}
    for key, share in shares.items():
        if share != "equal":
            stratum, _, arm = key.rpartition(":")
            nested.setdefault(stratum, {})[arm] = share
    return nested | {key: share for key, share in shares.items() if share == "equal"}


def parse_robust(given: str) -> bool | str:
    return {"true": True, "false": False, "auto": "auto"}.get(given.lower(), given)  # type: ignore[return-value]


def parse_at(given: list[str] | None, categories: list[str]) -> dict[str, Any] | None:
    """NAME=VALUE options. A number may have several values, with commas between them."""
    at: dict[str, Any] = {}
    for name, text in pairs(given, "age=65").items():
        try:
            values: Any = [text] if name in categories else list(map(float, text.split(",")))
        except ValueError:
            raise ModelError(f"{name}={text} needs a number, or numbers like 30,65.") from None
        at[name] = values if len(values) > 1 else values[0]
    return at or None


def number_or_name(given: str | None) -> int | str | None:
    return int(given) if given and given.isdecimal() else given


def amount_or_name(given: str) -> float | str:
    try:
        return float(given)
    except ValueError:
        return given


def parse_labels(given: list[str] | None) -> dict[str, str]:
    """NAME=WORDS options. The words may hold anything."""
    if not all("=" in each for each in given or ()):
        raise ModelError('Write each label like "dw=Dry weight".')
    return {name.strip(): words.strip() for name, words in (g.split("=", 1) for g in given or ())}


def parse_priors(given: list[str] | None) -> dict[str, Any]:
    from twopart import priors

    def law(node: ast.expr) -> Any:
        if not isinstance(node, ast.Call):
            return ast.literal_eval(node)
        if (name := ast.unparse(node.func)) not in (
            known := [n for n in priors.__all__ if "Prior" not in n]
        ):
            raise ModelError(f"There is no prior {name}. {choices(name, known, 20)}")
        return getattr(priors, name)(
            *map(law, node.args), **{str(k.arg): law(k.value) for k in node.keywords}
        )

    example, parsed = "'level[x]=Normal(0, 1)'", {}
    for key, text in pairs(given, example).items():
        try:
            parsed[key] = law(ast.parse(text, mode="eval").body)
        except ModelError:
            raise
        except (SyntaxError, TypeError, ValueError, OverflowError, RecursionError, MemoryError):
            raise ModelError(f"Cannot read the prior {text}. Write it like {example}.") from None
    return parsed


DEFAULTS = Common()


def one_or_more(outcomes: list[str], save: Path | None) -> str | list[str]:
    if save and len(outcomes) > 1:
        raise ModelError("--save keeps one fit. Give one outcome.")
    return outcomes if len(outcomes) > 1 else outcomes[0]
