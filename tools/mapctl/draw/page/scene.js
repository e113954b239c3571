// Turns the layout's spans into pixels, for one size of the canvas and one position of the camera.
//
// A camera is {zoom, x, y}, where x and y are the point in the middle, from 0 to 1. A box is
// {x, y, width, height, angle}, turned about its middle so that its foot faces the hosts. A curve
// is the four points of a cubic.

const WHOLE_VIEW = {
  zoom: 1,
  x: 0.5,
  y: 0.5
};
const GUTTER = 78;  // For the tiers' names.
const MARGIN = 22;
const LINE = 13;          // The least height of a cell that is to hold a name.
const NAMED_ACROSS = 84;  // From this width a switch's name runs across it, and not along it.
const NAMED_ALONG = 12;   // From this width a switch shows its name.
const NAMED_CELL = 44;    // From this length any box shows its name.
const WIDEST = 150;

const at = (box, dx, dy) => ({
  x: box.x + dx * Math.cos(box.angle) - dy * Math.sin(box.angle),
  y: box.y + dx * Math.sin(box.angle) + dy * Math.cos(box.angle),
});
const headOf = (box) => at(box, 0, -box.height / 2);
const footOf = (box) => at(box, 0, box.height / 2);
const between = (a, b, share) => ({x: a.x + (b.x - a.x) * share, y: a.y + (b.y - a.y) * share});
const straight = (a, b) => [a, between(a, b, 1 / 3), between(a, b, 2 / 3), b];
const bent =
    (a, b,
     pull = 0.42) => [a, {x: a.x, y: between(a, b, pull).y}, {x: b.x, y: between(b, a, pull).y}, b];
const halfway = ([a, b, c, d]) => between(between(a, d, 0.5), between(b, c, 0.5), 0.75);

function holds(box, {x, y}, slack = 0) {
  const inside = at({x: 0, y: 0, angle: -box.angle}, x - box.x, y - box.y);
  return Math.abs(inside.x) <= box.width / 2 + slack &&
      Math.abs(inside.y) <= box.height / 2 + slack;
}

class Scene {
  constructor(model, width, height, camera) {
    Object.assign(this, {model, width, height, camera});
    this.tallest = largest(model.stacks.map((stack) => stack.points.length));
    // The height that a switch needs, for the longest caption to run along it.
    this.nameLength =
        20 + 6.4 * Math.max(largest(model.switches.map(({caption}) => caption.length)), 4);
    this.boxes = new Map();
  }

  // Whether switches with this much room each must be tall, to hold their names.
  namesRunAlong(slot) {
    return slot >= NAMED_ALONG && slot < clamp(this.nameLength, NAMED_CELL / 0.8, NAMED_ACROSS);
  }

  boxOf(point) {
    if (!this.boxes.has(point)) this.boxes.set(point, this.place(point));
    return this.boxes.get(point);
  }

  place(point) {
    if (point.isSwitch) return this.switchBox(point);
    // An aggregation node is inside its switch.
    if (!point.stack) return this.boxOf(farEnd(point.exits[0]).point);
    const top = this.stackTop(point.stack);
    const columns = Math.ceil(point.stack.points.length / this.rows);
    const {rows} = this;
    const width = top.width / columns;
    const across = (Math.floor(point.place / rows) + 0.5) * width - top.width / 2;
    return {
      ...at(top, across, (point.place % rows + 0.5) * this.pitch),
      width: width - (columns > 1 && width > 4 ? 1 : 0),
      height: this.pitch - Math.min(this.pitch / 5, 2),
      angle: top.angle,
    };
  }

  // From the link's first end to its second.
  curveOf({ends: [a, b]}) {
    if (a.isSwitch && b.isSwitch) return this.trunk(a, b);
    if (!a.isSwitch && b.isSwitch) return this.curveOf({ends: [b, a]}).reverse();
    if (!a.isSwitch || !b.stack) return straight(this.anchorOf(a), this.anchorOf(b));
    const top = this.stackTop(b.stack);
    const aside = at(top, top.width >= NAMED_CELL ? -top.width * 0.62 : 0, 0);  // Clears the names.
    return [footOf(this.boxOf(a)), aside, aside, this.anchorOf(b)];
  }

  // Whether there is room for the point's name in its box.
  isNamed(point) {
    const {width, height} = this.boxOf(point);
    return Math.min(width, height) >= 9 && Math.max(width, height) >= NAMED_CELL;
  }

