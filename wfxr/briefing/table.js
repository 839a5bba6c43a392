// Search and sorting for the table of fires. The page reads as well without them.
// A link may lead into a folded part.
function unfold() {
  const part = document.getElementById(location.hash.slice(1))?.closest("details");
  if (part && !part.open) { part.open = true; part.scrollIntoView(); }
}
addEventListener("hashchange", unfold);
unfold();

// Text as it is typed in a hurry: with no capitals, accents or punctuation.
const LETTERS = { ø: "o", ł: "l", đ: "d", ð: "d", ı: "i", ß: "ss", æ: "ae", œ: "oe", þ: "th" };
const plain = text => text.toLowerCase().normalize("NFD").replace(/[\p{M}'’‘ʻ]/gu, "")
  .replace(/./g, letter => LETTERS[letter] ?? letter).replace(/[^\p{L}\p{N}]+/gu, " ")
  .replace(/\bst (?=\S)/g, "saint ").trim();

const table = document.getElementById("fires");
if (table) {
  const body = table.tBodies[0], rows = [...body.rows], search = document.getElementById("search");
  const found = document.getElementById("found");
  search.parentElement.hidden = false;
  let index;  // made at the first search
  search.oninput = () => {
    index ??= rows.map(row => ({
      row, title: plain(row.cells[1].textContent),
      towns: row.dataset.towns.split("|").map(name => [name, plain(name)]),
    }));
    // "Calistoga, CA" finds a town by the part before its comma.
    const wanted = plain(search.value), town = plain(search.value.split(",")[0]);
    for (const { row, title, towns } of index) {
      const near = town && !title.includes(wanted) ? towns.find(([, key]) => key.includes(town)) : null;
      row.hidden = !near && !title.includes(wanted);
      if (near) row.cells[1].dataset.near = near[0]; else delete row.cells[1].dataset.near;
    }
    table.classList.toggle("searched", wanted !== "");
    found.textContent = wanted ? `${rows.filter(row => !row.hidden).length} of ${rows.length}` : "";
  };
  // A link to a row that the search hides ends the search.
  addEventListener("hashchange", () => {
    const row = rows.find(row => row.hidden && `#${row.id}` === location.hash);
    if (row) { search.value = ""; search.oninput(); row.scrollIntoView(); }
  });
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
