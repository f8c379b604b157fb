// A user's corrections. The browser keeps a whole copy of each corrected graph, so that neither a
// reload nor a later run into this folder can lose one or apply it to other boxes.

const storageKey = photo => `ovsgt ${location.pathname} ${photo.stem}`;
const unstored = new Map();  // What the browser had no room for, or would not take.

function storedDraft(photo) {
  if (unstored.has(photo)) return unstored.get(photo);
  try { return JSON.parse(localStorage.getItem(storageKey(photo))); } catch { return null; }
}

// The graph with every object and relation. Some may be marked as `rejected`.
const draftOf = photo =>
  storedDraft(photo) ?? structuredClone({ objects: photo.objects, relations: photo.relations });

// With no `draft`, the photo has the model's graph again.
function keepDraft(photo, draft) {
  try {
    if (draft) localStorage.setItem(storageKey(photo), JSON.stringify(draft));
    else localStorage.removeItem(storageKey(photo));
    unstored.delete(photo);
  } catch {
    unstored.set(photo, draft);
  }
}

// The photo's record as it now stands. A rejected object takes its relations with it.
function corrected(photo) {
  const { image, width, height } = photo, draft = storedDraft(photo) ?? photo;
  const objects = draft.objects.filter(item => !item.rejected);
  const index = end => objects.indexOf(draft.objects[end]);
  const relations = draft.relations.filter(r => !r.rejected)
    .map(r => ({ ...r, subject: index(r.subject), object: index(r.object) }))
    .filter(r => r.subject >= 0 && r.object >= 0);
  return { image, width, height, objects, relations };
}

function saveGraphs() {
  const lines = photos.map(photo => JSON.stringify(corrected(photo)) + "\n");
  const href = URL.createObjectURL(new Blob(lines, { type: "application/jsonl" }));
  Object.assign(document.createElement("a"), { href, download: "graphs.jsonl" }).click();
}

addEventListener("beforeunload", event => unstored.size && event.preventDefault());
