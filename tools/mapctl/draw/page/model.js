// Turns the page's data into objects that refer to each other. Nothing changes them afterwards.
//
// A point is a switch, or one port of an adapter. A strand is all the good links between two
// switches, and a bundle is all the strands between two groups.

const LOAD_STEPS = 5;

const number = (value) => value.toLocaleString('en-US');
const counted = (count, one, many = `${one}s`) => `${number(count)} ${count === 1 ? one : many}`;
const joined = (...parts) => parts.filter(Boolean).join(' · ');
const largest = (values) => values.reduce((a, b) => Math.max(a, b), 0);
const middle = ([start, width]) => start + width / 2;
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

// One end of a link: its point, its port's number, and the routes that leave by it.
const endOf = (link, side) =>
    ({link, side, point: link.ends[side], port: link.ports[side], load: link.load[side]});
const farEnd = (end) => endOf(end.link, 1 - end.side);
const isPresent = (point) =>
    point.isSwitch ? point.state !== 'absent' : point.exits[0].link.state !== 'down';
const endName = ({point, port}) => point.isSwitch ? `${point.label} port ${port}` : point.label;


// Returns the words with which all the names begin, such as a director's model and GUID.
function sharedStart(names) {
  let start = names.length > 1 ? names[0] : '';
  while (start && !(start.endsWith(' ') && names.every((name) => name.startsWith(start)))) {
    start = start.slice(0, -1);
  }
  const distinct = new Set([start, ...names]).size > names.length;
  return distinct && start.length > 16 ? start : '';  // "Switch 1" is better than "1".
}

// Gives each point a label for people, a caption for its box in the drawing, and a key that
// `resolve` turns back into the point. A switch's label comes with the data, so that it is the same
// as in mapctl's tables and findings. Its caption only abbreviates the label.
function namePoints(points, hosts) {
  for (const point of points) point.label ??= point.name;
  for (const host of hosts) {
    host.points.forEach((point, i) => {
      const device = host.devices[i];
      const twins = host.devices.filter((other) => other === device).length > 1;
      const parts = host.points.length > 1 ? [device, twins && point.exits[0].port] : [];
      Object.assign(point, {host, device, label: [host.name, ...parts].filter(Boolean).join(':')});
    });
  }
  const start = sharedStart(points.filter((point) => point.isSwitch).map((point) => point.label));
  for (const point of points) {
    const rest = point.label.slice(point.isSwitch ? start.length : 0);
    point.caption = rest.replace(/\(0x\w{12}(\w{4})\)$/, '[$1]');
  }
  const hostNames = new Set(hosts.map((host) => host.name.toLowerCase()));
  for (const [label, namesakes] of groupBy(points, (point) => point.label.trim().toLowerCase())) {
    for (const point of namesakes) {
      const unique = label && namesakes.length === 1 && (point.host || !hostNames.has(label));
      point.key = unique ? point.label : point.guid;
    }
  }
}

// Returns the device name that most of these adapter ports share, among hosts with several devices.
function railOf(points) {
  const named = points.filter((point) => point.device && new Set(point.host.devices).size > 1);
  const rails = [...groupBy(named, (point) => point.device)];
  return rails.find(([, members]) => 2 * members.length > points.length)?.[0] ?? '';
}

function describeGroups(groups, stacks) {
  for (const group of groups) {
    for (const point of group.points) point.group = group;
    const tiers = group.points.map((point) => point.tier);
    Object.assign(group, {low: Math.min(...tiers), high: Math.max(...tiers)});
  }
  for (const [kind, ofKind] of groupBy(groups, (group) => group.kind)) {
    ofKind.forEach((group, i) => {
      group.number = i + 1;
      group.key = group.label = `${kind === 'pod' ? 'Pod' : 'Plane'} ${group.number}`;
      group.adapters =
          stacks.filter((stack) => stack.switch?.group === group).flatMap((stack) => stack.points);
      group.rail = railOf(group.adapters);
    });
  }
}

function strandsOf(links) {
  const pairOf = (link) => link.ends.map((point) => point.index).sort().join();
  return [...groupBy(links, pairOf).values()].map(
      (parallel) => ({
        links: parallel,
        ends: [...parallel[0].ends].sort((a, b) => a.tier - b.tier),
        peak: largest(parallel.map((link) => link.peak)),
      }));
}

function bundlesOf(strands) {
  const pairOf = (strand) => strand.ends.map((point) => point.group.key).join();
  return [...groupBy(strands, pairOf).values()].map(
      (members) => ({
        strands: members,
        ends: members[0].ends.map((point) => point.group),
        peak: largest(members.map((strand) => strand.peak)),
      }));
}

// Returns the number of routes in each step of the colour scale, which is a round number. An evenly
// loaded fabric stays in the middle of the scale, so that only links far above the rest are dark.
function loadStep(links) {
  const peaks = links.map((link) => link.peak).filter(Boolean).sort((a, b) => a - b);
  const top = Math.max(largest(peaks), 2 * (peaks[peaks.length >> 1] ?? 0), LOAD_STEPS);
  const unit = 10 ** Math.max(Math.floor(Math.log10(top / LOAD_STEPS)) - 1, 0);
  return Math.ceil(top / LOAD_STEPS / unit) * unit;
}


function buildModel(data) {
  const points =
      data.points.map((point, index) => ({...point, index, isSwitch: 'tier' in point, exits: []}));
  const withPoints = (item) => ({...item, points: item.points.map((i) => points[i])});
  const links = data.links.map(
      (link) => ({...link, ends: link.ends.map((i) => points[i]), peak: largest(link.load)}));
  for (const link of links) link.ends.forEach((point, side) => point.exits.push(endOf(link, side)));
  for (const point of points) point.exits.sort((a, b) => a.port - b.port);

  const hosts = data.hosts.map((host) => ({...withPoints(host), key: host.name, label: host.name}));
  namePoints(points, hosts);
  const stacks = data.stacks.map((stack) => ({
                                   ...withPoints(stack), switch: points[stack.switch]
                                 }));
  for (const stack of stacks) {
    stack.rail = railOf(stack.points);
    stack.points.forEach((point, place) => Object.assign(point, {stack, place}));
  }
  const groups = data.groups.map(withPoints);
  describeGroups(groups, stacks);

  const findings = data.findings.map((finding, i) => ({
                                       ...withPoints(finding),
                                       number: i + 1,
                                       links: finding.links.map((link) => links[link])
                                     }));
  // Advice marks nothing until it is chosen, and a critical mark replaces a warning.
  for (const severity of ['warning', 'critical']) {
    for (const finding of findings.filter((each) => each.severity === severity)) {
      for (const item of [...finding.links, ...finding.points]) item.severity = severity;
    }
  }

  const switches = points.filter((point) => point.isSwitch);
  const trunks = links.filter((link) => link.ends.every((point) => point.isSwitch));
  const strands = strandsOf(trunks.filter((link) => !link.state));
  const crosses = ({ends}) => ends[0].group !== ends[1].group && ends[0].tier !== ends[1].tier;
  return {
    ...data,
    points,
    switches,
    links,
    trunks,
    hosts,
    stacks,
    groups,
    findings,
    tiers: largest(switches.map((point) => point.tier)) + 1,
    strands: strands.filter((strand) => !crosses(strand)),
    bundles: bundlesOf(strands.filter(crosses)),
    loadStep: loadStep(trunks),
  };
}
