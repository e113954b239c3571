// The drawing's colours and marks, and how each is put on a canvas.
//
// Load goes from light to dark blue, so lightness alone tells it. Faults are orange or red, and
// each kind has a shape or a dash of its own too.

const INK = '#17212f';
const MUTED = '#5b6778';
const LOAD_COLOURS = ['#c4c9d1', '#9bd7c8', '#55b6c9', '#2b86bd', '#28509f', '#1b1d63'];
// If two badges would overlap, the kind that is listed first wins.
const MARKS = {
  critical: {colour: '#cc3311', shape: 'diamond', sign: '!'},
  down: {colour: '#cc3311', shape: 'circle', sign: '×', dash: [6, 4]},
  warning: {colour: '#ee9b00', shape: 'triangle', sign: '!', ink: INK},
  advice: {colour: '#6b7a90', shape: 'circle', sign: 'i'},
  drained: {colour: '#aa4499', shape: 'square', sign: '–', dash: [2, 3]},
  held: {colour: '#9a6a00', shape: 'square', sign: 'H', dash: [9, 3, 2, 3]},
  inactive: {colour: '#5b6778', shape: 'square', sign: '?', dash: [4, 4]},
};
const OUTLINES = {
  diamond: [[0, -8], [8, 0], [0, 8], [-8, 0]],
  triangle: [[0, -8], [8, 6.5], [-8, 6.5]],
  square: [[-6, -6], [6, -6], [6, 6], [-6, 6]],
};

const loadColour = (model, load) => LOAD_COLOURS[Math.ceil(load / model.loadStep)];

class Pen {
  // Clears the canvas, and makes it sharp at this size.
  constructor(canvas, width, height) {
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    this.context = canvas.getContext('2d');
    this.context.scale(devicePixelRatio, devicePixelRatio);
    this.context.textBaseline = 'middle';
    this.context.textRendering = 'optimizeSpeed';  // Without ligatures, as in page.css.
    this.family = getComputedStyle(document.body).fontFamily;
  }

  curve([a, b, c, d], {colour, width = 1, alpha = 1, dash = []}) {
    const {context} = this;
    Object.assign(context, {strokeStyle: colour, lineWidth: width, globalAlpha: alpha});
    context.setLineDash(dash);
    context.beginPath();
    context.moveTo(a.x, a.y);
    context.bezierCurveTo(b.x, b.y, c.x, c.y, d.x, d.y);
    context.stroke();
    context.globalAlpha = 1;
  }

  // Draws a curve with a white edge, which sets it apart from the curves behind.
  boldCurve(curve, style) {
    this.curve(curve, {colour: 'white', width: style.width + 3, alpha: 0.9});
    this.curve(curve, style);
  }

  box({x, y, width, height, angle = 0}, {fill, edge, dash = [], radius = 3}) {
    const {context} = this;
    context.save();
    context.translate(x, y);
    context.rotate(angle);
    context.beginPath();
    context.roundRect(-width / 2, -height / 2, width, height, width > 6 ? radius : 0);
    context.fillStyle = fill;
    context.fill();
    if (edge) {
      Object.assign(context, {strokeStyle: edge, lineWidth: 1});
      context.setLineDash(dash);
      context.stroke();
    }
    context.restore();
  }

  measure(text, {size = 11, weight = 400}) {
    this.context.font = `${weight} ${size}px ${this.family}`;
    return this.context.measureText(text).width;
  }

  // Cuts out the middle of `text` until it fits in `room`, since names differ most at their ends.
  shortened(text, room, style) {
    const width = this.measure(text, style);
    if (width <= room) return text;
    const letters = [...text];
    for (let kept = Math.floor(letters.length * room / width); kept >= 4; --kept) {
      const head = Math.floor(kept * 0.4);
      const short = `${letters.slice(0, head).join('')}…${letters.slice(head - kept).join('')}`;
      if (this.measure(short, style) <= room) return short;
    }
    return '';
  }

  // Fits `text` in at most `most` lines. It breaks at the space or hyphen nearest its middle.
  wrapped(text, room, most, style) {
    const breaks = [...text.matchAll(/[ -]/g)].map(({index}) => index + 1);
    const [cut] =
        breaks.sort((a, b) => Math.abs(2 * a - text.length) - Math.abs(2 * b - text.length));
    const whole = most < 2 || !cut || this.measure(text, style) <= room;
    const lines = whole ? [text] : [text.slice(0, cut).trimEnd(), text.slice(cut)];
    return lines.map((line) => this.shortened(line, room, style));
  }

  text(text, {x, y, angle = 0}, style) {
    const {context} = this;
    this.measure('', style);
    context.save();
    context.translate(x, y);
    context.rotate(angle);
    Object.assign(context, {fillStyle: style.colour, textAlign: style.align ?? 'center'});
    context.fillText(text, 0, 0.5);
    context.restore();
  }

  badge({x, y}, {colour, shape, sign, ink = 'white', radius = 7}) {
    const {context} = this;
    context.beginPath();
    if (shape === 'circle') context.arc(x, y, radius, 0, 2 * Math.PI);
    for (const [dx, dy] of OUTLINES[shape] ?? []) context.lineTo(x + dx, y + dy);
    context.closePath();
    Object.assign(
        context, {fillStyle: colour, strokeStyle: 'white', lineWidth: 3, lineJoin: 'round'});
    context.setLineDash([]);
    context.stroke();
    context.fill();
    this.text(
        sign, {x, y: y + (shape === 'triangle' ? 1.5 : 0)}, {colour: ink, size: 10, weight: 700});
  }
}
