// The side panel: matches, details, the route and the findings.

const MAX_ROWS = 50;
const FIRST_OF_A_KIND = 3;
const ENDINGS = {
  'no entry': 'Not delivered: the last switch has no entry for it.',
  'dead link': 'Not delivered: the route leads into a dead link.',
  'wrong port': 'Not delivered: it arrives at the wrong port.',
  'loop': 'Not delivered: it goes round in a loop.',
  'unknown': 'Unknown from there on: that switch’s table is missing or incomplete.',
};

// Returns a line that says what a host, a group or a point is.
function describe(item) {
  if (item.devices) return `host with ${counted(item.points.length, 'port')}`;
  if (item.kind) {
    return joined(
        counted(item.points.length, 'switch', 'switches'),
        item.adapters.length > 0 && counted(item.adapters.length, 'adapter port'),
        item.rail && `rail ${item.rail}`);
  }
  const place = item.isSwitch ? 'switch' : `on ${endName(farEnd(item.exits[0]))}`;
  return joined(place, item.lid && `LID ${item.lid}`, item.state);
}

class Panel {
  // `choose(changes)` changes the state.
  constructor(model, choose) {
    Object.assign(this, {model, choose});
    this.unfolded = new Set();  // Kinds of finding that are listed in full.
    this.showUnchecked();
    this.showBusiest();
  }

  show(state, focus) {
    for (const id of ['search', 'from', 'to']) {
      if (byId(id).value !== state[id]) byId(id).value = state[id];
    }
    this.showMatches(state, focus);
    this.showDetails(focus.selected);
    this.showRoute(state, focus);
    const focused = document.activeElement.id;
    this.showFindings(focus.finding);
    if (focused.startsWith('finding-')) byId(focused)?.focus();
  }

  // A line of a list, which selects `item`.
  row(item, {before, title = item.label, detail, after}) {
    return button(
        'button.row', () => this.choose({select: item.key}), before,
        element('div', element('p', title), detail && element('p.muted', detail)),
        after && element('span.figure', after));
  }

  showMatches(state, {matches, selected}) {
    if (!state.search.trim() || (matches.length === 1 && matches[0] === selected)) {
      return fill('matches');
    }
    const more = matches.length > MAX_ROWS ? `; the first ${MAX_ROWS} are listed` : '';
    const rows = matches.slice(0, MAX_ROWS).map((item) => this.row(item, {
      after: item.devices ? 'host' : item.isSwitch && 'switch'
    }));
    const scrolled = byId('matches').querySelector('.list')?.scrollTop;
    const list = element('div.list', ...rows);
    fill('matches', element('p.muted', counted(matches.length, 'match', 'matches') + more), list);
    if (state.select) list.scrollTop = scrolled;
  }

  // The link that leaves by `exit`, and what it leads to.
  exitRow(exit) {
    const {link, point} = exit;
    const far = farEnd(exit);
    const kind = link.state ?? link.severity;
    const loads =
        link.state !== 'down' && `routes: ${number(exit.load)} out, ${number(far.load)} in`;
    return this.row(far.point, {
      before: point.isSwitch && element('span.port', `${exit.port}`),
      title: point.isSwitch ? endName(far) :
                              `${point.device || `port ${exit.port}`} → ${endName(far)}`,
      detail:
          joined(link.state, link.rate, point.isSwitch ? loads : point.lid && `LID ${point.lid}`),
      after: kind && badgeSample(kind),
    });
  }

  showDetails(item) {
    if (!item) return fill('details');
    const rows = item.kind ?
        item.points.map((point) => this.row(point, {after: point.lid && `LID ${point.lid}`})) :
        pointsOf(item).flatMap((point) => point.exits).map((exit) => this.exitRow(exit));
    const action = (name, changes) => button('button', () => this.choose(changes), name);
    fill(
        'details', element('h3', item.label), element('p.muted', describe(item)),
        item.guid && element('p.muted', joined(item.name !== item.label && item.name, item.guid)),
        element(
            'div.actions', !item.kind && action('Route from', {from: item.key}),
            !item.kind && action('Route to', {to: item.key}),
            item.host?.points.length > 1 && action('Host', {select: item.host.key}),
            action('Close', {select: '', search: ''})),
        element('div.list', ...rows));
  }

