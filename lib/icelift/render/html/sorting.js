document.addEventListener("click", ({ target }) => {
  const head = target.closest("th button")?.parentElement;
  if (!head) return;
  const body = head.closest("table").tBodies[0];
  const sign = head.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  const cell = (row) => row.cells[head.cellIndex];
  const byText = new Intl.Collator(undefined, { numeric: true }).compare;
  const order = (a, b) =>
    "value" in a.dataset ? a.dataset.value - b.dataset.value : byText(a.textContent, b.textContent);
  for (const other of head.parentElement.cells) other.removeAttribute("aria-sort");
  head.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  for (const row of [...body.rows].sort((a, b) => sign * order(cell(a), cell(b)))) body.append(row);
});
