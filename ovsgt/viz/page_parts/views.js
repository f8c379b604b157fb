// A photo's card in the list, and its large view. Words only ever become text nodes.

function element(parent, tag, text = "", attributes = {}) {
  const inSvg = tag === "svg" || parent.localName === "svg";
  const node = document.createElementNS(
    inSvg ? "http://www.w3.org/2000/svg" : "http://www.w3.org/1999/xhtml", tag);
  if (text) node.textContent = text;
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return parent.appendChild(node);
}

const colour = index => colours[index % colours.length];
const jpeg = (folder, photo) => `${folder}/${encodeURIComponent(photo.stem)}.jpg`;
const nameTag = (parent, name, index) =>
  element(parent, "b", name, { style: `background: ${colour(index)}` });

// Fill `frame` with the photo and some boxes. Returns a function that makes a node light some.
function drawPhoto(frame, photo, objects, related, others) {
  element(frame, "img", "", { loading: "lazy", src: jpeg("thumbnails", photo), alt: photo.image });
  const svg = element(frame, "svg", "", { viewBox: `0 0 ${photo.width} ${photo.height}`, "aria-hidden": true });
  const boxes = new Map();
  for (const index of new Set([...others, ...related])) {
    const [x, y, right, bottom] = objects[index].box;
    const shape = { x, y, width: right - x, height: bottom - y, stroke: colour(index) };
    boxes.set(index, element(svg, "rect", "", shape));
    boxes.get(index).classList.toggle("unrelated", others.includes(index));
  }
  return (node, ...indices) => {
    const light = on => () => {
      svg.classList.toggle("pointing", on);
      for (const [index, box] of boxes) box.classList.toggle("lit", on && indices.includes(index));
    };
    for (const event of ["mouseenter", "focusin"]) node.addEventListener(event, light(true));
    for (const event of ["mouseleave", "focusout"]) node.addEventListener(event, light(false));
    return node;
  };
}

function fillCard(article, photo, graph, { relations, others }, href) {
  article.replaceChildren();
  const { names } = outline(graph), ends = relations.flatMap(r => [r.subject, r.object]);
  const frame = element(article, "a", "", { class: "photo", href });
  const pointsAt = drawPhoto(frame, photo, graph.objects, ends, others);
  const text = element(article, "div");
  element(text, "h2", photo.image + (storedDraft(photo) ? " (corrected)" : ""));
  const list = element(text, "ul");
  if (!graph.relations.length) element(list, "li", "no relations found");
  for (const r of relations) {
    const row = pointsAt(element(list, "li", "", { tabindex: 0 }), r.subject, r.object);
    nameTag(row, names[r.subject], r.subject);
    element(row, "span", r.predicate);
    nameTag(row, names[r.object], r.object);
    element(row, "small", r.score?.toFixed(2));
  }
  if (others.length) {
    const rest = element(text, "p", graph.relations.length ? "other objects" : "objects");
    for (const index of others) pointsAt(nameTag(rest, names[index], index), index).tabIndex = 0;
  }
}

// The large view, in which each word can be changed or rejected. It calls `changed` after each.
function fillEditor(editor, photo, changed) {
  editor.replaceChildren();
  const draft = draftOf(photo), updates = [];
  const frame = element(editor, "div", "", { class: "photo" });
  const pointsAt = drawPhoto(frame, photo, draft.objects, [...draft.objects.keys()], []);
  const lists = element(editor, "div", "", { class: "lists" });
  let names;

  function refresh() {
    names = namesOf(draft);
    for (const update of updates) update();
  }
  function keep() {
    keepDraft(photo, draft);
    refresh();
    changed();
  }
  function tag(row, index) {
    const node = nameTag(row, "", index);
    updates.push(() => node.textContent = names[index]);
  }
  function field(row, item, key) {
    const input = element(row, "input", "", { "aria-label": key, maxlength: 200, value: item[key] });
    input.oninput = () => {
      if (!plain(input.value)) return;
      item[key] = input.value.trim();
      delete item.score;  // It was the model's, for another word.
      keep();
    };
    input.onblur = () => input.value = item[key];
  }
  function rejecter(row, item, ...ends) {
    const score = element(row, "small"), button = element(row, "button");
    button.onclick = () => {
      item.rejected = item.rejected ? undefined : true;
      keep();
    };
    updates.push(() => {
      button.disabled = ends.some(end => draft.objects[end].rejected);
      button.textContent = item.rejected ? "Keep" : "Reject";
      score.textContent = item.score?.toFixed(2) ?? "";
      row.classList.toggle("rejected", button.disabled || !!item.rejected);
    });
  }

  element(lists, "h3", draft.relations.length ? "Relations" : "No relations found");
  const relations = element(lists, "ul", "", { id: "relations" });
  for (const r of draft.relations) {
    const row = pointsAt(element(relations, "li"), r.subject, r.object);
    tag(row, r.subject);
    field(row, r, "predicate");
    tag(row, r.object);
    rejecter(row, r, r.subject, r.object);
  }
  element(lists, "h3", draft.objects.length ? "Objects" : "No objects found");
  const objects = element(lists, "ul", "", { id: "objects" });
  for (const [index, item] of draft.objects.entries()) {
    const row = pointsAt(element(objects, "li"), index);
    tag(row, index);
    field(row, item, "label");
    rejecter(row, item);
  }
  const footer = element(lists, "p");
  element(footer, "a", "The model's graph as a picture", { href: jpeg("pictures", photo) });
  const undo = element(footer, "button", "Undo this photo's corrections", { id: "undo" });
  undo.onclick = () => {
    keepDraft(photo, null);
    fillEditor(editor, photo, changed);
    changed();
  };
  updates.push(() => undo.hidden = !storedDraft(photo));
  refresh();
}
