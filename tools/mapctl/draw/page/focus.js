// Works out from the reader's choices what the drawing and the panel must highlight.

const pointsOf = (item) => item.points ?? [item];

function focusOf(model, entries, state) {
  const matches = search(model, state.search);
  const selected = resolve(model, state.select) ?? resolve(model, state.search) ??
      (matches.length === 1 ? matches[0] : undefined);
  const finding = model.findings[Number(state.finding) - 1];
  const from = resolvePoint(model, state.from);
  const to = resolvePoint(model, state.to);
  const route = from && to ? trace(model, entries, from, to) : undefined;

  const chosen = selected ? pointsOf(selected) : [];
  const links = new Set(chosen.flatMap((point) => point.exits.map((exit) => exit.link)));
  const marked = selected ? chosen : matches.flatMap(pointsOf);
  const concerned =
      finding ? [...finding.points, ...finding.links.flatMap((link) => link.ends)] : [];
  const stops = route?.stops.map((stop) => stop.point) ?? [];
  const neighbours = [...links].flatMap((link) => link.ends);
  return {
    matches,
    selected,
    finding,
    from,
    to,
    route,
    links,
    marked,
    concerned,
    framed: [...marked, ...concerned, ...stops],  // What the view must hold.
    lit: new Set([...marked, ...concerned, ...stops, ...neighbours]),
  };
}
