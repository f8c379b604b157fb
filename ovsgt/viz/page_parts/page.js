// The address holds the search and the open photo, so that Back and a reload keep them.

const $ = id => document.getElementById(id);
// Cards come in sheets, which the browser lays out only when they are near. The first is made at
// once, and the rest while the page is in use, for the browser's find and for print.
const SHEET = 60;
const graphs = new Map(photos.map(photo => [photo, corrected(photo)]));
const cards = new Map();
let matches = new Map(), waiting = [], listed = null, opened = null, known, uses, timer;

function address(photo) {
  const state = { q: $("query").value, score: $("score").valueAsNumber, photo: photo?.stem };
  return "#" + new URLSearchParams(Object.entries(state).filter(([, value]) => value));
}

function learnWords() {
  uses = new Map();
  known = new Set();
  for (const graph of graphs.values()) {
    for (const word of [...graph.objects.map(o => o.label), ...graph.relations.map(r => r.predicate)])
      uses.set(word, (uses.get(word) ?? 0) + 1);
    for (const name of outline(graph).names) known.add(stems(name));
  }
  $("words").replaceChildren();
  for (const word of [...uses.keys()].sort()) {
    known.add(stems(word));
    element($("words"), "option", word);
  }
}

function addCards(count) {
  clearTimeout(timer);
  for (; count > 0 && waiting.length; count -= SHEET) {
    const sheet = element($("cards"), "div", "", { class: "sheet" });
    for (const photo of waiting.splice(0, SHEET)) {
      cards.set(photo, element(sheet, "article"));
      fillCard(cards.get(photo), photo, graphs.get(photo), matches.get(photo), address(photo));
    }
  }
  if (waiting.length) timer = setTimeout(addCards, 20, 2 * SHEET);
}

function explainNothing(query, least) {
  const note = $("nothing"), unlimited = matcher(query, 0, known);
  if (least && [...graphs.values()].some(unlimited)) {
    note.textContent = `What matches scores less than ${least.toFixed(2)}. Move the slider to the left.`;
    return;
  }
  note.textContent = `No photo has “${query.trim()}” in those words. The page's most used words are`;
  for (const [word] of [...uses].sort((a, b) => b[1] - a[1]).slice(0, 30))
    element(note, "button", word).onclick = () => {
      $("query").value = word;
      searched();
    };
}

function list() {
  if (!known) learnWords();
  const query = $("query").value, least = $("score").valueAsNumber;
  const match = matcher(query, least, known);
  matches = new Map([...graphs].map(([photo, graph]) => [photo, match(graph)]).filter(([, m]) => m));
  $("least").textContent = least.toFixed(2);
  $("count").textContent = `${matches.size} of ${photos.length} photos`;
  $("nothing").hidden = matches.size > 0 || !photos.length;
  if (!$("nothing").hidden) explainNothing(query, least);
  $("cards").replaceChildren();
  cards.clear();
  waiting = [...matches.keys()];
  listed = address();
  addCards(SHEET);
}

function searched() {
  history.replaceState(null, "", address());
  list();
}

function showSave() {
  const count = photos.filter(storedDraft).length;
  $("save").hidden = !count;
  $("save").textContent = `Save graphs.jsonl (${count} corrected)`
    + (unstored.size ? ": this browser cannot keep them" : "");
}

// A corrected photo stays in the list, even if the search would no longer find it.
function changed(photo) {
  const graph = corrected(photo);
  graphs.set(photo, graph);
  if (matches.has(photo)) matches.set(photo, matcher("", 0, new Set())(graph));
  if (cards.has(photo)) fillCard(cards.get(photo), photo, graph, matches.get(photo), address(photo));
  known = null;
  showSave();
}

function neighbour(step) {
  const order = [...matches.keys()];
  return order[order.indexOf(opened) + step];
}

function enlarge(photo) {
  const last = opened;
  opened = photo;
  if (photo) {
    $("title").textContent = photo.image;
    fillEditor($("editor"), photo, () => changed(photo));
    $("previous").disabled = !neighbour(-1);
    $("next").disabled = !neighbour(1);
    if (!$("large").open) $("large").showModal();
  } else if (last) {
    $("large").close();
    addCards(waiting.indexOf(last) + 1);
    cards.get(last)?.firstChild.focus();
  }
}

// Do as the address says.
function follow() {
  const state = new URLSearchParams(location.hash.slice(1));
  $("query").value = state.get("q") ?? "";
  $("score").value = state.get("score") ?? 0;
  if (address() !== listed) list();
  enlarge(photos.find(photo => photo.stem === state.get("photo")));
}

const go = photo => location.replace(address(photo));
const step = direction => neighbour(direction) && go(neighbour(direction));

const highest = photos.reduce((best, photo) => Math.max(best, photo.relations[0]?.score ?? 0), 0.05);
$("score").max = highest.toFixed(2);
$("query").oninput = $("score").oninput = searched;
$("save").onclick = saveGraphs;
$("previous").onclick = () => step(-1);
$("next").onclick = () => step(1);
$("close").onclick = () => go();
$("large").onclose = () => opened && !$("large").open && go();
$("large").onkeydown = ({ key, target }) =>
  void (target.localName !== "input" && step({ ArrowLeft: -1, ArrowRight: 1 }[key]));
addEventListener("hashchange", follow);
addEventListener("beforeprint", () => addCards(waiting.length));
addEventListener("storage", ({ key }) => {  // Another tab has corrected a photo.
  const photo = photos.find(photo => storageKey(photo) === key);
  if (photo) changed(photo);
  if (photo && photo === opened) enlarge(photo);
});
showSave();
follow();
