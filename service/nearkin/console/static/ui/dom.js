// Builds elements. A string is always added as text, never as markup.

const listed = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function fill(element, children) {
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  element.append(...listed(children));
  return element;
}

function builder(namespace) {
  return (selector, ...children) => {
    const [tag, ...classes] = selector.split(".");
    const element = document.createElementNS(namespace, tag);
    if (classes.length) element.classList.add(...classes);
    return fill(element, children);
  };
}

/** `h("a.quiet", {href}, "text", child, [more])`. The attributes are optional. */
export const h = builder("http://www.w3.org/1999/xhtml");
export const svg = builder("http://www.w3.org/2000/svg");

const identity = (node) => `${node.nodeName} ${node.dataset?.key}`;

/** Makes `parent` hold `children`, reusing its nodes so that focus and selections survive.
 *
 * Of the handlers, only `onclick` is carried over. Siblings that come and go need a `data-key`.
 */
export function patch(parent, ...children) {
  const spare = [...parent.childNodes];
  const nodes = [...fill(new DocumentFragment(), children).childNodes].map((fresh) => {
    const at = spare.findIndex((old) => identity(old) === identity(fresh));
    return at < 0 ? fresh : update(spare.splice(at, 1)[0], fresh);
  });
  for (const node of spare) node.remove();
  nodes.forEach((node, at) => {
    if (parent.childNodes[at] !== node) parent.insertBefore(node, parent.childNodes[at] ?? null);
  });
}

function update(old, fresh) {
  old.onclick = fresh.onclick;
  if (old instanceof Text) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  patch(old, [...fresh.childNodes]);
  return old;
}
