// Sphinx marks a search's words on the page that it opens. Single letters, as in "T = 1/N", would freeze the page.
try {
  const words = (localStorage.getItem("sphinx_highlight_terms") ?? "").split(" ");
  localStorage.setItem("sphinx_highlight_terms", words.filter((word) => word.length > 2).join(" "));
} catch {
  // Where storage is blocked, Sphinx has stored nothing either.
}

// A phone draws no scroll bar, so a table or a listing that is cut off says so.
addEventListener("load", () => {
  const scrolls = (box) => ["auto", "scroll"].includes(getComputedStyle(box).overflowX);
  for (const wide of document.querySelectorAll("article table, article .highlight pre")) {
    let box = wide;
    while (box && !scrolls(box)) box = box.parentElement;
    if (!box) continue;
    const hint = Object.assign(document.createElement("p"), {
      className: "scroll-hint",
      textContent: "scrolls sideways →",
      hidden: true,
    });
    wide.before(hint);
    new ResizeObserver(() => (hint.hidden = box.scrollWidth <= box.clientWidth + 2)).observe(box);
  }
});

function saveAs(name, text) {
  Object.assign(document.createElement("a"), { download: name, href: URL.createObjectURL(new Blob([text])) }).click();
}

addEventListener("DOMContentLoaded", () => {
  for (const link of document.querySelectorAll("a.btn-download-source-button[href$='.ipynb']")) {
    link.download = "";
    if (location.protocol !== "file:") continue;
    link.addEventListener("click", (event) => {
      event.preventDefault();
      document.head.append(Object.assign(document.createElement("script"), { src: `${link.href}.js` }));
    });
  }

  // On a phone, book.css turns the rows of a wide table of words into cards, in which each cell needs its heading.
  for (const table of document.querySelectorAll("table.results:has(.holds, .fails, .inconclusive), article table.table")) {
    const headings = [...(table.tHead?.rows[0].cells ?? [])].map((cell) => cell.textContent.trim());
    if (headings.length < 3) continue;
    table.classList.add("cards");
    const naming = headings[0] === "#" ? 2 : 1; // so many cells say what a row is about
    for (const cell of table.querySelectorAll("td")) {
      if (cell.cellIndex >= naming && cell.textContent.trim()) cell.dataset.heading = headings[cell.cellIndex];
    }
  }

  document.querySelector(".bd-sidebar-secondary")?.addEventListener("click", ({ target }) => {
    if (target.closest("a")) document.getElementById("pst-secondary-sidebar-checkbox").checked = false;
  });
});

// This runs before Sphinx's search does.
document.addEventListener("DOMContentLoaded", () => {
  if (typeof Search === "undefined") return;
  const { htmlToText, query, _performSearch } = Search;

  // A result's snippet comes from the article's prose, and not from its buttons, code or formulas.
  Search.htmlToText = (html, anchor) => {
    const page = new DOMParser().parseFromString(html, "text/html");
    for (const part of page.querySelectorAll(".math, .cell")) part.remove();
    return htmlToText(page.documentElement.outerHTML, anchor || "article");
  };

  Search.query = (words) => query(words.replace(/\s*=\s*/g, " = ")); // as the glossary spells "T = 1/N"

  // Sphinx ignores numbers. So a heading that names the figure or table that was asked for goes first, which is last in its list.
  Search._performSearch = (words, ...rest) => {
    const results = _performSearch(words, ...rest);
    const [, kind, number] = words.match(/^\s*(fig|tab)\w*\.?\s*(\d+)\s*$/i) ?? [];
    if (!kind) return results;
    const { alltitles, docnames, filenames, titles } = Search._index;
    const wanted = new RegExp(`\\b${kind}\\w* (\\d+(,| and) )*${number}\\b`, "i");
    const headings = Object.entries(alltitles).filter(([title]) => wanted.test(title));
    const found = headings.flatMap(([title, places]) =>
      places.map(([file, id]) => [docnames[file], `${titles[file]} > ${title}`, `#${id}`, null, 100, filenames[file]]));
    return [...results, ...found];
  };
});
