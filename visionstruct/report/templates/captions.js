// Places each box's caption where it covers no other. A caption with no such place stays hidden.

function placeCaptions(picture) {
  const frame = picture.getBoundingClientRect();
  // The top boxes, which are the errors and the most confident, are placed first.
  const captions = [...picture.querySelectorAll(".box:not([hidden]) b")].reverse();
  const measured = captions.map((caption) => ({
    caption,
    size: caption.getBoundingClientRect(),
    box: caption.parentElement.getBoundingClientRect(),
    border: caption.parentElement.clientLeft,
  }));
  const taken = [];
  for (const { caption, size: { width, height }, box, border } of measured) {
    const lefts = [box.left, box.right - width].map((left) =>
      Math.max(frame.left, Math.min(left, frame.right - width)),
    );
    const tops = [box.top - height, box.bottom];
    if (box.height > 3 * height) tops.splice(1, 0, box.top, box.bottom - height);
    const isFree = ({ left, top }) =>
      top >= frame.top &&
      top + height <= frame.bottom &&
      left + width <= frame.right + 1 &&
      !taken.some((t) => left < t.right && t.left < left + width && top < t.bottom && t.top < top + height);
    const place = tops.flatMap((top) => lefts.map((left) => ({ left, top }))).find(isFree);
    caption.classList.toggle("placed", Boolean(place));
    if (place) {
      taken.push({ ...place, right: place.left + width, bottom: place.top + height });
      caption.style.left = `${place.left - box.left - border}px`;
      caption.style.top = `${place.top - box.top - border}px`;
    }
  }
}

const resizes = new ResizeObserver((changes) => changes.forEach(({ target }) => placeCaptions(target)));

// Observing afresh places the captions once, and again whenever their picture changes size.
function watchCaptions(container) {
  for (const picture of container.querySelectorAll(".picture:has(b)")) {
    resizes.unobserve(picture);
    resizes.observe(picture);
  }
}
