// What the page's scripts share. A run's text only ever becomes text nodes.
"use strict";

const byId = (id) => document.getElementById(id);

function element(tag, classes, ...children) {
  const made = document.createElement(tag);
  made.className = classes;
  for (const child of children.flat()) if (child) made.append(child);
  return made;
}

// The text, with what is searched for marked.
function marked(content) {
  const wanted = byId("search").value.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  const parts = wanted ? content.split(new RegExp(`(${wanted})`, "i")) : [content];
  return parts.map((part, number) => (number % 2 ? element("mark", "", part) : part));
}

const text = (content, classes = "") => content && element("div", `text ${classes}`, marked(content));
const plain = (value) => (Math.abs(value) < 0.005 ? 0 : value).toFixed(2);
const signed = (value) => (value >= 0.005 ? "+" : "") + plain(value);

function table(heads, rows) {
  const line = (tag, cells) => element("tr", "", cells.map((cell) => element(tag, "", cell)));
  return element("table", "", line("th", heads), rows.map((cells) => line("td", cells)));
}
