// The mouse on the drawing: the wheel zooms, a drag pans, a click selects, and hovering shows a
// tip.

const MIN_DRAG = 4;

function showTip(item, {x, y}, scene) {
  const tip = byId('tip');
  tip.hidden = !item;
  if (!item) return;
  fill('tip', element('p', element('b', item.label)), element('p', describe(item)));
  tip.style.left = `${clamp(x + 14, 0, scene.width - tip.offsetWidth)}px`;
  tip.style.top =
      `${y + 18 + tip.offsetHeight > scene.height ? y - tip.offsetHeight - 8 : y + 18}px`;
}

// `view` has the methods scene(), move(camera) and select(item).
function followPointer(canvas, view) {
  const placeOf = (event) => ({x: event.offsetX, y: event.offsetY});
  const itemAt = (place) => view.scene().pointAt(place) ??
      (view.scene().model.groups.length > 1 ? view.scene().groupAt(place) : undefined);
  let press;

  canvas.addEventListener('pointerdown', (event) => {
    if (event.button !== 0) return;
    canvas.setPointerCapture(event.pointerId);
    press = {...placeOf(event), dragged: false};
  });
  canvas.addEventListener('pointermove', (event) => {
    const place = placeOf(event);
    const item = press ? undefined : itemAt(place);
    canvas.classList.toggle('pointing', Boolean(item));
    showTip(item, place, view.scene());
    if (!press) return;
    const [dx, dy] = [place.x - press.x, place.y - press.y];
    if (!press.dragged && Math.hypot(dx, dy) < MIN_DRAG) return;
    view.move(view.scene().panned(dx, dy));
    press = {...place, dragged: true};
  });
  canvas.addEventListener('pointerup', (event) => {
    if (press && !press.dragged) view.select(itemAt(placeOf(event)));
    press = undefined;
  });
  canvas.addEventListener('pointercancel', () => {
    press = undefined;
  });
  canvas.addEventListener('pointerleave', () => {
    byId('tip').hidden = true;
  });
  canvas.addEventListener('wheel', (event) => {
    event.preventDefault();
    byId('tip').hidden = true;
    const scene = view.scene();
    view.move(
        Math.abs(event.deltaX) > Math.abs(event.deltaY) ?
            scene.panned(-event.deltaX, 0) :
            scene.zoomed(2 ** (-event.deltaY / 300), placeOf(event)));
  }, {passive: false});
}
