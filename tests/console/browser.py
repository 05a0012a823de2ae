"""Headless Chromium, kept off the network, and the steps that a user takes in it."""

import shutil

PATIENCE = 60_000  # milliseconds; a busy machine may be slow to train

_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def find_chromium():
    return shutil.which("chromium")


def launch(playwright):
    return playwright.chromium.launch(executable_path=find_chromium(), args=_OFFLINE)


class Console:
    """A tab on a server's console, which notes whatever a page should never do."""

    def __init__(self, page, server):
        self.page, self.server, self.faults = page, server, []
        self.expected_statuses = set()  # the browser logs each refusal as an error
        page.set_default_timeout(PATIENCE)
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("console", self._check_message)
        page.on("request", self._check_origin)

    def _check_message(self, message):
        is_expected = any(f"status of {s} " in message.text for s in self.expected_statuses)
        if message.type in ("error", "warning") and not is_expected:
            self.faults.append(message.text)

    def _check_origin(self, request):
        if not request.url.startswith(f"{self.server.url}/"):
            self.faults.append(f"requested {request.url}")

    def open(self, route=""):
        self.page.goto(f"{self.server.url}/#/{route}")
        return self.page

    def press(self, label, within="main"):
        self.page.locator(within).get_by_role("button", name=label, exact=True).click()

    def fill(self, **values):
        for name, value in values.items():
            field = self.page.locator(f"[name={name}]:visible")
            is_list = field.evaluate("field => field.localName == 'select'")
            (field.select_option if is_list else field.fill)(str(value))

    def submit(self, label, **values):
        """Fills in the dialog that is opening, and sends it."""
        self.page.locator("dialog[open]").wait_for()
        self.fill(**values)
        self.press(label, "dialog[open]")

    def enter_key(self, key):
        self.page.get_by_label("API key").fill(key)
        self.page.keyboard.press("Enter")

    def tile(self, name):
        return self.page.locator(".tile", has=self.page.get_by_text(name, exact=True))

    def ids(self, table):
        return self.page.get_by_role("table", name=table).locator("a.id")

    @property
    def alert(self):
        return self.page.get_by_role("alert")
