// Puts hop numbers, badges and names over the drawing, in that order, each where there is room.

const MAX_CALLOUTS = 24;

class Annotator {
  constructor(pen, scene, focus) {
    Object.assign(this, {pen, scene, focus, model: scene.model});
    this.taken = [];  // The boxes of the annotations drawn so far.
  }

  annotate() {
    this.hops();
    this.badges();
    this.callouts();
  }

  hops() {
    const {pen, scene, focus: {route}} = this;
    route?.stops.forEach(({point}, hop) => {
      const failed = route.ending !== 'delivered' && hop === route.stops.length - 1;
      const colour = failed ? MARKS.critical.colour : INK;
      this.claim({...scene.anchorOf(point), width: 18, height: 18});
      pen.badge(scene.anchorOf(point), {colour, shape: 'circle', sign: `${hop}`, radius: 9});
    });
  }

  // Reserves the area of `box`. Returns false if it is already taken, or out of view.
  claim(box) {
    const overlaps = (other) => Math.abs(other.x - box.x) * 2 < other.width + box.width &&
        Math.abs(other.y - box.y) * 2 < other.height + box.height;
    const left = this.model.shape === 'tree' ? GUTTER - 12 : 0;
    const inside = box.x - box.width / 2 > left && box.x + box.width / 2 < this.scene.width &&
        box.y > box.height / 2 && box.y + box.height / 2 < this.scene.height;
    return inside && !this.taken.some(overlaps) && this.taken.push(box) > 0;
  }

  // Draws a badge for each fault, where there is room. A fault inside a bundle could be missed
  // otherwise.
  badges() {
    const {pen, scene, model, focus} = this;
    const placeOf = (item) => {
      if (!item.ends) return scene.anchorOf(item);
      const adapter = item.ends.find((point) => !point.isSwitch);
      return adapter ? scene.anchorOf(adapter) : halfway(scene.curveOf(item));
    };
    const put = (item, kind) => {
      const place = placeOf(item);
      if (this.claim({...place, width: 15, height: 15})) pen.badge(place, MARKS[kind]);
    };
    const {links = [], points = [], severity: chosen} = focus.finding ?? {};
    for (const item of [...links, ...points]) put(item, chosen);
    // An absent or drained switch gets one badge for all its links. A stack gets one of each kind.
    const told = (link) => link.ends.some((point) => point.isSwitch && point.state);
    const items = [
      ...model.points.filter((point) => point.isSwitch || point.severity),
      ...model.links.filter((link) => !told(link))
    ];
    const kindOf = ({state, severity}) => state === 'absent' ? 'down' : state ?? severity;
    const stackOf = (item) => (item.ends ?? [item]).find((point) => point.stack)?.stack;
    const byKind = groupBy(items, kindOf);
    for (const kind of Object.keys(MARKS)) {
      const alike = groupBy(byKind.get(kind) ?? [], (item) => stackOf(item) ?? item);
      for (const [item] of alike.values()) put(item, kind);
    }
  }

  // Names what is chosen, where it is too small to hold its own name.
  callouts() {
    const {pen, scene, focus} = this;
    const few = (points) => new Set(points).size <= MAX_CALLOUTS ? points : [];
    const marked = focus.selected?.kind ? [] : focus.marked;
    const stops = focus.route?.stops.map((stop) => stop.point) ?? [];
    const leaves = marked.filter((point) => point.stack?.switch).map((point) => point.stack.switch);
    for (const point of marked.filter((each) => scene.boxOf(each).width < 9)) {
      pen.badge(scene.anchorOf(point), {colour: INK, shape: 'circle', sign: '', radius: 3.5});
    }
    for (const point of few(marked)) this.claim({...scene.anchorOf(point), width: 8, height: 8});
    const style = {colour: INK, weight: 600};
    const wanted = new Set([...stops, ...few(focus.concerned), ...few(marked), ...few(leaves)]);
    for (const point of wanted) {
      if (scene.isNamed(point)) continue;
      const label = focus.selected?.devices && marked.includes(point) && point !== marked[0] ?
          point.device || point.caption :
          point.caption;
      const name = pen.shortened(label, 200, style);
      const size = {width: pen.measure(name, style) + 12, height: 19};
      const {x, y} = scene.anchorOf(point);
      const outward = this.model.shape === 'ring' && x < scene.hub.x ? -1 : 1;
      const aside = outward * (size.width / 2 + 12);
      const box = [[aside, 0], [-aside, 0], [0, 21], [0, -21], [aside, 21], [-aside, 21]]
                      .map(([dx, dy]) => ({x: x + dx, y: y + dy, ...size}))
                      .find((each) => this.claim(each));
      if (!box) continue;
      pen.box(box, {fill: 'white', edge: '#8794a7', radius: 5});
      pen.text(name, box, style);
    }
  }
}
