// The page's socket: whether it is up, and keeping its updates from disturbing the viewer.

document.cookie = `queuewatch_zone=${Intl.DateTimeFormat().resolvedOptions().timeZone}; path=/; max-age=31536000; samesite=lax`;

const ACCESS_CHANGED = 4401;
const GRACE_MS = 1000; // Leaving a page closes its socket too, which is no cause for alarm.
let alarm, leaving;

function showConnection(up) {
  document.body.classList.toggle("connected", up);
  document.body.classList.toggle("disconnected", !up);
}

document.addEventListener("htmx:after:ws:connection", () => {
  clearTimeout(alarm);
  alarm = null;
  showConnection(true);
});

document.addEventListener("htmx:ws:close", ({ detail }) => {
  // The wait lets this page's own logout or change of password finish. A reload could post a form again.
  if (detail.code === ACCESS_CHANGED) leaving ??= setTimeout(() => location.replace(location.pathname + location.search), GRACE_MS);
  else if (detail.reason === "closed") alarm ??= setTimeout(() => showConnection(false), GRACE_MS);
});

const title = document.title;

function showFiring(totals) {
  if (totals) document.title = (Number(totals.dataset.firing) ? `(${totals.dataset.firing}) ` : "") + title;
}

showFiring(document.getElementById("totals"));

// While the pointer is over a table, or one of its rows is ticked, the rows keep their places and only their
// contents change. The update as it was sent is applied when that ends.
let deferred = null;

function keepSteady(shown, incoming) {
  const rows = new Map([...incoming.children].map((row) => [row.id, row]));
  if ([...rows.keys()].join() === [...shown.children].map((row) => row.id).join()) return false;
  incoming.replaceChildren(...[...shown.children].map((row) => rows.get(row.id) ?? left(row)));
  return true;
}

function left(row) {
  const copy = row.cloneNode(true);
  copy.classList.add("left");
  return copy;
}

function swap(text) {
  const source = document.getElementById("live");
  const update = document.createElement("template");
  update.innerHTML = text;
  showFiring(update.content.getElementById("totals"));
  const part = update.content.getElementById("part");
  if (part) {
    const sent = part.outerHTML;
    const shown = document.querySelector("[data-steady]:hover, [data-steady]:has(:checked)");
    const incoming = shown && update.content.getElementById(shown.id);
    deferred = incoming && keepSteady(shown, incoming) ? { source, sent } : null;
  }
  for (const element of update.content.children) element.setAttribute("hx-swap-oob", "outerMorph");
  htmx.swap({ sourceElement: source, target: source, swap: "none", text: update.innerHTML });
}

document.addEventListener("htmx:before:ws:message", (event) => {
  event.preventDefault();
  swap(event.detail.message.text);
});

for (const type of ["pointerover", "change"]) {
  document.addEventListener(type, () => {
    if (!deferred?.source.isConnected) return;
    if (!document.querySelector("[data-steady]:hover, [data-steady]:has(:checked)")) swap(deferred.sent);
  });
}
