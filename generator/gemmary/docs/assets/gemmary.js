// Filtering and sorting of the reference's tables. It listens on the document, since a theme may
// wrap the tables or swap pages without a reload.
(() => {
  const collator = new Intl.Collator(undefined, { numeric: true });

  function filter(input) {
    const words = input.value.toLowerCase().split(/\s+/).filter(Boolean);
    for (const row of input.nextElementSibling.querySelectorAll("tbody tr")) {
      const cells = [...row.cells].map((cell) => cell.textContent);
      const text = [...cells, row.querySelector("a")?.title].join(" ").toLowerCase();
      row.hidden = !words.every((word) => text.includes(word));
    }
  }

  function sort(heading) {
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    for (const other of heading.parentElement.cells) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    const body = heading.closest("table").tBodies[0];
    const key = (row) => row.cells[heading.cellIndex].textContent;
    body.append(...[...body.rows].sort((a, b) => sign * collator.compare(key(a), key(b))));
  }

  document.addEventListener("input", ({ target }) => {
    if (target.matches(".gemmary-filter")) filter(target);
  });
  document.addEventListener("click", ({ target }) => {
    if (target.matches(".gemmary-sortable th")) sort(target);
  });
})();
