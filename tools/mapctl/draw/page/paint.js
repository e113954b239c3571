// Paints one scene: the fabric at the back, its faults over that, and what is chosen in front.

const MAX_UNBUNDLED = 400;  // Strands between groups.
const SWITCH_LOOKS = {
  plain: {fill: '#42536b', ink: 'white'},
  faded: {fill: '#8794a7', ink: 'white'},
  lit: {fill: INK, ink: 'white'},
};
const ADAPTER_LOOKS = {
  plain: {fill: '#c9d3e0', ink: INK},
  faded: {fill: '#d5dce6', ink: MUTED},
  lit: {fill: '#42536b', ink: 'white'},
};
const ABSENT_LOOK = {
  fill: 'white',
  edge: MARKS.down.colour,
  dash: [3, 2],
  ink: MARKS.down.colour
};

function tierName(model, tier) {
  return ['Leaves', 'Spines', model.tiers === 3 && 'Cores'][tier] || `Tier ${tier + 1}`;
}

class Painter {
  constructor(canvas, scene, focus) {
    Object.assign(this, {scene, focus, model: scene.model});
    this.pen = new Pen(canvas, scene.width, scene.height);
    this.concerned = new Set(focus.concerned);
  }

  paint() {
    const tree = this.model.shape === 'tree';
    if (tree) this.groups();
    this.cables();
    this.faultyLinks();
    this.chosenLinks();
    for (const point of this.model.points) this.point(point);
    if (tree) this.rails();
    this.route();
    new Annotator(this.pen, this.scene, this.focus).annotate();
    if (tree) this.tierNames();
  }

  groups() {
    const {pen, scene, model} = this;
    if (model.groups.length < 2) return;
    for (const group of model.groups) {
      const box = scene.groupBox(group);
      const chosen = group === this.focus.selected;
      pen.box(box, {fill: chosen ? '#dfe9f7' : '#f1f4f8', radius: 5});
      const style = {colour: chosen ? INK : MUTED, weight: 600};
      const names = [joined(group.label, group.rail), group.label, `${group.number}`];
      // Measured by the highest number, so that equal groups are named alike.
      const widest = (name) => name.replace(/\d+/, model.groups.length);
      const name = names.find((each) => pen.measure(widest(each), style) <= box.width + 2);
      // Keep the name in view for as long as part of the group is.
      const half = pen.measure(name ?? '', style) / 2;
      const x = clamp(
          clamp(box.x, GUTTER + half, scene.width - half - 4), box.x - box.width / 2 + half,
          box.x + box.width / 2 - half);
      const y = group.kind === 'pod' ? footOf(box).y + 11 : headOf(box).y - 10;
      if (name) pen.text(name, {x, y}, style);
    }
  }

  // Names each run of leaves that belong to one rail, where there are no pods to do so.
  rails() {
    const {pen, scene, model} = this;
    if (model.groups.length > 1) return;
    const runs = [];
    for (const stack of model.stacks) {
      if (runs.at(-1)?.[0].rail !== stack.rail) runs.push([]);
      runs.at(-1).push(stack);
    }
    const y = scene.hostsTop + scene.rows * scene.pitch + 6;
    for (const run of runs.filter(([stack]) => stack.rail)) {
      const [first, last] = [run[0], run.at(-1)].map((stack) => scene.stackTop(stack));
      const [left, right] = [first.x - first.width / 2, last.x + last.width / 2];
      const style = {colour: MUTED, size: 10};
      if (pen.measure(run[0].rail, style) > right - left + 6) continue;
      pen.curve(straight({x: left, y}, {x: right, y}), {colour: LOAD_COLOURS[0]});
      pen.text(run[0].rail, {x: (left + right) / 2, y: y + 10}, style);
    }
  }

  tierNames() {
    const {pen, scene, model} = this;
    const width = GUTTER - 8;
    pen.box({x: width / 2, y: scene.height / 2, width, height: scene.height}, {fill: 'white'});
    const style = {colour: MUTED, weight: 600, align: 'left'};
    scene.levels.forEach(({y}, tier) => pen.text(tierName(model, tier), {x: 20, y}, style));
    const depth = scene.rows * scene.pitch;
    pen.text('Hosts', {x: 20, y: scene.hostsTop + depth / 2}, style);
    const below = model.groups.length > 1 ? 'Pods' : model.stacks.some(({rail}) => rail) && 'Rails';
    if (below) pen.text(below, {x: 20, y: scene.hostsTop + depth + 15}, style);
  }

  // The more lines there are, the fainter each is. The busiest go on top, and stay strong.
  lines(lines) {
    const {pen, scene, model, focus} = this;
    // Leave out lines that have no end or control point in view.
    const seen = lines.filter(
        ({curve}) => curve.some((end) => scene.shows({...end, width: 40, height: 40})));
    const density = seen.length / scene.width;
    const fade = focus.links.size > 4 ? 0.3 : focus.lit.size > 0 ? 0.7 : 1;
    const faint = clamp(0.3 / Math.sqrt(density), 0.16, 0.9);
    for (const {curve, peak, width} of seen.sort((a, b) => a.peak - b.peak)) {
      const alpha = fade * (peak > 3 * model.loadStep ? Math.max(faint, 0.8) : faint);
      pen.curve(curve, {colour: loadColour(model, peak), alpha, width});
    }
  }

