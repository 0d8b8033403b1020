// The only way in which the page makes elements. A string always becomes text, so no record can become markup.

/** @typedef {Record<string, string | number>} Attributes */
/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {Element} T
 * @param {T} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  for (const child of children) if (child) element.append(child);
  return element;
}

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {string} id */
export function place(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the page has no #${id}`);
  return element;
}

/**
 * Makes `parent` hold the likes of `wanted`. What has not changed stays, and with it selections and tooltips.
 * @param {Node} parent
 * @param {Node[]} wanted
 */
export function show(parent, wanted) {
  for (const [index, node] of wanted.entries()) {
    const old = parent.childNodes[index];
    if (!old) {
      parent.appendChild(node);
    } else if (old instanceof Element && node instanceof Element && old.tagName === node.tagName) {
      for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
      for (const { name, value } of node.attributes)
        if (old.getAttribute(name) !== value) old.setAttribute(name, value);
      show(old, [...node.childNodes]);
    } else if (!old.isEqualNode(node)) {
      old.replaceWith(node);
    }
  }
  for (const surplus of [...parent.childNodes].slice(wanted.length)) surplus.remove();
}

/**
 * @param {string} id
 * @param {string} text
 */
export function say(id, text) {
  show(place(id), [document.createTextNode(text)]);
}
