"""Terms that are written like functions, such as s(x, k=20): their arguments, and what they use."""

import ast
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Protocol

from twopart.errors import FormulaError, choices
from twopart.formulas.expressions import Expression
from twopart.formulas.products import Product


@dataclass(frozen=True)
class Call:
    """What a formula has to know of such a term."""

    expression: Expression
    variables: tuple[Expression, ...] = ()
    roles: tuple[tuple[str, str], ...] = ()  # of those columns that have to be read some one way
    implied: tuple[Product, ...] = ()  # fixed terms that it brings along
    grouping: tuple[str, ...] = ()  # columns that say which group's noise a row has
    has_slopes: bool = True


class CallReader(Protocol):
    @property
    def function(self) -> str: ...

    def read(self, call: Expression) -> Call: ...


def as_numbers(variables: Collection[Expression]) -> tuple[tuple[str, str], ...]:
    return tuple((name, "number") for each in variables for name in each.roles())


class Arguments:
    """A call's arguments, checked against how many it takes and the options that it knows."""

    def __init__(self, call: Expression, counts: Collection[int], options: str, like: str) -> None:
        assert isinstance(call.tree, ast.Call)
        self.text, self.variables = call.text, call.arguments()
        self._given = {str(each.arg): each.value for each in call.tree.keywords}
        if len(self.variables) not in counts or not all(each.roles() for each in self.variables):
            raise FormulaError(f"Cannot read {call.text}. Write it like {like}.")
        if len(set(self.variables)) < len(self.variables):
            raise FormulaError(f"{call.text} names one variable twice.")
        for name in (name for name in self._given if name not in options.split()):
            raise FormulaError(
                f"{call.function}() has no option {name}=. {choices(name, options.split())}"
            )

    def variable(self, name: str) -> Expression | None:
        if (tree := self._given.get(name)) is None:
            return None
        found = Expression(ast.unparse(tree), tree)
        if not found.roles():
            raise FormulaError(f"In {self.text}, {name}= names a column, without quotes.")
        return found

    def _constant(self, name: str) -> Any:
        tree = self._given.get(name)
        return tree.id if isinstance(tree, ast.Name) else getattr(tree, "value", tree)

    def word(self, name: str, allowed: Collection[str] = ()) -> str | None:
        """Its quotes may be left off."""
        value = self._constant(name)
        known = isinstance(value, str | int) and (not allowed or str(value).lower() in allowed)
        if value is not None and not known:
            what = choices(str(value), allowed) if allowed else "It is a name."
            raise FormulaError(f"Cannot read {name}= in {self.text}. {what}")
        return None if value is None else str(value).lower() if allowed else str(value)

    def flag(self, name: str) -> bool | None:
        if not isinstance(value := self._constant(name), bool | None):
            raise FormulaError(f"In {self.text}, {name}= is True or False.")
        return value

    def positive(self, name: str) -> float | None:
        value = self._constant(name)
        if value is not None and not (type(value) in (int, float) and 0 < value < 1e100):
            raise FormulaError(f"In {self.text}, {name}= is a positive number.")
        return value