  cables() {
    const {pen, scene, model} = this;
    const base = model.strands.length < 150 ? 1.5 : 1;
    const single = (strand) =>
        ({...strand, curve: scene.curveOf(strand), width: base * Math.sqrt(strand.links.length)});
    const crossing = model.bundles.flatMap((bundle) => bundle.strands);
    this.lines(
        crossing.length <= MAX_UNBUNDLED ?
            crossing.map(single) :
            model.bundles.map(
                (bundle) => ({...bundle, curve: scene.bundleCurve(bundle), width: 1})));
    this.lines(model.strands.map(single));
    for (const stack of model.stacks.filter((each) => each.switch)) {
      const curve = bent(footOf(scene.boxOf(stack.switch)), scene.stackTop(stack));
      pen.curve(curve, {colour: '#aab4c3'});
    }
  }

  // An adapter's link shows its fault in the adapter's cell instead.
  faultyLinks() {
    const faulty = this.model.trunks.filter((link) => link.state || link.severity);
    for (const link of faulty) {
      const mark = MARKS[link.state ?? link.severity];
      const weight = faulty.length > 60 ? {width: 1, alpha: 0.6} : {width: 1.8};
      this.pen.curve(this.scene.curveOf(link), {...mark, ...weight});
    }
  }

  chosenLinks() {
    const {pen, scene, model, focus} = this;
    const trunks =
        model.trunks.filter((link) => focus.links.has(link) && !link.state && !link.severity);
    const weight = trunks.length > 100 ? {width: 1, alpha: 0.75} : {width: 1.8};
    for (const link of trunks.sort((a, b) => a.peak - b.peak)) {
      pen.curve(scene.curveOf(link), {colour: loadColour(model, link.peak), ...weight});
    }
    for (const link of focus.finding?.links ?? []) {
      const {colour} = MARKS[focus.finding.severity];
      pen.boldCurve(scene.curveOf(link), {colour, width: 3, dash: MARKS[link.state]?.dash});
    }
    // Where the cable ought to be.
    if (focus.finding?.kind === 'missing-uplink' && focus.finding.points.length === 2) {
      const {colour} = MARKS[focus.finding.severity];
      pen.boldCurve(scene.curveOf({ends: focus.finding.points}), {colour, width: 3, dash: [3, 4]});
    }
  }

  lookOf(point) {
    const {focus} = this;
    const link = point.isSwitch ? {} : point.exits[0].link;
    if (point.state === 'absent' || link.state === 'down') return ABSENT_LOOK;
    const chosen = focus.finding && this.concerned.has(point) && focus.finding.severity;
    // A switch shows its findings by a badge, which leaves its colour free for the chosen finding.
    const severity = point.isSwitch ? undefined : point.severity ?? link.severity;
    const mark = MARKS[chosen || (point.state ?? link.state ?? severity)];
    if (mark) return {fill: mark.colour, ink: mark.ink ?? 'white'};
    const looks = point.isSwitch ? SWITCH_LOOKS : ADAPTER_LOOKS;
    return focus.lit.has(point) ? looks.lit : focus.lit.size > 0 ? looks.faded : looks.plain;
  }

  point(point) {
    const {pen, scene} = this;
    const box = scene.boxOf(point);
    if (!(point.isSwitch || point.stack) || !scene.shows(box)) return;
    const look = this.lookOf(point);
    pen.box(box, {...look, radius: point.isSwitch ? 4 : 2});
    if (!scene.isNamed(point)) return;
    const along = box.height > box.width;
    const [room, depth] = along ? [box.height, box.width] : [box.width, box.height];
    const style = {colour: look.ink, size: 11, weight: point.isSwitch ? 500 : 400};
    const fitOf = (text) => (room - 6) / pen.measure(text, style);
    const name = point.host && fitOf(point.caption) < 1 ? point.host.name : point.caption;
    style.size = clamp(Math.floor(Math.min(depth - 1, 11 * fitOf(name))), 9.5, 11);
    const lines = pen.wrapped(name, room - 6, Math.floor(depth / 14), style);
    const turned = box.angle - (along ? Math.PI / 2 : 0);
    const angle = Math.cos(turned) < -1e-6 ? turned + Math.PI : turned;  // Never upside down.
    lines.forEach((line, i) => {
      pen.text(
          line, {...at({...box, angle}, 0, (i - (lines.length - 1) / 2) * LINE), angle}, style);
    });
  }

  route() {
    const {pen, scene} = this;
    const {route} = this.focus;
    if (!route) return;
    for (const {exit} of route.stops.filter((stop) => stop.exit)) {
      const dash = MARKS[exit.link.state]?.dash;
      pen.boldCurve(scene.curveOf(exit.link), {colour: INK, width: 2.5, dash});
    }
  }
}
