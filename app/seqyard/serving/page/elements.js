// Making elements. Text from the user or the model only ever becomes a text node.

export const $ = selector => document.querySelector(selector);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children.flat()) element.append(child);
  return element;
}

export const html = (name, attributes, ...children) => filled(document.createElement(name), attributes, children);

export const svg = (name, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", name), attributes, children);

export const failure = error => html("p", {class: "error", role: "alert"}, error.message);

export const warnings = ({notices = []}) =>
  notices.map(({message}) => html("p", {class: "notice"}, `Warning: ${message}`));
