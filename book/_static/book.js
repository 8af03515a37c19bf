// Sphinx marks a search's words on the page that it opens. Single letters, as in "T = 1/N", would freeze the page.
try {
  const words = (localStorage.getItem("sphinx_highlight_terms") ?? "").split(" ");
  localStorage.setItem("sphinx_highlight_terms", words.filter((word) => word.length > 2).join(" "));
} catch {
  // Where storage is blocked, Sphinx has stored nothing either.
}
