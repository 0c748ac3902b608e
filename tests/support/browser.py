"""The Chromium launcher, browser profiles and the page object of the web UI."""

import json
import os
import re
import shutil
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

AXE_PATH = Path(__file__).parents[2] / "web/node_modules/axe-core/axe.min.js"
DESKTOP = {"width": 1440, "height": 900}
PHONE = {"width": 390, "height": 844}
# Playwright adds most of these itself. Debian's launcher turns some of them back on.
_OFFLINE_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-sync",
    "--no-pings",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]
_DISABLED_FEATURES = (
    # Each context would start a renderer for the toolbar, which costs more CPU than a blank page.
    "InitialWebUI,PreloadTopChromeWebUI,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,"
    "WebUIOmniboxPopup,WebUIReloadButton,"
    # Playwright's own list, because Chromium reads only the last --disable-features.
    "AimEnabled,AvoidCorsURLLoaderRestartOnRedirect,AvoidUnnecessaryBeforeUnloadCheckSync,"
    "DestroyProfileOnBrowserClose,HttpsFirstBalancedModeAutoEnable,HttpsUpgrades,LensOverlay,"
    "MediaRouter,NetworkTimeServiceQuerying,OptimizationHints,PaintHolding,PreconnectToSearch,"
    "SuppressFullscreenFromUnfocusedView,ThirdPartyStoragePartitioning"
)
_REPORT_VIOLATIONS = """addEventListener("securitypolicyviolation", (event) =>
    reportError(new Error(`Policy: ${event.violatedDirective} ${event.blockedURI}`)))"""

expect.set_options(timeout=30_000)  # Only a failing test reaches this timeout.


@contextmanager
def launch_chromium(program_names=("chromium",)):
    """Launch CHROMIUM, else the first of `program_names` on the PATH, else Playwright's build."""
    with sync_playwright() as playwright:
        installed_paths = filter(None, map(shutil.which, program_names))
        path = os.environ.get("CHROMIUM") or next(installed_paths, None)
        arguments = [*_OFFLINE_FLAGS, f"--disable-features={_DISABLED_FEATURES}"]
        arguments.append("--js-flags=--expose-gc")
        browser = playwright.chromium.launch(executable_path=path, args=arguments)
        yield browser
        browser.close()


class BrowserProfile:
    """A browser context signed in to a lab. Its tabs share cookies, storage and workers."""

    def __init__(self, browser, lab, *, token=None, url=None, signed_in=True, **options):
        self.url = url or lab.url
        self.page_errors = []
        self.context = browser.new_context(base_url=self.url, **{"viewport": DESKTOP} | options)
        if signed_in:
            form = {"token": token or lab.token}
            assert self.context.request.post("/sign-in", form=form, max_redirects=0).status == 303
        self.context.add_init_script(_REPORT_VIOLATIONS)
        self.context.on("weberror", lambda event: self.page_errors.append(event.error))

    def open_tab(self, target="/"):
        """Open a new tab at `target`, which is a path or a session."""
        page = self.context.new_page()
        page.goto(target if isinstance(target, str) else f"/s/{target['id']}")
        return Tab(page)

    def close(self):
        self.context.close()
        assert not self.page_errors


class Tab:
    """The page object for one tab. Pane numbers start at 1, as in the UI."""

    def __init__(self, page):
        self.page = page
        self.prompt = page.get_by_role("textbox", name="Prompt", exact=True)
        self.rows = page.locator(".row")
        self.panes = page.locator(".pane-header")
        self.dialog = page.locator(".dialog").last

    def get_button(self, name, within=None):
        return (within or self.page).get_by_role("button", name=name, exact=True)

    def submit_prompt(self, text):
        self.prompt.fill(text)
        self.prompt.press("Enter")
        expect(self.prompt).to_have_value("")

    def run_prompt(self, text):
        """Submit a prompt and wait until its answers have finished."""
        row_count = self.rows.count()
        self.submit_prompt(text)
        expect(self.rows).to_have_count(row_count + 1)
        self.wait_until_idle()

    def wait_until_idle(self):
        expect(self.get_button("Stop")).to_have_count(0)

    def get_pane(self, number):
        return self.panes.nth(number - 1)

    def get_cell(self, pane=1, row=-1):
        return self.rows.nth(row).get_by_role("article", name=re.compile(f"^Pane {pane},"))

    def get_answer(self, pane=1, row=-1):
        return self.get_cell(pane, row).locator("> .markdown")

    def select_menu_item(self, menu_button, item):
        menu_button.click()
        self.page.get_by_role("menuitem", name=item, exact=True).click()
        expect(self.page.get_by_role("menu")).to_have_count(0)

    def run_pane_action(self, number, item):
        self.select_menu_item(self.get_button("Pane actions", self.get_pane(number)), item)

    def run_session_action(self, item):
        self.select_menu_item(self.get_button("Session actions"), item)

    def select_first_match(self, query):
        """Type `query` into the open palette or picker, and select the first match."""
        self.page.locator("input[role=combobox]").last.fill(query)
        expect(self.page.locator("[role=option][data-highlighted]")).to_have_count(1)
        self.page.keyboard.press("Enter")

    def run_command(self, query):
        self.page.keyboard.press("ControlOrMeta+k")
        expect(self.page.get_by_role("dialog", name="Commands")).to_be_visible()
        self.select_first_match(query)
        expect(self.page.get_by_role("dialog", name="Commands")).to_have_count(0)

    def find_accessibility_violations(self):
        """Return the serious and critical axe-core violations in the current page."""
        if not self.page.evaluate("'axe' in window"):
            self.page.evaluate(f"(() => {{ {AXE_PATH.read_text()} }})(), null")
        results = self.page.evaluate("axe.run({ resultTypes: ['violations'], preload: false })")
        return [
            f"{rule['id']}: {json.dumps(node['html'][:200])} {node['failureSummary']}"
            for rule in results["violations"]
            for node in rule["nodes"]
            if rule["impact"] in {"serious", "critical"}
        ]