  showRoute(state, {from, to, route}) {
    const unknown =
        [[state.from, from], [state.to, to]].find(([text, point]) => text.trim() && !point);
    if (unknown) {
      return fill(
          'route', element('p.muted', `No single host or switch is called “${unknown[0]}”.`));
    }
    if (!route) return fill('route');
    const rows = route.stops.map((stop, hop) => this.row(stop.point, {
      before: element('span.number', `${hop}`),
      detail: joined(
          'in' in stop && `in ${stop.in}`, 'out' in stop && `out ${stop.out}`,
          stop.exit?.link.state, stop.exit?.link.rate,
          stop.exit && counted(stop.exit.load, 'route')),
    }));
    const ending = route.ending === 'delivered' ?
        element('p.muted', `Delivered over ${counted(route.stops.length - 1, 'link')}.`) :
        element('p.failure', ENDINGS[route.ending]);
    fill(
        'route', element('div.list', ...rows), ending,
        to.lmc &&
            element(
                'p.muted', `This is the route to the first of the port’s ${2 ** to.lmc} LIDs.`));
  }

  findingRow(finding, chosen) {
    const row = button(
        'button.row', () => this.choose({finding: chosen ? '' : `${finding.number}`, select: ''}),
        badgeSample(finding.severity),
        element(
            'div', element('p.muted', joined(finding.severity, finding.kind)),
            element('p', finding.summary), chosen && element('p.next-step', finding.next_step)));
    row.id = `finding-${finding.number}`;
    row.setAttribute('aria-pressed', chosen);
    return row;
  }

  showFindings(chosen) {
    const {findings} = this.model;
    const kinds = groupBy(findings, (finding) => joined(finding.severity, finding.kind));
    const rows = [...kinds].flatMap(([kind, all]) => {
      const listed = all.filter(
          (finding, i) => i < FIRST_OF_A_KIND || finding === chosen || this.unfolded.has(kind));
      const unfold = () => {
        this.unfolded.add(kind);
        this.showFindings(chosen);
      };
      const more = all.length - listed.length;
      return [
        ...listed.map((finding) => this.findingRow(finding, finding === chosen)),
        more > 0 && button('button.row.muted', unfold, `Show ${number(more)} more of this kind`)
      ];
    });
    fill('findings', findings.length === 0 && element('p.muted', 'None.'), ...rows);
  }

  showUnchecked() {
    const gaps = this.model.unchecked.map(({check, reason}) => element('p', `${check}: ${reason}`));
    byId('unchecked').hidden = gaps.length === 0;
    fill('unchecked', element('summary', `${counted(gaps.length, 'check')} left out`), ...gaps);
  }

  showBusiest() {
    const loaded =
        this.model.trunks.filter((link) => link.peak > 0).sort((a, b) => b.peak - a.peak);
    const rows = loaded.slice(0, 3).map((link) => {
      const exit = endOf(link, link.load.indexOf(link.peak));
      return this.row(exit.point, {
        title: endName(exit),
        detail: `to ${endName(farEnd(exit))}`,
        after: counted(link.peak, 'route'),
      });
    });
    const median = loaded[loaded.length >> 1]?.peak;
    fill(
        'busiest', ...rows,
        element(
            'p.muted',
            median ? `The median link in use has ${counted(median, 'route')}.` :
                     'No route passes between switches.'));
  }

  // Offers the ports that fit what is being typed as one end of a route.
  suggest(text) {
    const points = new Set(search(this.model, text).slice(0, MAX_ROWS).flatMap(pointsOf));
    fill('names', ...[...points].map((point) => new Option('', point.key)));
  }
}
