import shutil

import pytest
from web_kit import App

FLAGS = "disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"


@pytest.fixture
def serve(folder):
    """Starts the app on the test's folder."""
    started = []

    def start(**options):
        started.append(App(folder.path, **options))
        return started[-1]

    yield start
    for app in started:
        app.stop()


@pytest.fixture
def page():
    """A page of the system's Chromium. A script error, or a breach of the content policy, fails the test.

    Playwright is started for each test because it keeps an event loop running, which other tests must not meet.
    """
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "the browser tests need chromium on PATH"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=[f"--{flag}" for flag in FLAGS.split()])
        context, faults = browser.new_context(), []
        context.on("weberror", lambda event: faults.append(str(event.error)))
        context.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        yield context.new_page()
        browser.close()
    assert not faults


@pytest.fixture
def expect():
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    return expect
