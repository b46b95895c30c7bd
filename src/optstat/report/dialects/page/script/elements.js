"use strict";
// Make the elements of the page. Text only ever becomes a text node or an attribute, and never markup.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * Return a new element with these attributes and children. What is false, null or undefined is left out.
 * @param {string} tag
 * @param {Record<string, string | number | boolean | null | undefined>} attributes
 * @param {...Child} children
 */
function make(tag, attributes = {}, ...children) {
  const isDrawn = ["svg", "circle", "line"].includes(tag);
  const made = /** @type {HTMLElement} */ (
    isDrawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag)
  );
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value !== null && value !== undefined) made.setAttribute(name, String(value));
  }
  return fill(made, children);
}

/**
 * Give an element these children in place of those that it has.
 * @param {HTMLElement} parent
 * @param {Child[]} children
 */
function fill(parent, children) {
  parent.replaceChildren();
  for (const child of children) if (child) parent.append(child);
  return parent;
}

/**
 * Return the element that a selector finds, which must be there.
 * @param {string} selector
 * @param {ParentNode} within
 */
function one(selector, within = document) {
  return /** @type {HTMLElement} */ (within.querySelector(selector));
}

/**
 * Return all the elements that a selector finds.
 * @param {string} selector
 * @param {ParentNode} within
 */
function all(selector, within = document) {
  return /** @type {HTMLElement[]} */ ([...within.querySelectorAll(selector)]);
}

/** @type {Map<string, any>} */
const parsedData = new Map();

/**
 * Return the part of the page's data that has this name, or null. It is parsed when it is first needed.
 * @param {string} name
 */
function dataCalled(name) {
  if (!parsedData.has(name)) {
    parsedData.set(name, JSON.parse(document.getElementById(`data-${name}`)?.textContent ?? "null"));
  }
  return parsedData.get(name);
}

/** @type {{categories: string[], rowsAtATime: number}} */
const PAGE = dataCalled("page");

/**
 * Return a count with its noun, such as `1 row` or `1,200 rows`.
 * @param {number} count
 * @param {string} noun
 */
function counted(count, noun) {
  return `${count.toLocaleString("en")} ${count === 1 ? noun : noun.replace(/(s|ch)$/, "$1e") + "s"}`;
}

const PHONE_WIDTH = 600;

/**
 * Deal with each table that is wider than its room. On a phone its rows wrap, with a title before each cell.
 * Elsewhere it scrolls, and the keyboard stops at it for that.
 */
function fitTables() {
  for (const box of all(".scrolls")) {
    box.classList.remove("wraps");
    if (innerWidth <= PHONE_WIDTH && box.scrollWidth > box.clientWidth) {
      const titles = all("thead tr > *", box).map((header) => header.textContent ?? "");
      for (const row of all("tbody tr", box))
        all("td", row).forEach((cell, place) => (cell.dataset.title = titles[place]));
      box.classList.add("wraps");
    }
    const scrolls = box.scrollWidth > box.clientWidth;
    for (const [name, value] of [
      ["tabindex", "0"],
      ["role", "group"],
      ["aria-label", "A wide table"],
    ]) {
      if (scrolls) box.setAttribute(name, value);
      else box.removeAttribute(name);
    }
  }
}
