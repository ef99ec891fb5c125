// Builds and updates the page. A string only ever becomes a text node, never markup.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/**
 * @param {string} className
 * @param {(Node | string)[]} children
 */
export function span(className, ...children) {
  return make("span", { className }, ...children);
}

/**
 * @param {string} label
 * @param {() => void} onclick
 */
export function button(label, onclick) {
  return make("button", { type: "button", onclick }, label);
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Leaves unchanged text alone, so that a selection survives and a screen reader stays quiet.
 * @param {Element} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * Shows the element only while there is something to say.
 * @param {HTMLElement} element
 * @param {string | null} text
 */
export function setNotice(element, text) {
  element.hidden = !text;
  setText(element, text ?? "");
}

/**
 * @template Item
 * @typedef {{element: HTMLElement, update: (item: Item) => void}} View
 */

/**
 * Gives a function that makes `parent` show a list. An item keeps its element for as long as it
 * keeps its key, and with it the focus.
 * @template Item
 * @param {HTMLElement} parent
 * @param {(item: Item, index: number) => string | number} keyOf
 * @param {(item: Item) => View<Item>} create
 * @returns {(items: Item[]) => void}
 */
export function keyedList(parent, keyOf, create) {
  /** @type {Map<string | number, View<Item>>} */
  const views = new Map();
  return (items) => {
    const wanted = new Map(items.map((item, index) => [keyOf(item, index), item]));
    for (const [key, view] of views) {
      if (wanted.has(key)) continue;
      view.element.remove();
      views.delete(key);
    }
    let next = parent.firstElementChild;
    for (const [key, item] of wanted) {
      const view = views.get(key) ?? create(item);
      views.set(key, view);
      view.update(item);
      if (view.element === next) next = next.nextElementSibling;
      else parent.insertBefore(view.element, next);
    }
  };
}
