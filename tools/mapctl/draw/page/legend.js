// The header and the legend: which fabric this is, and what the drawing's marks mean.

// A small picture, made by `draw(pen)`.
function sample(width, draw) {
  const canvas = element('canvas.sample');
  draw(new Pen(canvas, width, 16));
  return canvas;
}

const SAMPLE_LINE = straight({x: 0, y: 8}, {x: 40, y: 8});
const badgeSample = (kind) => sample(16, (pen) => pen.badge({x: 8, y: 8}, MARKS[kind]));

function showHeader(model) {
  const {switches, links} = model.census;
  const hosts = model.hosts.filter((host) => host.points.some(isPresent)).length;
  document.title = `${model.title} – fabric`;
  fill('title', model.title);
  fill(
      'census',
      joined(
          counted(switches, 'switch', 'switches'), counted(hosts, 'host'), counted(links, 'link')));
  const changed =
      model.changed_at && `changed ${model.changed_at.slice(0, 19).replace('T', ' ')} UTC`;
  fill('origin', model.epoch > 0 && joined(`epoch ${model.epoch}`, changed));
}

function loadLegend(model) {
  const short = (load) =>
      load.toLocaleString('en-US', {notation: 'compact', maximumFractionDigits: 2});
  return LOAD_COLOURS.map(
      (colour, step) => element(
          'span', sample(16, (pen) => pen.curve(SAMPLE_LINE, {colour, width: 5})),
          step === 0 ? '0' : `≤ ${short(step * model.loadStep)}`));
}

// Only the marks that this fabric has.
function markLegend(model) {
  const items = [...model.links, ...model.points];
  const used = new Set(items.flatMap((item) => [item.state, item.severity]));
  const entries =
      Object.entries(MARKS)
          .filter(([kind]) => used.has(kind))
          .map(([kind, mark]) => element('span', sample(40, (pen) => {
                                           pen.curve(SAMPLE_LINE, {...mark, width: 1.8});
                                           pen.badge({x: 20, y: 8}, mark);
                                         }), kind));
  const absent = sample(16, (pen) => pen.box({x: 8, y: 8, width: 13, height: 13}, ABSENT_LOOK));
  return [...entries, used.has('absent') && element('span', absent, 'absent')];
}

function showLegend(model) {
  fill('legend', element('b', 'Host routes on a link'), ...loadLegend(model), ...markLegend(model));
  const unread = model.switches.filter((point) => point.unread).length;
  const origins = {
    computed: 'The dump has no tables, so these are the routes that mapperd would compute.',
    mapperd: 'The routes are mapperd’s.',
    switches: 'The routes are from the switches’ own tables.',
  };
  fill('note', [
    'Load counts routes in a link’s busier direction; it is not measured traffic.',
    'A line that stands for several links shows the busiest.',
    origins[model.tables],
    unread > 0 &&
        `Unknown routes are left out: ${counted(unread, 'table is', 'tables are')} incomplete.`,
    model.approximate && 'Adaptive routing may be on, so routes and loads are approximate.',
  ].filter(Boolean).join(' '));
}
