// Which relations and objects a query asks for.

const plain = text => text.normalize("NFKC").toLowerCase().replace(/[\s_\-→]+/g, " ").trim();

// One form for "ride", "rides" and "riding", and for "table" and "tables".
function stem(word) {
  const singular = { men: "man", women: "woman", people: "person", children: "child" };
  if (Object.hasOwn(singular, word)) return singular[word];
  return word.replace(/(?<=\w{2})ies$/, "y").replace(/(?<=\w{2}[^su])s$/, "")
    .replace(/(?<=[aeiouy]\w+|\wy)(ing|ed)$/, "").replace(/(?<=\w{3})e$/, "").replace(/(\w)\1$/, "$1");
}

const stemmed = new Map();
function stems(text) {
  if (!stemmed.has(text)) stemmed.set(text,
    plain(text).split(" ").filter(word => !/^(an?|the|is|are)$/.test(word)).map(stem).join(" "));
  return stemmed.get(text);
}

// The labels, numbered by their tracks, or else where several share one.
function namesOf({ objects }) {
  const namesakes = Map.groupBy(objects, item => item.label);
  return objects.map(item => {
    const alike = namesakes.get(item.label);
    const tag = item.track ?? (alike.length > 1 ? alike.indexOf(item) + 1 : null);
    return tag === null ? item.label : `${item.label} ${tag}`;
  });
}

// A term that is a whole name or predicate of the page means just that: "on" is not "sitting on".
// Any other is the start of a word: "hor" finds "horse", and "man" never finds "woman".
function termTest(term, known) {
  const wanted = stems(term), whole = known.has(wanted);
  return (...texts) => !plain(term) || texts.some(text => whole ? stems(text) === wanted
    : (" " + plain(text)).includes(" " + plain(term)) || (" " + stems(text) + " ").includes(` ${wanted} `));
}

// Every way to read a query as [subject, predicate, object]. Commas leave only one.
function readings(query) {
  if (query.includes(",")) return [[...query.split(","), ""].slice(0, 3)];
  const words = plain(query).split(" ").slice(0, 12), found = [];
  for (let i = 0; i <= words.length; i++)
    for (let j = i; j <= words.length; j++)
      found.push([words.slice(0, i), words.slice(i, j), words.slice(j)].map(part => part.join(" ")));
  return found;
}

// From a graph to what it has of a query, or null. `known` has the stems of all words of the page.
function matcher(query, least, known) {
  const whole = reading => reading.every(term => !plain(term) || known.has(stems(term)));
  const all = readings(query), exact = all.filter(whole);
  const tests = (exact.length ? exact : all).map(reading => reading.map(t => termTest(t, known)));
  const isObject = termTest(query, known);
  return graph => {
    const names = namesOf(graph), words = index => [graph.objects[index].label, names[index]];
    const likely = graph.relations.filter(r => Number((r.score ?? 1).toFixed(2)) >= least);
    const related = new Set(graph.relations.flatMap(r => [r.subject, r.object]));
    const others = [...graph.objects.keys()].filter(index => !related.has(index));
    if (!plain(query)) return likely.length || !least ? { relations: likely, others } : null;
    if (!exact.length && plain(graph.image).includes(plain(query))) return { relations: likely, others };
    const relations = likely.filter(r => tests.some(([subject, predicate, object]) =>
      predicate(r.predicate) && subject(...words(r.subject)) && object(...words(r.object))));
    const alone = others.some(index => isObject(...words(index)));
    return relations.length || alone ? { relations, others } : null;
  };
}
