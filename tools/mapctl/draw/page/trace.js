// Follows a packet through the switches' tables, as core/verify/trace.h does.

const NO_ROUTE = 255;

// Returns the LFT entries: for each destination's column in turn, each switch's output port.
async function unpackEntries(packed) {
  const text = atob(packed);
  const bytes = new Uint8Array(text.length).map((_, i) => text.charCodeAt(i));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream('deflate'));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

// The stops on the way, each {point, in, out, exit}, and the ending in mapctl's words. `exit` is
// the end of the link in port `out`, if it has one.
function trace(model, entries, from, to) {
  const stops = [{point: from}];
  const end = (ending) => ({from, to, stops, ending});
  if (!isPresent(from)) return end('dead link');
  if (from === to) return end('delivered');

  for (let stop = stops[0];; stops.push(stop)) {
    const {point} = stop;
    let out = point.exits[0]?.port;
    if (point.isSwitch) {
      out = 'column' in to ? entries[to.column * model.switches.length + point.index] : NO_ROUTE;
      if (out === NO_ROUTE) return end(point.unread ? 'unknown' : 'no entry');
      if (out === 0) return end(point === to ? 'delivered' : 'wrong port');
    }
    Object.assign(stop, {out, exit: point.exits.find((exit) => exit.port === out)});
    if (!stop.exit || stop.exit.link.state === 'down') return end('dead link');

    const next = farEnd(stop.exit);
    stop = {point: next.point, in : next.port};
    if (!next.point.isSwitch) {
      stops.push(stop);
      return end(next.point.guid === to.guid ? 'delivered' : 'wrong port');
    }
    if (stops.some((earlier) => earlier.point === next.point)) return end('loop');
  }
}