  // Where a point's badge goes: on it, but clear of its name.
  anchorOf(point) {
    const box = this.boxOf(point);
    if (!this.isNamed(point)) return box;
    return point.isSwitch ? at(box, 0, -box.height / 2 - 4) : at(box, -box.width / 2 - 3, 0);
  }

  // Limits the camera to the extent of the drawing.
  bounded({zoom, x, y}) {
    const bound = clamp(zoom, 1, this.zoomFor(2 * WIDEST));
    const within = (value) => clamp(value, 0.5 / bound, 1 - 0.5 / bound);
    return {zoom: bound, x: within(x), y: within(y)};
  }

  panned(dx, dy) {
    const {zoom, x, y} = this.camera;
    return this.bounded({zoom, x: x - dx / this.extent, y: y - dy / this.extent});
  }

  // Returns a zoomed camera. The point of the drawing at `fixed` does not move.
  zoomed(factor, fixed = this.centre) {
    const {zoom} = this.bounded({...this.camera, zoom: this.camera.zoom * factor});
    const shift = (1 - this.camera.zoom / zoom) / this.extent;
    return this.bounded({
      zoom,
      x: this.camera.x + (fixed.x - this.centre.x) * shift,
      y: this.camera.y + (fixed.y - this.centre.y) * shift,
    });
  }

  // The zoom at which the narrowest switch or stack has this much room.
  zoomFor(pixels) {
    const widths = [...this.model.switches, ...this.model.stacks].map(({span}) => span[1]);
    const narrowest = widths.reduce((a, b) => Math.min(a, b), 1);
    return Math.max(pixels / (narrowest * this.length) * this.camera.zoom, 1);
  }

  shows(box) {
    const reach = box.width + box.height;
    return box.x > -reach && box.x < this.width + reach && box.y > -reach &&
        box.y < this.height + reach;
  }

  pointAt(where) {
    const drawn = this.model.points.filter((point) => point.isSwitch || point.stack);
    return drawn.find((point) => holds(this.boxOf(point), where)) ??
        drawn.find((point) => holds(this.boxOf(point), where, 2));
  }
}

// Draws the tiers above each other. Zooming only widens the drawing, so every tier stays in view.
class TreeScene extends Scene {
  constructor(model, width, height, camera) {
    super(model, width, height, camera);
    this.length = this.extent = Math.max(width - GUTTER - MARGIN, 1) * camera.zoom;
    this.centre = {x: (GUTTER + width - MARGIN) / 2, y: height / 2};

    // A stack too tall for its names gets more columns, once those are wide enough for them.
    const cells = Math.max(this.tallest, 1);
    const depth = clamp(height * 0.3, Math.min(cells * LINE, height * 0.37), cells * 22);
    const columns = Math.ceil(cells / Math.max(Math.floor(depth / LINE + 0.01), 1));
    const wide = this.usualWidth(model.stacks) * 0.8 > columns * (NAMED_CELL + 1);
    this.rows = wide ? Math.ceil(cells / columns) : cells;
    this.pitch = depth / this.rows;
    this.hostsTop = height - 34 - depth;

    const room = Math.max(this.hostsTop - 44, 60);
    this.levels = Array.from({length: model.tiers}, (_, tier) => {
      const slot = this.usualWidth(model.switches.filter((point) => point.tier === tier));
      const along = this.namesRunAlong(slot);
      return {height: along ? Math.min(this.nameLength, 150, room * 0.62 / model.tiers) : 32};
    });
    // Cables between groups run further, and get more of the height.
    const shares = this.levels.map((_, tier) => [0, 1][tier] ?? 2);
    const free = room - this.levels.reduce((sum, level) => sum + level.height, 0);
    const share = free / Math.max(shares.reduce((a, b) => a + b), 1);
    let y = this.hostsTop - 14;
    this.levels.forEach((level, tier) => {
      y -= shares[tier] * share + level.height;
      level.y = y + level.height / 2;
    });
  }

  // The median, in pixels.
  usualWidth(items) {
    const widths = items.map(({span}) => span[1]).sort((a, b) => a - b);
    return (widths[widths.length >> 1] ?? 1) * this.length;
  }

  xOf(share) {
    return this.centre.x + (share - this.camera.x) * this.length;
  }

  across(span) {
    return {
      x: this.xOf(middle(span)),
      width: Math.min(span[1] * this.length * 0.8, WIDEST),
      angle: 0
    };
  }

