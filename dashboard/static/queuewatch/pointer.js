// Small responses to the pointer: chart values, ticking and closing letters, and confirmations.

const clock = new Intl.DateTimeFormat("en", {
  month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23",
});

document.addEventListener("pointermove", (event) => {
  const hovered = event.target.closest?.(".plot");
  for (const plot of document.querySelectorAll(".plot")) {
    const output = plot.parentElement.querySelector("output");
    output.value = "";
    if (!hovered) continue;
    const box = hovered.getBoundingClientRect();
    const [start, step, values] = JSON.parse(plot.dataset.hover);
    const column = Math.floor(((event.clientX - box.left) / box.width) * values.length);
    if (!(column in values)) continue;
    output.value = `${clock.format((start + column * step) * 1000)} · ${values[column] ?? "not known"}`;
    for (const end of ["x1", "x2"]) {
      plot.querySelector(".cursor").setAttribute(end, `${((column + 0.5) * 100) / values.length}%`);
    }
  }
});

document.addEventListener("change", ({ target }) => {
  if (!target.matches("[data-tick-all]")) return;
  for (const box of target.closest("table").querySelectorAll("[name=letter]")) box.checked = target.checked;
});

document.addEventListener("click", (event) => {
  const question = event.target.closest?.("[data-confirm]")?.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

// Another destination is previewed before it can be confirmed.
document.addEventListener("change", ({ target }) => target.dataset.shows && document.querySelector(target.dataset.shows).click());

// A confirming button always says how many letters it acts on.
document.addEventListener("input", ({ target }) => {
  const label = document.querySelector(`[data-counts="#${target.id}"] span`);
  if (!label) return;
  label.dataset.all ??= label.textContent;
  label.textContent = target.value.trim() ? `the first ${target.value.trim()}` : label.dataset.all;
});

document.addEventListener("click", ({ target }) => {
  if (!target.matches?.("[data-close]")) return;
  const address = new URL(location);
  address.searchParams.delete("open");
  history.replaceState(history.state, "", address);
  Object.assign(target.closest("aside"), { hidden: true, innerHTML: "" });
});
