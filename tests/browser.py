"""A real `seqyard board`, and headless Chromium to look at it."""

import os
import re
import shutil
from contextlib import contextmanager

from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

from servers import started

_FLAGS = (
    "--headless --disable-quic --no-first-run --disable-background-networking --disable-component-update "
    "--disable-sync --disable-dev-shm-usage --enable-unsafe-swiftshader --disable-gpu-compositing"
)
# TensorBoard's dashboards are nested in shadow roots and frames, which a selector does not enter.
_FIND = """
const found = [];
(function search(root) {
    for (const element of root.querySelectorAll("*")) {
        if (element.matches(arguments[1]) && element.checkVisibility()) found.push(element);
        const inner = element.shadowRoot || element.contentDocument;
        if (inner) search(inner, arguments[1]);
    }
})(document, arguments[0]);
"""


def has_browser():
    return bool(shutil.which("chromium") and shutil.which("chromedriver"))


@contextmanager
def board(folder, fork=True):
    """Yields its address."""
    with started("board", folder, "--port", 0, fork=fork) as server:
        yield next(found[0] for line in server.stderr if (found := re.search(r"http://\S+:\d+/", line)))


class Page:
    def __init__(self, address, *flags):
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        for flag in [*_FLAGS.split(), *as_root, only_loopback, "--window-size=1400,1000", *flags]:
            options.add_argument(flag)
        self.driver = webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))
        self.driver.set_script_timeout(120)  # A page that is drawing runs no script.
        self._address = address

    def open(self, dashboard):
        """After the first, only the fragment changes, so TensorBoard is not loaded again."""
        is_open = self.driver.current_url.startswith(self._address)
        address = self.driver.current_url.partition("#")[0] if is_open else self._address
        self.driver.get(f"{address}#{dashboard}")

    def each(self, selector, expression="e.textContent.trim()"):
        """The JavaScript `expression` for each visible element `e` that matches."""
        return self.driver.execute_script(f"{_FIND} return found.map(e => {expression});", selector)

    def wait(self, selector, holds=bool, expression="e.textContent.trim()"):
        """What `each` gives, once it holds."""
        seen = []

        def ready(_):
            seen[:] = self.each(selector, expression)
            return holds(seen)

        try:
            WebDriverWait(self.driver, 60, 0.2).until(ready)
        except Exception as error:
            raise AssertionError(f"{selector} gives {str(seen)[:2000]}") from error
        return seen

    def close(self):
        self.driver.quit()
