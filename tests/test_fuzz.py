"""Whatever is typed or saved, the parsers give a result or a `TwopartError`."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import twopart as tp
from twopart.cli.options import parse_priors

pytestmark = pytest.mark.filterwarnings("ignore")
rng = np.random.default_rng(0)
DATA = pd.DataFrame({"x": rng.random(30) + 1, "k": np.arange(30) % 3, "g": ["a", "b"] * 15})
DATA["y"] = rng.gamma(2, size=30) * (rng.random(30) < 0.7)


def quick(examples):
    checks = list(HealthCheck)
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=checks,
    )


def joined(pieces, most):
    return st.lists(st.sampled_from(pieces), max_size=most).map("".join)


ATOMS = [
    "x", "k", "g", "y", "zero", ".", "0", "1", "2", "3", "-1", "0.5", "1e400", "'a'", "TRUE",
    "None", "[1, 2]", "[]", "`x`", "``", "contr.sum", "Poly", "²", "1j", "b'a'", "...",
]  # fmt: skip
CALLS = [
    "C", "I", "Q", "c", "log", "bs", "cr", "cc", "ns", "poly", "scale", "offset", "part",
    "factor", "relevel", "interaction", "where", "round", "contr.treatment", "Poly", "",
]  # fmt: skip
JOINS = [
    "+", "-", "*", ":", "/", "^", "**", "|", "||", "%in%", ">", "==", "&", "~", ",", ", df=",
    ", levels=", ", knots=", " ",
]  # fmt: skip
NESTED = st.recursive(
    st.sampled_from(ATOMS),
    lambda inner: (
        st.builds("{}{}{}".format, inner, st.sampled_from(JOINS), inner)
        | st.builds("{}({})".format, st.sampled_from(CALLS), inner)
        | st.builds("{}({}, {})".format, st.sampled_from(CALLS), st.sampled_from("xkg"), inner)
    ),
    max_leaves=5,
)
NOISE = joined([*ATOMS, *JOINS, *"()[]{}`'\"\\\n\x00\ud800!%"], 7)


@quick(1200)
@given(
    NESTED | NOISE,
    st.sampled_from(["y ~ {}", "y ~ x + {}", "{} ~ x", "y ~ ({} | g)", "y ~ (1 | {})"]),
)
def test_formulas(text, frame):
    with suppress(tp.TwopartError):
        fit = tp.Model(frame.format(text)).fit_prior(DATA, seed=1, draws=1)
        assert len(fit.predict(DATA[:2]).table) == 2


NUMBERS = st.sampled_from([
    "0", "1", "-1", "0.5", "1e-9", "1e9", "1e140", "1e-140", "1e300", "1e400", "9", "None",
    "'a'", "[1]", "True", "1j", "Normal()",
])  # fmt: skip
PRIORS = st.builds(
    "{}={}({}{})".format,
    st.sampled_from(["level", "zero", "sd", "cor", "sigma", "level[x]", "var(level|k)"]),
    st.sampled_from(tp.priors.__all__),
    st.lists(NUMBERS, max_size=3).map(lambda each: "".join(f"{n}, " for n in each)),
    st.just("") | st.builds("{}={}".format, st.sampled_from(["lower", "upper", "sd"]), NUMBERS),
)


@quick(400)
@given(PRIORS | NOISE)
def test_priors(text):
    with suppress(tp.TwopartError):
        model = tp.Model("y ~ x + (1 | p | k)", priors=parse_priors([text]))
        assert model.fit_prior(DATA, seed=1, draws=1).n_rows == 30
        assert model.fit(DATA, seed=1, chains=1, draws=1).n_rows == 30


CELLS = [
    "y", "g", "1", "2.5", "1,5", "1e999", "-", "NA", "a", "Total", "g/m²", "35%", "<1", "TRUE",
    "2024-01-02", "#REF!", "٣", "9", '"', '""', " ", ",", ",", ";", "\t", "\n", "\n", "\r",
    "\x00", "\ufeff",
]  # fmt: skip
TEXTS = st.builds(
    str.__add__, st.sampled_from(["", "y,g\n", "y;g\n", "y g\n", "y\n"]), joined(CELLS, 14)
)
FILES = st.builds(
    str.encode, TEXTS, st.sampled_from(["utf-8", "utf-16", "cp1252"]), st.just("replace")
)


@quick(1000)
@given(
    FILES | st.binary(max_size=30),
    st.sampled_from([*[".csv"] * 12, ".xlsx", ".ods", ".parquet", ".dta", ".sav", ".xpt"]),
    st.sampled_from([None, ["y"], ["y", "g"]]),
    st.sampled_from([{}, {"numbers": ["y"], "labels": ["g"]}]),
)
def test_tables(tmp_path, content, suffix, columns, roles):
    (tmp_path / f"t{suffix}").write_bytes(content)
    with suppress(tp.TwopartError):
        frame = tp.read_table(tmp_path / f"t{suffix}", columns, **roles)
        assert columns is None or list(frame) == columns
