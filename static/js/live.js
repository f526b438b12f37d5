// Applies what the page's socket sends, and says when that socket is down.

import { showTimes, zone } from "./times.js";

// Changes only what differs, so that focus, selection, scrolling and a click in progress all survive an update.
function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) return void (old.nodeValue = fresh.nodeValue);
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const wanted = new Set([...fresh.children].map((child) => child.id));
  for (const child of [...old.children]) if (child.id && !wanted.has(child.id)) child.remove();
  const known = new Map([...old.children].map((child) => [child.id, child]));
  let next = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    const match = child.id ? known.get(child.id) : next?.nodeName === child.nodeName && !next.id ? next : null;
    if (match && match === next) next = next.nextSibling;
    else old.insertBefore(match ?? child, next);
    if (match) morph(match, child);
  }
  while (next) {
    const spare = next;
    next = next.nextSibling;
    spare.remove();
  }
}

htmx.defineExtension("morph", {
  isInlineSwap: (style) => style === "morph",
  handleSwap(style, target, fragment) {
    if (style !== "morph") return false;
    showTimes(fragment);
    morph(target, fragment.firstElementChild);
    return [];
  },
});

// The zone goes in the address, because a first visit's socket can open before the browser has stored the cookie.
htmx.createWebSocket = (address) => {
  const url = new URL(address);
  url.searchParams.set("zone", zone);
  return new WebSocket(url);
};
htmx.config.wsReconnectDelay = (tries) => Math.min(250 * 2 ** tries, 4000) * (1 + Math.random() / 4);

const RECONNECTS = [1006, 1011, 1012, 1013]; // the closing codes after which htmx tries again
const CLOSED_BY_US = 1005;
const LONGEST_SILENCE = 20000; // the server sends something every five seconds
let leaving = false;
let silence;
let unapplied; // a form whose filters have not reached the server

function showConnection(up) {
  const pulse = document.getElementById("pulse");
  pulse.textContent = up ? "Live" : "Offline";
  pulse.className = `pulse ${up ? "good" : "warn"}`;
  document.getElementById("offline").hidden = up;
}

// A socket that is refused looks like one that could not connect. If we were signed out, trying again will not help.
async function reloadIfSignedOut() {
  const response = await fetch(location.href, { method: "HEAD", redirect: "manual" }).catch(() => null);
  if (response?.type === "opaqueredirect") location.reload();
}

addEventListener("beforeunload", () => (leaving = true));
addEventListener("pageshow", (event) => event.persisted && location.reload());
document.addEventListener("htmx:wsAfterMessage", ({ detail }) => {
  if (unapplied) htmx.trigger(unapplied, "retry");
  else showConnection(true);
  clearTimeout(silence);
  silence = setTimeout(() => {
    showConnection(false);
    detail.socketWrapper.reconnect();
  }, LONGEST_SILENCE);
});
document.addEventListener("htmx:wsClose", ({ detail: { event } }) => {
  if (leaving || event.code === CLOSED_BY_US) return;
  clearTimeout(silence);
  showConnection(false);
  if (RECONNECTS.includes(event.code)) return reloadIfSignedOut();
  // The server ended it, so what this viewer may see has changed. Only a fresh page can say how.
  setTimeout(() => location.reload(), event.code >= 4000 ? 0 : 3000);
});
document.addEventListener("htmx:configRequest", ({ detail }) => {
  for (const [name, value] of [...detail.formData]) if (!value) detail.formData.delete(name); // for a tidy address
});
for (const failure of ["htmx:sendError", "htmx:responseError", "htmx:timeout"]) {
  document.addEventListener(failure, ({ detail }) => {
    unapplied = detail.elt;
    showConnection(false);
  });
}
document.addEventListener("htmx:afterSwap", () => {
  unapplied = undefined;
  showTimes(document);
});

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, select")) {
    event.preventDefault();
    search.focus();
  }
  if (event.key === "Escape") document.querySelector(".account").open = false;
});
