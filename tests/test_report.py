"""The report, in Chromium or Chrome."""

import os
import shutil
from xml.etree import ElementTree

import pytest
from playwright.sync_api import sync_playwright

import spmn_planning as sp
from spmn_planning.experiment.results import Point, ProblemResult
from spmn_planning.experiment.verdicts import verdict_on

LABEL = """=</a><img src=http://127.0.0.1:9/x onerror="console.error(1)">{{ 7 * 7 }}""" + "w" * 50
CONFIG = f"""
problems = ["skill-teaching", {{name = "navigation", label = '{LABEL}'}}]
episodes = 3000
learning = {{max_iterations = 5, schedule_steps = 3, folds = 2, baseline = false}}
evaluation = {{batches = 2, runs = 100}}
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    (config := tmp_path_factory.mktemp("report") / "two.toml").write_text(CONFIG)
    return sp.run(config, config.parent / "out", engine="local")


@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH.")
    with sync_playwright() as playwright:
        no_lookups = "--host-resolver-rules=MAP * ~NOTFOUND"
        yield playwright.chromium.launch(executable_path=path, args=[no_lookups, "--disable-quic"])


@pytest.mark.parametrize("width", [320, 1280])
def test_it_opens_cleanly_with_the_verdicts_on_the_first_screen(results, browser, width):
    page, complaints, requests = browser.new_page(viewport={"width": width, "height": 568}), [], []
    page.on("console", complaints.append)
    page.on("pageerror", complaints.append)
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address := (results.folder / "report.html").as_uri())
    assert complaints == []
    assert [each for each in requests if not each.startswith("data:")] == [address]
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    sizes = page.evaluate("[...document.images].map(each => each.naturalWidth && each.width)")
    assert len(sizes) == 8
    assert min(sizes) > 260
    cards = page.locator(".verdicts > li").all()
    for card, (name, found) in zip(cards, results.problems.items(), strict=True):
        first = [each.exact == pytest.approx(found.optimal) for each in found.iterations].index(
            True
        )
        assert card.inner_text().startswith(f"{name}\nOptimal\nSince iteration {first}, after")
        box = card.bounding_box()
        assert box["y"] + box["height"] < 568


def test_each_plot_is_a_file_with_fonts_that_publishers_take(results):
    folder = results.folder / "plots" / "skill-teaching"
    for name in ("reward", "log_likelihood", "nodes", "seconds"):
        content = (folder / f"{name}.pdf").read_bytes()
        assert b"/FontFile2" in content
        assert b"/Type3" not in content
        assert ElementTree.parse(folder / f"{name}.svg").getroot().get("width") == "237.6pt"


@pytest.mark.parametrize(
    ("values", "is_bound", "expected"),
    [
        (
            [100, 50, 99.5, 100, 100],
            False,
            ("optimal", "Optimal", "Since iteration 3, after 4.0 s"),
        ),
        ([50, 99.5, 99.9], False, ("near", "0.10% from optimal", "Within 1% since iteration 1")),
        ([99.999], False, ("near", "Under 0.01% from optimal", "Within 1% since iteration 0")),
        ([100, 80], False, ("short", "20.00% short of optimal", "Iteration 1 is returned")),
        ([80], True, ("unknown", "20.00% short of the upper bound", "Iteration 0 is returned")),
        ([100, None], False, ("unknown", "No exact value", "Iteration 1 is returned")),
    ],
)
def test_verdicts(values, is_bound, expected):
    points = [Point(1, 1, 1.0, None, None, each) for each in values]
    grade, standing, since, _ = verdict_on(
        ProblemResult(100, 0, is_bound, points, len(values) - 1, None)
    )
    assert (grade, standing, since[: len(expected[2])]) == expected
