// Which relations and objects a query asks for.

const plain = text => text.normalize("NFKC").toLowerCase().replace(/[\s_\-→]+/g, " ").trim();

// One form for "ride", "rides" and "riding", and for "table" and "tables".
function stem(word) {
  const singular = { men: "man", women: "woman", people: "person", children: "child" };
  if (Object.hasOwn(singular, word)) return singular[word];
  return word.replace(/(?<=\w{2})ies$/, "y").replace(/(?<=\w{2}[^su])s$/, "")
    .replace(/(?<=[aeiouy]\w+|\wy)(ing|ed)$/, "").replace(/(?<=\w{3})e$/, "").replace(/(\w)\1$/, "$1");
}

function remembered(compute, results = new Map()) {
  return key => results.get(key) ?? results.set(key, compute(key)).get(key);
}

const stems = remembered(text =>
  plain(text).split(" ").filter(word => !/^(an?|the|is|are)$/.test(word)).map(stem).join(" "));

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
  const typed = plain(term), wanted = stems(term);
  if (!typed) return () => true;
  return remembered(text => known.has(wanted) ? stems(text) === wanted
    : ` ${plain(text)}`.includes(` ${typed}`) || ` ${stems(text)} `.includes(` ${wanted} `));
}

// A graph's names, and its objects without a relation.
const outline = remembered(graph => {
  const related = new Set(graph.relations.flatMap(r => [r.subject, r.object]));
  return { names: namesOf(graph), others: [...graph.objects.keys()].filter(n => !related.has(n)) };
}, new WeakMap());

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
  const isObject = termTest(query, known), typed = plain(query);
  return graph => {
    const { names, others } = outline(graph);
    const fits = (test, index) => test(graph.objects[index].label) || test(names[index]);
    const likely = graph.relations.filter(r => !least || Number((r.score ?? 1).toFixed(2)) >= least);
    if (!typed) return likely.length || !least ? { relations: likely, others } : null;
    if (!exact.length && plain(graph.image).includes(typed)) return { relations: likely, others };
    const relations = likely.filter(r => tests.some(([subject, predicate, object]) =>
      predicate(r.predicate) && fits(subject, r.subject) && fits(object, r.object)));
    return relations.length || others.some(n => fits(isObject, n)) ? { relations, others } : null;
  };
}
