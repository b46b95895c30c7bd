// Start the page, and draw it again whenever its address changes.

const SEARCH = /** @type {HTMLInputElement} */ (one("header input"));

/** Draw what the address says. What has the focus keeps it, although it may have been drawn anew. */
function show() {
  const focused = document.activeElement?.id;
  if (SEARCH.value !== field("q")) SEARCH.value = field("q");
  if (INDEX) {
    const view = searchedWords().length
      ? "explore"
      : ["explore", "details"].includes(field("view"))
        ? field("view")
        : "summary";
    for (const link of all("nav a")) {
      link.ariaCurrent = link.dataset.view === view ? "page" : null;
      one(`#${link.dataset.view}`).hidden = link.dataset.view !== view;
    }
    showGrids([]);
    if (view === "explore") showExplorer();
    if (view === "summary") showPreview();
  } else {
    showGrids(searchedWords());
  }
  fitTables();
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

/** Give the focus to the source line that was chosen, or else to the top of the explorer. */
function focusOnView() {
  const target = /** @type {HTMLElement | null} */ (
    document.querySelector(".sides .is-chosen") ?? document.querySelector("#explore h1")
  );
  if (target && !target.hasAttribute("tabindex")) target.tabIndex = -1;
  target?.focus();
}

SEARCH.addEventListener("input", () => {
  // Back undoes a search as a whole, and not letter by letter.
  go({ q: SEARCH.value, rows: null, sort: null }, Boolean(field("q")));
  scrollTo(0, 0);
});
addEventListener("popstate", () => {
  show();
  // The browser itself scrolls back to where the view was left.
  if (document.activeElement === document.body) all("#explore h1")[0]?.focus({ preventScroll: true });
});
// A link leads to another view, which starts at its top, or at the source line that was chosen.
addEventListener("click", (event) => {
  const link = /** @type {Element} */ (event.target).closest("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  history.pushState(null, "", link.getAttribute("href"));
  show();
  scrollTo(0, 0);
  if (!link.closest("nav")) focusOnView();
});
let drawnWidth = innerWidth;
addEventListener("resize", () => {
  if (innerWidth !== drawnWidth) show();
  drawnWidth = innerWidth;
});
show();