  switchBox(point) {
    return {...this.across(point.span), ...this.levels[point.tier]};
  }

  stackTop(stack) {
    return {...this.across(stack.span), y: this.hostsTop};
  }

  groupBox(group) {
    const top = this.levels[group.high].y - this.levels[group.high].height / 2 - 4;
    const foot = group.kind === 'pod' ?
        this.hostsTop + this.rows * this.pitch + 4 :
        this.levels[group.low].y + this.levels[group.low].height / 2 + 4;
    const padding = Math.min(group.span[1] / group.points.length * this.length, 8);
    return {
      x: this.xOf(middle(group.span)),
      y: (top + foot) / 2,
      width: group.span[1] * this.length + padding,
      height: foot - top,
      angle: 0,
    };
  }

  groupAt(where) {
    return this.model.groups.find((group) => {
      const box = this.groupBox(group);
      return holds({...box, height: box.height + 40}, where);  // With its name.
    });
  }

  trunk(a, b) {
    if (a.tier > b.tier) return this.trunk(b, a).reverse();
    const from = headOf(this.boxOf(a));
    if (a.tier < b.tier) return bent(from, footOf(this.boxOf(b)), 0.3);
    const to = headOf(this.boxOf(b));
    const rise = from.y - clamp(Math.abs(to.x - from.x) / 4, 26, 70);
    const loop = a === b ? 18 : 0;
    return [from, {x: from.x - loop, y: rise}, {x: to.x + loop, y: rise}, to];
  }

  // All of a plane's bundles meet in its middle, and so do a pod's.
  bundleCurve({ends: [low, high]}) {
    return bent(headOf(this.groupBox(low)), footOf(this.groupBox(high)));
  }

  // A camera that holds `points`, zoomed no further than to give a switch `pixels`.
  framing(points, pixels) {
    const xs = points.map((point) => (this.boxOf(point).x - this.xOf(0)) / this.length);
    const [least, most] = [1 - largest(xs.map((x) => 1 - x)), largest(xs)];
    const zoom = Math.min(0.7 / (most - least), this.zoomFor(pixels));
    return this.bounded({zoom: zoom < 1.5 ? 1 : zoom, x: (least + most) / 2, y: 0.5});
  }
}

// Switches round a circle, with their hosts outside it and their cables inside.
class RingScene extends Scene {
  constructor(model, width, height, camera) {
    super(model, width, height, camera);
    this.extent = Math.max(Math.min(width, height), 200) * camera.zoom;
    this.centre = {x: width / 2, y: height / 2};
    this.hub = {
      x: this.centre.x + (0.5 - camera.x) * this.extent,
      y: this.centre.y + (0.5 - camera.y) * this.extent,
    };
    this.rows = Math.max(this.tallest, 1);
    this.pitch = Math.min(this.extent * 0.06 / this.rows, 22);
    this.hostsRadius = this.extent * 0.48 - this.rows * this.pitch;
    const slot = 2 * Math.PI * this.hostsRadius * 0.8 / model.switches.length;
    const along = this.namesRunAlong(slot);
    this.switchHeight = along ? Math.min(this.nameLength, this.extent * 0.11, 150) : 24;
    this.radius = this.hostsRadius - 5 - this.switchHeight;
    this.length = 2 * Math.PI * this.radius;
  }

  around(span, radius) {
    const angle = Math.PI * (1 + 2 * middle(span));
    const width = Math.min(span[1] * this.length * 0.86, WIDEST);
    return {...at({...this.hub, angle}, 0, radius), width, angle};
  }

  switchBox({span}) {
    return {...this.around(span, this.radius + this.switchHeight / 2), height: this.switchHeight};
  }

  stackTop({span}) {
    return this.around(span, this.hostsRadius);
  }

  groupAt() {
    return undefined;
  }

  // The further a cable goes, the nearer it passes to the hub.
  trunk(a, b) {
    const [from, to] = [a, b].map((point) => headOf(this.boxOf(point)));
    const pull = 0.05 + 0.3 * Math.hypot(to.x - from.x, to.y - from.y) / this.radius;
    return [from, between(from, this.hub, pull), between(to, this.hub, pull), to];
  }

  // Always the whole ring, since a part of it would hide where the cables go.
  framing() {
    return WHOLE_VIEW;
  }
}

const sceneOf = (model, width, height, camera) =>
    new (model.shape === 'ring' ? RingScene : TreeScene)(model, width, height, camera);
