// Reading and zooming the charts, by pointer or keyboard. They share one cursor.

const LEAST_DRAG_PIXELS = 8; // Less is a click.
const KEY_STEPS = 60; // Arrow presses from one edge to the other.
const clock = new Intl.DateTimeFormat("en", {
  month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23",
});

// These two are times, so that they stay on their moments when an update shifts the chart.
let cursor = null, anchor = null;
let active = null, pointerX = null, pressedX = null;

function read(plot) {
  const [start, step, values, events] = JSON.parse(plot.dataset.hover);
  const columnOf = (time) => Math.min(Math.max(Math.floor((time - start) / step), 0), values.length - 1);
  return { start, step, values, events, columnOf, timeOf: (time) => start + columnOf(time) * step };
}

function timeAt(plot, x) {
  const { start, step, values, timeOf } = read(plot), box = plot.getBoundingClientRect();
  return timeOf(start + ((x - box.left) / box.width) * values.length * step);
}

function element(tag, textContent, className = "") {
  return Object.assign(document.createElement(tag), { textContent, className });
}

function draw() {
  for (const plot of document.querySelectorAll(".plot")) {
    const bar = plot.querySelector(".cursor"), tip = plot.querySelector("output");
    bar.hidden = tip.hidden = cursor === null;
    if (cursor === null) continue;
    const { start, step, values, events, columnOf } = read(plot);
    const column = columnOf(cursor), [first, last] = [column, columnOf(anchor ?? cursor)].sort((a, b) => a - b);
    const percent = (columns) => `${(columns * 100) / values.length}%`, time = (columns) => start + columns * step;
    const [from, until] = [time(first), time(last + 1)];
    const during = events.filter(([, , began, ended]) => began < until && ended >= from).slice(0, 3);
    const lines = [
      element("b", values[column] ?? "Not known"),
      element("span", anchor === null ? clock.format(from * 1000) : clock.formatRange(from * 1000, until * 1000), "hint"),
      ...during.map(([kind, label]) => element("span", label, `key ${kind}`)),
    ];
    Object.assign(bar.style, anchor === null ? { left: percent(column + 0.5), width: 0 } : { left: percent(first), width: percent(last + 1 - first) });
    const isLate = column > values.length / 2;
    Object.assign(tip.style, { left: isLate ? "" : percent(column + 1), right: isLate ? percent(values.length - column) : "" });
    tip.ariaLive = plot === active && pointerX === null ? "polite" : "off";
    if (tip.textContent !== lines.map((line) => line.textContent).join("")) tip.replaceChildren(...lines);
  }
}

function clear() {
  cursor = anchor = active = pointerX = pressedX = null;
  draw();
}

function zoom() {
  const [start, end] = [Math.min(anchor, cursor), Math.max(anchor, cursor) + read(active).step];
  location.search = new URLSearchParams({ start, end });
}

function follow(plot, event) {
  [active, pointerX, cursor] = [plot, event.clientX, timeAt(plot, event.clientX)];
  anchor = pressedX !== null && Math.abs(pointerX - pressedX) >= LEAST_DRAG_PIXELS ? timeAt(plot, pressedX) : null;
  draw();
}

document.addEventListener("pointerdown", (event) => {
  const plot = event.target.closest?.(".plot");
  if (!plot || event.button) return cursor === null || clear();
  plot.setPointerCapture(event.pointerId);
  pressedX = event.clientX;
  follow(plot, event);
});

document.addEventListener("pointermove", (event) => {
  const plot = event.target.closest?.(".plot");
  if (plot) follow(plot, event);
  else if (pointerX !== null) clear();
});

document.addEventListener("pointerup", () => {
  if (pressedX !== null && anchor !== null) zoom();
  pressedX = null;
});

document.addEventListener("pointercancel", clear);
document.addEventListener("focusout", ({ target }) => target === active && pointerX === null && clear());

document.addEventListener("keydown", (event) => {
  const plot = event.target.closest?.(".plot");
  if (!plot || event.ctrlKey || event.metaKey || event.altKey) return;
  const { step, values, timeOf } = read(plot), stride = step * Math.ceil(values.length / KEY_STEPS);
  const move = { ArrowLeft: -stride, ArrowRight: stride, Home: -Infinity, End: Infinity }[event.key];
  if (move) {
    const from = cursor ?? timeOf(Infinity);
    [active, pointerX, anchor, cursor] = [plot, null, event.shiftKey ? (anchor ?? from) : null, timeOf(from + move)];
    draw();
  } else if (event.key === "Enter" && anchor !== null) {
    sessionStorage.chart = [...document.querySelectorAll(".plot")].indexOf(plot);
    zoom();
  } else if (event.key === "-") {
    sessionStorage.chart = [...document.querySelectorAll(".plot")].indexOf(plot);
    location.search = document.getElementById("charts").dataset.wider;
  } else if (event.key === "Escape") clear();
  else return;
  event.preventDefault();
});

document.addEventListener("queuewatch:updated", () => {
  if (pointerX !== null && anchor === null) cursor = timeAt(active, pointerX);
  draw();
});

// A zoom by keyboard loads a new page, where the keys go on working.
document.querySelectorAll(".plot")[sessionStorage.chart]?.focus();
delete sessionStorage.chart;
