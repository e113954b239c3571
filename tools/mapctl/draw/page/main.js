// Holds the state and the camera, and wires the page's parts together.

const model = buildModel(JSON.parse(byId('data').textContent));
const entries = await unpackEntries(model.entries);
const canvas = byId('drawing');
const initial = initialState(model);
const panel = new Panel(model, (changes) => choose(changes));
let state;
let focus;
let scene;
let frame;

function paint() {
  cancelAnimationFrame(frame);
  new Painter(canvas, scene, focus).paint();
  document.body.removeAttribute('aria-busy');
}

function move(camera) {
  scene = sceneOf(model, canvas.clientWidth, canvas.clientHeight, camera);
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(paint);
}

// With `reveal`, the camera moves to what is chosen. For a pod or a plane it zooms in until host
// names can be read, and for anything else until switch names can.
function show(next, reveal = true) {
  state = next;
  focus = focusOf(model, entries, state);
  panel.show(state, focus);
  const room = focus.selected?.kind ? 1.3 * NAMED_ACROSS : 1.5 * NAMED_ALONG;
  move(reveal && focus.framed.length > 0 ? scene.framing(focus.framed, room) : scene.camera);
}

function choose(changes, reveal = true) {
  show({...state, ...changes}, reveal);
  writeState(state, initial);
}

const zoomIn = () => move(scene.zoomed(1.6));
const zoomOut = () => move(scene.zoomed(1 / 1.6));
const zoomToFit = () => move(WHOLE_VIEW);
const KEYS = new Map([
  ['+', zoomIn],
  ['=', zoomIn],
  ['-', zoomOut],
  ['0', zoomToFit],
  ['ArrowLeft', () => move(scene.panned(120, 0))],
  ['ArrowRight', () => move(scene.panned(-120, 0))],
  ['/', () => byId('search').focus()],
  ['Escape', () => choose({search: '', select: '', from: '', to: '', finding: ''})],
]);

showHeader(model);
showLegend(model);
move(WHOLE_VIEW);
show(readState(initial));

byId('search').addEventListener('input', ({target}) => choose({search: target.value, select: ''}));
for (const end of ['from', 'to']) {
  byId(end).addEventListener('input', ({target}) => {
    panel.suggest(target.value);
    choose({[end]: target.value});
  });
}
byId('swap').addEventListener('click', () => choose({from: state.to, to: state.from}));
byId('zoom-in').addEventListener('click', zoomIn);
byId('zoom-out').addEventListener('click', zoomOut);
byId('zoom-fit').addEventListener('click', zoomToFit);
addEventListener('keydown', (event) => {
  const elsewhere =
      event.target instanceof HTMLInputElement || event.ctrlKey || event.metaKey || event.altKey;
  if (elsewhere || !KEYS.has(event.key)) return;
  event.preventDefault();
  KEYS.get(event.key)();
});
addEventListener('hashchange', () => show(readState(initial)));
const resizes = new ResizeObserver(() => {
  move(scene.camera);
  paint();  // At once, or this frame shows the old picture stretched.
});
resizes.observe(canvas);
followPointer(canvas, {
  scene: () => scene,
  move,
  select: (item) => choose({select: item?.key ?? '', search: ''}, Boolean(item?.kind)),
});
