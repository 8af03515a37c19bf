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
