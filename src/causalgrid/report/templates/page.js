// What every page does: links, print, downloads, phones and terms. All text is set as text.
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

function add(parent, tag, attributes = {}, text = "") {
  const isDrawn = tag === "svg" || parent instanceof SVGElement;
  const child = isDrawn
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) child.setAttribute(name, value);
  child.textContent = text;
  return parent.appendChild(child);
}

// A link opens the folds that hide its target.
function reveal(hash) {
  const target = document.getElementById(hash.slice(1));
  if (target?.id === "terms") target.querySelector("details").open = true;
  for (let fold = target?.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
  return target;
}
document.addEventListener("click", ({ target }) => {
  const link = target.closest("a[href^='#']"), menu = document.querySelector("nav details");
  if (link) reveal(link.getAttribute("href"));
  if (menu && (link || !menu.contains(target))) menu.open = false;
});
document.addEventListener("keydown", ({ key }) => {
  if (key === "Escape") all("nav details").forEach((menu) => (menu.open = false));
});
reveal(location.hash)?.scrollIntoView();

let foldedBeforePrint = [];
addEventListener("beforeprint", () => {
  foldedBeforePrint = all("main details:not([open])");
  foldedBeforePrint.forEach((fold) => (fold.open = true));
});
addEventListener("afterprint", () => foldedBeforePrint.forEach((fold) => (fold.open = false)));

for (const figure of all("figure")) {
  const image = figure.querySelector("img");
  figure.querySelector("[data-png]").href = image.getAttribute("src");
  // One that did not fit in the page is missing if the page travels alone.
  const tell = () => image.parentElement.replaceChildren(`This figure is the file ${decodeURI(image.getAttribute("src"))}, which is not beside the page.`);
  image.onerror = tell;
  if (image.complete && !image.naturalWidth) tell();
  // A phone shows the right half of a wide figure under its left.
  if (figure.matches(".halves")) {
    const half = add(image.parentElement, "div", { class: "half", "aria-hidden": true });
    half.style.backgroundImage = `url("${image.getAttribute("src")}")`;
    figure.style.setProperty("--half", image.getAttribute("width") / 2 / image.getAttribute("height"));
  }
}

// Each term is marked where a reader first meets it. One in a fold may never be met, so the next is marked too.
{
  const terms = all("#terms [data-pattern]").map((entry) => ({
    entry,
    pattern: new RegExp(`(?<![\\w'-])(${entry.dataset.pattern})(?![\\w-])`, "i"),
    meaning: entry.querySelector("dd").textContent,
  }));
  const walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  const texts = [];
  while (walker.nextNode()) {
    const parent = walker.currentNode.parentElement;
    const isProse = parent.closest("p, figcaption, li, tbody th, .note") && !parent.closest("a, b, code, summary, .downloads, .explorer, #methods li");
    // A row that is headed by one word is a variable's, outside the tables of estimates.
    const isName = parent.matches("section tbody th") && !/\s/.test(parent.textContent);
    if (isProse && !isName && walker.currentNode.data.trim()) texts.push(walker.currentNode);
  }
  while (texts.length) {
    const text = texts.shift(), isFolded = Boolean(text.parentElement.closest("details:not([open])"));
    const [first] = terms
      .filter((term) => !term.isMet && !(isFolded && term.isUsed))
      .map((term) => ({ term, found: term.pattern.exec(text.data) }))
      .filter(({ found }) => found)
      .sort((a, b) => a.found.index - b.found.index);
    if (!first) continue;
    const words = text.splitText(first.found.index);
    texts.unshift(words.splitText(first.found[0].length));
    const mark = add(text.parentElement, "dfn", { tabindex: 0, "data-meaning": first.term.meaning, "aria-description": first.term.meaning }, words.data);
    words.replaceWith(mark);
    Object.assign(first.term, { isUsed: true, isMet: !isFolded });
  }
  for (const term of terms) if (!term.isUsed) term.entry.remove();
  // The meaning stands under its term, and within the window.
  for (const mark of all("dfn")) {
    mark.onmouseenter = mark.onfocus = () => {
      const beyond = mark.getBoundingClientRect().left + 300 - document.documentElement.clientWidth;
      mark.style.setProperty("--shift", `${-Math.max(0, beyond)}px`);
    };
  }
}
