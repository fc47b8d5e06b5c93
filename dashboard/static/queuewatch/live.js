// Applies the socket's updates without disturbing the viewer.

// While a table is in use its rows keep their places, and only their contents change.
const IN_USE = "[data-steady]:is(:hover, :has(:checked, :focus-visible))";
const waiting = new Map(); // By id, each part's latest update that is not yet shown in full.
let source, isPressed, tablesInUse;

const ids = (elements) => [...elements].map((element) => element.id).join();
const announce = (what) => document.dispatchEvent(new Event(`queuewatch:${what}`));

function keepOrder(shown, incoming) {
  if (!incoming || ids(incoming.children) === ids(shown.children)) return false;
  const rows = new Map([...incoming.children].map((row) => [row.id, row]));
  incoming.replaceChildren(...[...shown.children].map((row) => rows.get(row.id) ?? left(row)));
  return true;
}

function left(row) {
  const copy = row.cloneNode(true);
  copy.classList.add("left");
  return copy;
}

// A notice that comes or goes above the pointer would move what is under it. The page scrolls or pads to make up.
function keepUnderPointer(change) {
  const { style } = document.querySelector("main");
  const held = document.querySelector("main :is(tbody tr, .plot, button, .button):hover");
  const top = held?.getBoundingClientRect().top;
  const moved = () => (held?.isConnected ? Math.round(held.getBoundingClientRect().top - top) : 0);
  if (!held) style.marginTop = "";
  change();
  if (!moved()) return;
  document.body.style.minHeight = `${scrollY + innerHeight + moved()}px`;
  scrollBy(0, moved());
  if (moved() < 0) style.marginTop = `${(parseFloat(style.marginTop) || 0) - moved()}px`;
}

function apply() {
  if (isPressed || !waiting.size || !source.isConnected) return; // Nothing changes during a click or a drag.
  const update = document.createElement("template");
  update.innerHTML = [...waiting.values()].join("");
  const inUse = [...document.querySelectorAll(IN_USE)];
  const isHolding = inUse.filter((shown) => keepOrder(shown, update.content.getElementById(shown.id))).length > 0;
  tablesInUse = ids(inUse);
  for (const id of waiting.keys()) if (id !== "part" || !isHolding) waiting.delete(id);
  for (const element of update.content.children) element.setAttribute("hx-swap-oob", "outerMorph");
  keepUnderPointer(() => htmx.swap({ sourceElement: source, target: source, swap: "none", text: update.innerHTML }));
  document.body.classList.toggle("holding", isHolding);
  announce("updated");
}

document.addEventListener("htmx:before:ws:message", (event) => {
  event.preventDefault();
  if (!source?.isConnected) waiting.clear(); // They were for an earlier filter.
  source = document.getElementById("live");
  const update = document.createElement("template");
  update.innerHTML = event.detail.message.text;
  for (const part of update.content.children) waiting.set(part.id, part.outerHTML);
  announce("received");
  apply();
});

for (const type of ["pointerover", "change", "focusin", "focusout"]) {
  // Once the focus has arrived where it is going.
  document.addEventListener(type, () => setTimeout(() => ids(document.querySelectorAll(IN_USE)) !== tablesInUse && apply()));
}

for (const type of ["pointerdown", "pointermove", "pointerup", "pointercancel"]) {
  document.addEventListener(type, (event) => {
    const wasPressed = isPressed;
    isPressed = event.buttons === 1 && type !== "pointercancel" && !event.target.closest?.("select");
    if (wasPressed && !isPressed) setTimeout(apply); // After the click.
  });
}
