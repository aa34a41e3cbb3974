// One photo, with all that the store holds of it.

const LACKING = { changed: "The file has changed since the store read it", unavailable: "No photo" };
const colour = (at) => `--box:var(--box${at % 6})`;

function drawBox(entry, [x1, y1, x2, y2], style, className, ...children) {
  const [left, width] = [x1, x2 - x1].map((value) => percent(value / entry.width));
  const [top, height] = [y1, y2 - y1].map((value) => percent(value / entry.height));
  const place = `left:${left};top:${top};width:${width};height:${height}`;
  return html("span", { class: className, style: `${place};${style}` }, children);
}

// A picture in the photo's proportions, under the boxes of its people, or of the one named `only`.
function frame(entry, source, { tags = false, only = null } = {}) {
  const isWhole = (box) => String(box) === String([0, 0, entry.width, entry.height]);
  const boxes = entry.people.map((person, at) => {
    if (!entry.width || !person.box || (only && person.id !== only)) return null;
    const name = entry.people.length > 1 ? String(at + 1) : person.labels.join(", ");
    const face = tags && person.face && !isWhole(person.face.box) && person.face.box;
    const tag = tags && name && html("b", { class: person.box[1] > 0.08 * entry.height ? "above" : "" }, name);
    return [
      !isWhole(person.box) && drawBox(entry, person.box, colour(at), "box", tag),
      face && drawBox(entry, face, colour(at), "box face"),
    ];
  });
  return html(
    "span",
    { class: "frame", style: `--shape:${entry.width / entry.height || 1.5}` },
    source ? html("img", { src: source, alt: "", loading: "lazy" }) : html("em", {}, LACKING[entry.lacking]),
    boxes,
  );
}

function thumbnail(entry, only = null) {
  if (entry.picture || entry.depth) return frame(entry, entry.picture ?? entry.depth, { only });
  return html("span", { class: "words" }, entry.caption || entry.id.split("/").pop());
}

const chips = (names, className = "") => names.map((name) => html("span", { class: `chip ${className}` }, name));
const figure = (content, ...caption) => html("figure", {}, content, html("figcaption", {}, caption));
const part = (title, ...content) => html("div", { class: "part" }, html("h4", {}, title), content);

function scenePart({ indoor, categories, probabilities, attributes }) {
  const rows = categories.map((name, at) => {
    const track = html("span", { class: "track" }, html("i", { style: `width:${percent(probabilities[at])}` }));
    const bar = html("span", { class: "bar" }, html("span", {}, `${Math.round(100 * probabilities[at])}%`), track);
    return html("tr", {}, html("th", { scope: "row" }, spaced(name)), html("td", {}, bar));
  });
  return part(
    `Scene · ${indoor ? "indoor" : "outdoor"}`,
    html("table", { class: "bars" }, rows),
    html("div", {}, chips(attributes, "plain")),
  );
}

function facePictures({ picture, edges }) {
  const image = (src) => html("img", { src, alt: "" });
  const half = (side) => figure(html("span", { class: `half ${side}` }, image(picture), image(picture)), `${side} half`);
  return html(
    "div",
    { class: "faces" },
    figure(image(picture), "face"),
    half("left"),
    half("right"),
    edges && figure(image(edges), "edges"),
  );
}

function personRow(person, at, everyone) {
  const facts = [["split", person.split], ...person.facts];
  if (person.face?.distance != null) facts.push(["symmetry distance", person.face.distance]);
  if (person.clipped) facts.push(["box", "clipped"]);
  const text = (value) => String(typeof value === "number" ? +value.toFixed(2) : value);
  const pairs = facts.map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, text(value))));
  return html(
    "div",
    { class: "person" },
    html(
      "div",
      {},
      everyone.length > 1 && html("b", { class: "tag", style: colour(at) }, String(at + 1)),
      person.labels.length ? chips(person.labels) : chips(["no labels"], "plain"),
      html("dl", { class: "facts" }, pairs),
    ),
    person.face?.picture && facePictures(person.face),
  );
}

function showDetail(target, entry) {
  const size = entry.width && `${entry.width} × ${entry.height}`;
  const scale = html("span", { class: "scale" }, "far", html("i", { class: "depth" }), "near");
  const parts = [
    html("h3", {}, entry.id, size && html("small", {}, size)),
    html(
      "div",
      { class: "views", style: `--shape:${entry.width / entry.height || 1.5}` },
      (entry.width || !entry.caption) && part("Photo", frame(entry, entry.picture, { tags: true })),
      entry.depth && part(["Depth", scale], frame(entry, entry.depth)),
      entry.scene && scenePart(entry.scene),
    ),
    entry.people.length && part(data.faces ? "Face" : "People", entry.people.map(personRow)),
    (entry.caption || entry.graph) &&
      part("Caption", entry.caption && html("blockquote", {}, entry.caption), entry.graph && graphPanel(entry.graph)),
  ];
  target.classList.toggle("of-face", data.faces);
  target.replaceChildren(...parts.filter(Boolean));
}

// The small photos of mistakes and of data health open in a dialog.
const dialog = document.querySelector("dialog");
for (const button of document.querySelectorAll("button[data-photo]")) {
  const entry = data.entries[button.dataset.photo];
  button.append(entry ? thumbnail(entry, button.dataset.person) : html("span", { class: "words" }, "Not pictured"));
  button.disabled = !entry;
  button.addEventListener("click", () => {
    showDetail(dialog.querySelector(".detail"), entry);
    dialog.showModal();
  });
}
