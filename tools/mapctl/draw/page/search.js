// Finds hosts, switches and ports by what someone has typed, in any letter case.

function isAddressOf(point, word) {
  const guid = /^(?:0x|[hs]-)([0-9a-f]{1,16})$/.exec(word);
  if (guid) return [point.guid, point.node_guid].includes(`0x${guid[1].padStart(16, '0')}`);
  const lid = /^(?:lid[: ]?)?(\d+)$/.exec(word);
  return lid !== null && point.lid === Number(lid[1]);
}

// The one host, group or point that `text` names in full, if any.
function resolve(model, text) {
  const word = text.trim().toLowerCase();
  if (!word) return undefined;
  const hasKey = (item) => item.key.trim().toLowerCase() === word;
  const isCalled = ({host, device, name}) =>
      name.toLowerCase() === word || (host && `${host.name}:${device}`.toLowerCase() === word);
  const called = model.points.filter(isCalled);
  return model.hosts.find(hasKey) ?? model.points.find(hasKey) ?? model.groups.find(hasKey) ??
      model.points.find((point) => isAddressOf(point, word)) ??
      (called.length === 1 ? called[0] : undefined);
}

// As resolve(), for one end of a route. A host stands for its first port whose link is up.
function resolvePoint(model, text) {
  const found = resolve(model, text);
  if (!found?.devices) return found?.exits ? found : undefined;
  return found.points.find(isPresent) ?? found.points[0];
}

// Returns what `text` names in full, then the hosts and switches with `text` in a name or a GUID.
function search(model, text) {
  const word = text.trim().toLowerCase();
  if (!word) return [];
  const has = (name) => name.toLowerCase().includes(word);
  const fits = (point) =>
      has(point.name) || has(point.label) || (word.length >= 4 && point.guid.endsWith(word));
  const found = [
    resolve(model, text),
    ...model.hosts.filter((host) => host.points.some(fits)),
    ...model.switches.filter(fits).sort(
        (a, b) => a.label.localeCompare(b.label, 'en', {numeric: true})),
  ];
  return [...new Set(found.filter(Boolean))];
}
