"""A person at a real Chromium."""

import re
from urllib.parse import urlencode, urlsplit

from playwright.sync_api import expect

from harness import tools

PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}
AXE = tools.NODE_MODULES / "axe-core/axe.min.js"


class Person:
    """A browser of one's own. It notes all that a console's page must never do."""

    def __init__(self, context, origin):
        self.context, self.origin = context, origin
        self.page = context.new_page()
        self.offences = []
        self.page.on("request", self._check_request)
        self.page.on("pageerror", lambda error: self.offences.append(f"script: {error}"))
        self.page.on("dialog", self._note_dialog)
        self.page.on("console", self._check_message)

    def _check_request(self, request):
        is_ours = self.page.url.startswith(self.origin) and not request.is_navigation_request()
        if is_ours and not request.url.startswith(self.origin):
            self.offences.append(f"request: {request.url}")

    def _check_message(self, message):
        if re.search("Content.Security.Policy|Trusted", message.text):
            self.offences.append(message.text)

    def _note_dialog(self, dialog):
        self.offences.append(f"dialog: {dialog.message}")
        dialog.dismiss()

    def url(self, path="", **query):
        return f"{self.origin}/console/{path}" + (f"?{urlencode(query)}" if query else "")

    def open(self, path="", **query):
        return self.page.goto(self.url(path, **query))

    def sign_in(self, token):
        self.open()
        self.page.get_by_label("Operator's token").fill(token)
        self.press("Sign in with the token")
        expect(self.button("Sign out")).to_be_visible()
        return self

    def button(self, name):
        return self.page.get_by_role("button", name=name)

    def link(self, name):
        return self.page.get_by_role("link", name=name)

    def press(self, name):
        self.button(name).click()

    def row(self, *texts):
        rows = self.page.locator("tbody tr")
        for text in texts:
            rows = rows.filter(has_text=text)
        return rows

    def sees(self, *texts):
        for text in texts:
            expect(self.page.locator("main")).to_contain_text(text, use_inner_text=True)

    def post(self, path, form, headers=None, **query):
        """With this browser's cookies and its form token, and without a page's help."""
        token = self.page.locator("[name=form_token]").first.get_attribute("value")
        form = {"form_token": token} | form
        url = self.url(path, **query)
        return self.context.request.post(url, form=form, headers=headers, max_redirects=0)

    def faults(self):
        """What axe finds, of any impact, and whether the page is wider than its window."""
        self.page.evaluate(AXE.read_text())
        found = self.page.evaluate("axe.run({preload: false})")["violations"]
        faults = [(it["id"], it["impact"], it["nodes"][0]["html"]) for it in found]
        if (
            self.page.evaluate("document.documentElement.scrollWidth")
            > self.page.viewport_size["width"]
        ):
            faults.append("too wide")
        return [(urlsplit(self.page.url).path, fault) for fault in faults]

    def tab_to(self, target):
        """Presses Tab until `target` has the focus, which must show."""
        expect(target).to_be_visible()
        self.page.wait_for_load_state()
        for _ in range(150):
            if target.evaluate("it => it === document.activeElement"):
                assert target.evaluate("it => getComputedStyle(it).outlineStyle") != "none"
                return
            self.page.keyboard.press("Tab")
        raise AssertionError(f"the keyboard does not reach {target}")

    def activate(self, target):
        self.tab_to(target)
        self.page.keyboard.press("Enter")

    def type(self, label, text):
        self.tab_to(self.page.get_by_label(label).locator("visible=true").first)
        self.page.keyboard.type(text)
