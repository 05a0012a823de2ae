"""Headless Chromium and Firefox, kept off the network, and the steps that a user takes in them."""

import os
import re
import shutil

PATIENCE = 60_000  # milliseconds; a busy machine may be slow to train

BROWSERS = ["chromium", "firefox-esr"]

_CHROMIUM_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
_FIREFOX_OFFLINE = {
    "app.normandy.enabled": False,
    "app.update.auto": False,
    "browser.region.network.url": "",
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.systemAddon.update.enabled": False,
    "network.captive-portal-service.enabled": False,
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "toolkit.telemetry.enabled": False,
    "toolkit.telemetry.unified": False,
}


def launch(playwright, name, downloads):
    common = {"executable_path": shutil.which(name), "downloads_path": downloads}
    if name == "chromium":
        return playwright.chromium.launch(args=_CHROMIUM_OFFLINE, **common)
    return playwright.firefox.launch(
        channel="moz-firefox",  # which drives an unpatched Firefox, by WebDriver BiDi
        firefox_user_prefs=_FIREFOX_OFFLINE,
        env=os.environ | {"MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1"},
        **common,
    )


class Console:
    """A tab on a server's console, which notes whatever a page should never do."""

    def __init__(self, page, server):
        self.page, self.server, self.faults = page, server, []
        self.expected_statuses = set()  # the browser logs each refusal as an error
        self.expected_faults = []  # as patterns
        page.set_default_timeout(PATIENCE)
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("console", self._check_message)
        page.on("request", self._check_origin)

    def _check_message(self, message):
        is_expected = any(f"status of {s} " in message.text for s in self.expected_statuses)
        if message.type in ("error", "warning") and not is_expected:
            self.faults.append(message.text)

    def _check_origin(self, request):
        if not request.url.removeprefix("blob:").startswith(f"{self.server.url}/"):
            self.faults.append(f"requested {request.url}")

    def unexpected_faults(self):
        patterns = self.expected_faults
        return [fault for fault in self.faults if not any(re.search(p, fault) for p in patterns)]

    def open(self, route=""):
        self.page.goto(f"{self.server.url}/#/{route}")
        return self.page

    def press(self, label, within="main"):
        self.page.locator(within).get_by_role("button", name=label, exact=True).click()

    def fill(self, **values):
        for name, value in values.items():
            field = self.page.locator(f"[name={name}]:visible")
            # Emptied first, since filling in a number adds to it in Firefox.
            is_list = field.evaluate("field => (field.value = '', field.localName == 'select')")
            (field.select_option if is_list else field.fill)(str(value))

    def submit(self, label, **values):
        """Fills in the dialog that is opening, and sends it."""
        self.dialog.wait_for()
        self.fill(**values)
        self.press(label, "dialog[open]")

    def choose(self, path):
        self.dialog.get_by_label("File", exact=True).set_input_files(path)

    def upload(self, path, **options):
        """From an index's overview."""
        self.press("Upload")
        self.choose(path)
        if options:
            self.dialog.get_by_text("How to read it").click()
        self.submit("Upload", **options)

    def enter_key(self, key):
        self.dialog.get_by_label("API key").fill(key)
        self.page.keyboard.press("Enter")

    def tile(self, name):
        return self.page.locator(".tile", has=self.page.get_by_text(name, exact=True))

    def ids(self, table):
        return self.page.get_by_role("table", name=table).locator(".id")

    def pasted(self):
        """What is on the clipboard, by way of a box that is added to the page."""
        self.page.evaluate("document.body.append(document.createElement('textarea'))")
        (box := self.page.locator("body > textarea")).press("Control+v")
        return box.input_value()

    @property
    def dialog(self):
        """The open one. One that has closed may stay in the page until the next frame."""
        return self.page.locator("dialog[open]")

    @property
    def alert(self):
        return self.page.get_by_role("alert")
