// Search and sorting for the table of fires. The page reads as well without them.
const table = document.getElementById("fires");
if (table) {
  const body = table.tBodies[0], rows = [...body.rows], search = document.getElementById("search");
  const found = document.getElementById("found");
  search.parentElement.hidden = false;
  search.oninput = () => {
    const wanted = search.value.trim().toLowerCase();
    for (const row of rows) row.hidden = !row.cells[1].textContent.toLowerCase().includes(wanted);
    found.textContent = wanted ? `${rows.filter(row => !row.hidden).length} of ${rows.length}` : "";
  };
  [...table.tHead.rows[0].cells].forEach((header, column, headers) => {
    const key = row => row.cells[column].dataset.v ?? row.cells[column].textContent.trim();
    const button = document.createElement("button");
    button.append(...header.childNodes);
    header.append(button);
    button.onclick = () => {
      const first = "largestFirst" in header.dataset ? "descending" : "ascending";
      const other = first === "ascending" ? "descending" : "ascending";
      const order = header.ariaSort === first ? other : first, sign = order === "ascending" ? 1 : -1;
      for (const each of headers) each.ariaSort = each === header ? order : null;
      const compare = (a, b) => isNaN(a - b) ? a.localeCompare(b) : a - b;
      body.append(...[...rows].sort((a, b) => sign * compare(key(a), key(b))));
    };
  });
}
