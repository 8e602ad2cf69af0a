import functools
import gc
import importlib.util
import os
import shutil
import tarfile

import pytest
from helpers import SMOKE, outside_data
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("quick")

# Tiny models gain nothing from threads, and a subprocess must round as this process does.
os.environ["OMP_NUM_THREADS"] = "1"
# Ray lowers its workers' priority, so they would starve beside the other tests.
os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112

LONGEST_FILES = ("test_ray_learner.py", "test_resume.py")


def pytest_collection_modifyitems(items):
    """These start first, so that no core is left waiting for them at the end."""
    items.sort(key=lambda item: item.path.name not in LONGEST_FILES)


@pytest.fixture(scope="session")
def smoke_run(tmp_path_factory):
    """An unbroken run of examples/smoke.toml. Tests must not change what training wrote."""
    import skillrise

    return skillrise.train(SMOKE, tmp_path_factory.mktemp("smoke") / "run")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """No test reads or fills the user's cache."""
    os.environ["SKILLRISE_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="module", autouse=True)
def short_collections():
    """Each run ends with a collection, which would scan all of torch and transformers again."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def unpacked(tmp_path_factory):
    """A function from the name of an outside archive to the folder that it was unpacked into."""

    @functools.cache
    def unpack(name):
        with tarfile.open(outside_data(f"{name}.tar.xz")) as archive:
            archive.extractall(folder := tmp_path_factory.mktemp(name), filter="data")
        return folder

    return unpack


@pytest.fixture(scope="session")
def alfworld_data(unpacked):
    if not importlib.util.find_spec("alfworld"):
        pytest.skip('ALFWorld is not installed: pip install ".[alfworld]"')
    return unpacked("alfworld")


@pytest.fixture
def no_model(monkeypatch):
    """Fails the test if a model is loaded."""

    def refuse(*args, **kwargs):
        pytest.fail("a model was loaded")

    monkeypatch.setattr("skillrise.models.loading.load_policy", refuse)


@pytest.fixture(scope="module")
def browser():
    sync_api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("no chromium on PATH")
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


@pytest.fixture
def visit(browser):
    """Opens a page offline. Any error on it, and any request for another file, fails the test."""
    page, faults = browser.new_context(offline=True).new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))

    def opened(file):
        page.on("request", lambda sent: sent.url != file.as_uri() and faults.append(sent.url))
        page.goto(file.as_uri())
        page.wait_for_selector("article")
        return page

    yield opened
    page.context.close()
    assert faults == []
