// Keeps a page up to date, tells the server the time zone, and shows that something is loading.
// Every job can be done without it.

const REFRESH_MS = 2000;
const HIDDEN_REFRESH_MS = 15000;
const root = document.documentElement;

/** Returns whether the page is being loaded again, in the right zone. @returns {boolean} */
function tellZone() {
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const isTold = () => document.cookie.split("; ").includes(`toolgate-zone=${zone}`);
  if (isTold()) return false;
  document.cookie = `toolgate-zone=${zone}; path=/console/; max-age=31536000; samesite=lax`;
  const isWrong = root.dataset.zone !== undefined && root.dataset.zone !== zone && isTold();
  if (isWrong) location.reload();
  return isWrong;
}

/** @returns {void} */
function showRelativeTimes() {
  const format = new Intl.RelativeTimeFormat("en", { style: "short" });
  for (const element of document.querySelectorAll("[data-relative]")) {
    const minutes = (Date.parse(element.getAttribute("data-relative") ?? "") - Date.now()) / 60000;
    let text = format.format(Math.round(minutes / 1440), "day");
    if (Math.abs(minutes) < 1) text = minutes > 0 ? "in under a minute" : "just now";
    else if (Math.abs(minutes) < 90) text = format.format(Math.round(minutes), "minute");
    else if (Math.abs(minutes) < 2880) text = format.format(Math.round(minutes / 60), "hour");
    // A screen reader would otherwise read out each change within a status.
    element.setAttribute("aria-hidden", "true");
    element.textContent = ` (${text})`;
  }
}

/**
 * Unlike `fetch`, this parses the page without a sink that the security policy forbids.
 * @param {string} address
 * @returns {Promise<XMLHttpRequest>}
 */
function load(address) {
  const request = new XMLHttpRequest();
  request.open("GET", address);
  request.setRequestHeader("toolgate-refresh", "1");
  request.responseType = "document";
  request.timeout = 15000;
  request.send();
  return new Promise((resolve) => request.addEventListener("loadend", () => resolve(request)));
}

/**
 * Keeps the focus, and what was unfolded.
 * @param {Element} region
 * @param {Element} fresh
 * @returns {void}
 */
function replaceContents(region, fresh) {
  const focused = region.contains(document.activeElement) ? document.activeElement : null;
  const unfolded = [...region.querySelectorAll("details[open]")].map((details) => details.id);
  /** @type {(element: Element) => boolean} */
  const isAlike = (element) =>
    element.tagName === focused?.tagName &&
    element.getAttribute("href") === focused.getAttribute("href");
  const place = [...region.querySelectorAll("a, summary")].filter(isAlike).findIndex((it) => it === focused);
  region.replaceChildren(...fresh.childNodes);
  for (const details of region.querySelectorAll("details")) details.open = unfolded.includes(details.id);
  const successor = [...region.querySelectorAll("a, summary")].filter(isAlike)[place];
  if (successor instanceof HTMLElement) successor.focus({ preventScroll: true });
}

/**
 * @param {string} source
 * @returns {Promise<void>}
 */
async function keepUpToDate(source) {
  // As the server wrote them, so that a note which is being typed is no change.
  const regions = new Map([...document.querySelectorAll("[data-live]")].map((it) => [it, it.innerHTML]));
  const pause = document.getElementById("pause");
  pause?.removeAttribute("hidden");
  pause?.addEventListener("click", () => (pause.ariaPressed = String(pause.ariaPressed !== "true")));
  for (;;) {
    await new Promise((resolve) => {
      setTimeout(resolve, document.hidden ? HIDDEN_REFRESH_MS : REFRESH_MS);
      document.onvisibilitychange = resolve;
    });
    if (pause?.ariaPressed === "true") continue;
    const answer = await load(source);
    if (root.classList.contains("is-loading")) continue;
    if ([403, 404].includes(answer.status)) return location.assign(source);
    const page = answer.status === 200 ? answer.responseXML : null;
    document.getElementById("offline")?.toggleAttribute("hidden", page !== null);
    if (!page) continue;
    // The sign-in has ended.
    if (page.documentElement.dataset.zone === undefined) return location.assign(answer.responseURL);
    document.title = page.title;
    for (const [region, written] of regions) {
      const fresh = page.getElementById(region.id);
      if (!fresh || fresh.innerHTML === written) continue;
      // Nobody is offered a decision on a page that was made without the arguments.
      if (fresh.querySelector("form") && !region.querySelector("form")) return location.assign(source);
      const isBeingCopied = pause && !getSelection()?.isCollapsed && getSelection()?.containsNode(region, true);
      if (isBeingCopied) continue;
      regions.set(region, fresh.innerHTML);
      replaceContents(region, fresh);
    }
    showRelativeTimes();
    if (!page.documentElement.dataset.source) return;
  }
}

/** @returns {void} */
function showLoading() {
  document.addEventListener("submit", (event) => {
    const form = /** @type {HTMLFormElement} */ (event.target);
    if (form.ariaBusy) event.preventDefault();
    form.ariaBusy = "true";
    root.classList.add("is-loading");
  });
  document.addEventListener("click", (event) => {
    const link = /** @type {Element} */ (event.target).closest("a[href^='/']:not([data-download])");
    const opensElsewhere = event.ctrlKey || event.metaKey || event.shiftKey || event.altKey;
    if (link && !opensElsewhere) root.classList.add("is-loading");
  });
  const stop = () => {
    root.classList.remove("is-loading");
    for (const form of document.forms) form.ariaBusy = null;
  };
  // After the back button, or a load that the person stopped.
  addEventListener("pageshow", (event) => event.persisted && stop());
  addEventListener("beforeunload", () => setTimeout(stop, 10000));
}

/** A search's address gets only the fields that count. @returns {void} */
function tidySearches() {
  for (const form of document.querySelectorAll("form")) {
    if (form.role !== "search") continue;
    form.addEventListener("formdata", ({ formData }) => {
      const period = String(formData.get("period"));
      for (const field of form.querySelectorAll("input, select")) {
        const name = field.getAttribute("name") ?? "";
        const periods = field.getAttribute("data-for")?.split(" ");
        if (formData.get(name) === "" || periods?.includes(period) === false) formData.delete(name);
      }
    });
  }
}

/** So that loading the page again does not confirm the change again. @returns {void} */
function forgetConfirmation() {
  const address = new URL(location.href);
  if (!address.searchParams.has("done")) return;
  address.searchParams.delete("done");
  history.replaceState(null, "", address);
}

/** A link back to a list keeps the list's filters. @returns {void} */
function keepFilters() {
  const back = document.querySelector("a.back");
  if (back instanceof HTMLAnchorElement && document.referrer.startsWith(`${back.href}?`)) back.href = document.referrer;
}

if (!tellZone()) {
  if (root.dataset.source) void keepUpToDate(root.dataset.source);
  showRelativeTimes();
  setInterval(showRelativeTimes, 20000);
  showLoading();
  tidySearches();
  keepFilters();
  forgetConfirmation();
  document.querySelector("[data-if-insecure]")?.toggleAttribute("hidden", isSecureContext);
  const form = document.querySelector("[data-submit-at-once]");
  if (form instanceof HTMLFormElement) form.requestSubmit();
}
