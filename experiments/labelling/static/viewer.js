// The large image with its zoom, and the grid of similar images.

import { createElement, createImage, getElement } from "./dom.js";
import { getImageUrl } from "./server.js";

const MAX_ZOOM = 16;
const PRELOAD_COUNT = 6;
const viewer = getElement("viewer");
let zoom = 1;
export let preloadedImages = [];

export function changeZoom(factor) {
  zoom = Math.min(Math.max(zoom * factor, 1), MAX_ZOOM);
  getElement("image").style.scale = zoom;
  getElement("image").classList.toggle("zoomed", zoom > 1);
}

export function isImageMissing() {
  const image = getElement("image");
  return image.complete && !image.naturalWidth;
}

export function showImage(run, [item, ...laterItems]) {
  viewer.hidden = false;
  getElement("grid").hidden = true;
  getElement("caption").textContent = item.path;
  getElement("note").textContent = item.note ?? "";
  // A browser would keep showing the previous image until this one has loaded.
  getElement("image").replaceWith(createImage(getImageUrl("large", run, item.index), "The image to label", { id: "image" }));
  changeZoom(0);
  preloadedImages = laterItems.slice(0, PRELOAD_COUNT).map(({ index }) => createImage(getImageUrl("large", run, index), ""));
}

// `selected` is the set of the items that an answer applies to.
export function showGrid(run, items, selected) {
  const cells = items.map((item) => {
    const image = createImage(getImageUrl("small", run, item.index), "");
    const cell = createElement("button", { ariaPressed: "true", ariaLabel: item.path, title: item.path }, [image]);
    cell.onclick = (event) => {
      if (!selected.delete(item)) selected.add(item);
      cell.ariaPressed = String(selected.has(item));
      if (event.detail) cell.blur();
    };
    return cell;
  });
  viewer.hidden = true;
  Object.assign(getElement("grid"), { hidden: false }).replaceChildren(...cells);
  getElement("caption").textContent = "Deselect any image that does not belong. The rest get the class that you choose. Esc closes the grid.";
}

viewer.onclick = () => changeZoom(zoom > 1 ? 0 : 3);
viewer.onwheel = (event) => {
  event.preventDefault();
  changeZoom(event.deltaY < 0 ? 1.25 : 0.8);
};
viewer.onpointermove = (event) => {
  const { left, top } = viewer.getBoundingClientRect();
  getElement("image").style.transformOrigin = `${event.clientX - left}px ${event.clientY - top}px`;
};
