"use strict";
// Elements are built here and nowhere else. Strings become text nodes, so nothing in the data is ever parsed as markup.

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child !== null && child !== undefined));
  return node;
}

function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function press(buttons, chosen) {
  buttons.forEach((button, index) => button.setAttribute("aria-pressed", index === chosen));
}

function badge(metric, meanings) {
  return html("span", { class: `badge metric${meanings.findIndex(([name]) => name === metric)}` }, metric);
}
