import os
import shutil

import matplotlib.pyplot as plt
import numpy as np
import pytest
from any_family import PLAIN_FIGURES

import twopart as tp

HOSTILE = [
    "<script>document.title='run'</script>",
    "<img src=x onerror=\"document.title='run'\">",
    "$\\frac{$ & co",
]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not shutil.which("chromium") and not os.environ.get("CI"):
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"))


def trial():
    data = tp.datasets.load("trial").rename(columns={"biomass": "<b>weeds</b> ($/m²)"})
    data["treatment"] = data["treatment"].map(lambda k: HOSTILE[k - 1] if k <= 3 else f"T{k}")
    columns = {"outcome": "<b>weeds</b> ($/m²)", "treatment": "treatment", "block": "block"}
    return tp.analyse_trial(data, **columns, model=2, control="T10", seed=1)


def experiment():
    data = tp.datasets.load("nsw").assign(
        treat=lambda frame: frame["treat"].map(HOSTILE.__getitem__)
    )
    return tp.experiment(
        data, outcome="re78", treatment="treat", control=HOSTILE[0], covariates=["age"], seed=1
    )


def plain_fit():
    data = tp.datasets.load("cover_demo").assign(g=np.resize(HOSTILE, 100))
    return tp.Model("y ~ x + g", family="zero_one_inflated_beta").fit(data, seed=1)


@pytest.mark.parametrize("make", [trial, experiment, plain_fit])
def test_a_report_on_a_phone_and_in_print(browser, make, tmp_path):
    result = make()
    result.report(tmp_path / "report.html")
    assert "<script>" not in result._repr_html_()
    page, requests = browser.new_page(viewport={"width": 375, "height": 700}), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "report.html").as_uri())
    text = page.inner_text("body")
    assert page.locator("script, b, img[onerror]").count() == 0 and HOSTILE[1] in text
    assert all(url.startswith("data:") for url in requests[1:])
    assert page.locator("h1 + *").get_attribute("class") == "answer"
    assert (
        "Methods" in text
        and f"twopart {tp.__version__}, seed 1" in text
        and str(tmp_path) not in text
    )
    assert (
        page.evaluate("[...document.images].filter(image => image.naturalWidth).length")
        == page.locator("figure").count()
        >= 3
    )
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    page.set_viewport_size({"width": 700, "height": 1000})  # the printable width of A4
    page.emulate_media(media="print")
    assert page.evaluate("document.documentElement.scrollWidth") <= 700


@pytest.mark.parametrize("kind", PLAIN_FIGURES)
def test_every_figure_takes_and_returns_axes(kind):
    data = tp.datasets.load("trial").assign(weeds=lambda frame: np.ceil(frame["biomass"] / 20))
    fit = tp.trial_model(
        3, outcome="weeds", treatment="treatment", block="block", family="hurdle_poisson"
    ).fit(data, seed=1)
    figure, ax = plt.subplots()
    assert fit.plot(kind, ax=ax) is ax and ax.has_data() and ax.get_xlabel()
    figure.canvas.draw()
    plt.close(figure)


def test_intervals_show_the_tables_numbers():
    estimate = trial().overall
    ax = estimate.plot()
    assert ax.lines[0].get_xdata().tolist() == estimate.table["estimate"].tolist()
    assert "weeds" in ax.get_xlabel() and ax.get_ylabel() == "treatment"
    plt.close(ax.figure)
